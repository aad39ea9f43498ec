package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/input/config"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/setup"
	"github.com/duestream/duestream/consumer/internal/reminder"
)

// mailTimeout is a last resort: each exchange with a server has its own, shorter one.
const mailTimeout = 5 * time.Minute

// openMail builds what a file's mail section describes. It contacts nothing.
func openMail(file *config.File) (mail.Source, map[string]mail.Notifier, error) {
	if err := cmp.Or(file.Require("mail.source", "mail.notify"), file.CheckMail()); err != nil {
		return nil, nil, err
	}
	source, sourceErr := setup.Source(file.Mail.Source)
	notifiers, notifierErr := setup.Notifiers(file.Mail.Notify)
	if err := cmp.Or(sourceErr, notifierErr); err != nil {
		return nil, nil, cliapp.Usagef("%s: %w", file.Name(), err)
	}
	return source, notifiers, nil
}

// addMail gives the checks and each notifier handlers of their own, so that none can starve another.
func (c *crew) addMail(file *config.File) error {
	source, notifiers, err := openMail(file)
	if err != nil {
		return err
	}
	c.closers = append(c.closers, source.Close)
	names := slices.Sorted(maps.Keys(notifiers))
	check := reminder.Check(source, names, &reminder.Passwords{File: file, Log: c.env.Log})
	err = c.addConsumer(check, mq.ConsumerConfig{Queues: []string{config.CheckQueue}, Concurrency: file.Mail.Concurrency, Timeout: mailTimeout})
	for _, name := range names {
		err = cmp.Or(err, c.addConsumer(reminder.Notify(notifiers[name]), mq.ConsumerConfig{
			Queues: []string{config.NoticeQueue(name)}, Concurrency: file.Mail.Notifiers()[name], Timeout: mailTimeout,
		}))
	}
	return err
}
