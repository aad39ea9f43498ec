package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/setup"
	"github.com/duestream/duestream/consumer/internal/reminder"
)

// mailTimeout is a last resort: each exchange with a server has its own, shorter one.
const mailTimeout = 5 * time.Minute

// openMail builds what a file's mail section describes. It contacts nothing.
func openMail(section *mailconfig.Section) (mail.Source, map[string]mail.Notifier, error) {
	file := section.File()
	if err := cmp.Or(file.Require("mail.source", "mail.notify"), section.Check()); err != nil {
		return nil, nil, err
	}
	source, sourceErr := setup.Source(section.Source)
	notifiers, notifierErr := setup.Notifiers(section.Notify)
	if err := cmp.Or(sourceErr, notifierErr); err != nil {
		return nil, nil, cliapp.Usagef("%s: %w", file.Name(), err)
	}
	return source, notifiers, nil
}

// addMail gives the checks and each notifier handlers of their own, so that none can starve another.
func (r *runner) addMail(section *mailconfig.Section) error {
	source, notifiers, err := openMail(section)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, source.Close)
	names := slices.Sorted(maps.Keys(notifiers))
	check := reminder.Check(source, names, &reminder.Passwords{Section: section, Log: r.env.Log})
	err = r.addConsumer(check, mq.ConsumerConfig{Queues: []string{mailconfig.CheckQueue}, Concurrency: section.Concurrency, Timeout: mailTimeout})
	for _, name := range names {
		err = cmp.Or(err, r.addConsumer(reminder.Notify(notifiers[name]), mq.ConsumerConfig{
			Queues: []string{mailconfig.NoticeQueue(name)}, Concurrency: section.Notifiers()[name], Timeout: mailTimeout,
		}))
	}
	return err
}
