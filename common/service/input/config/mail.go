package config

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/settings"
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/common/service/mail/roster"
)

// Mail is the section that sets up mail reminders.
type Mail struct {
	Roster        string        `yaml:"roster"`
	RosterCommand string        `yaml:"roster_command"`
	Allow         []string      `yaml:"allow"`
	ReloadEvery   time.Duration `yaml:"reload_every"`
	Every         time.Duration `yaml:"every"`
	Concurrency   int           `yaml:"concurrency"`

	Source mailconfig.Source `yaml:"source"`
	Notify mailconfig.Notify `yaml:"notify"`
}

// CheckQueue has a schedule for each user.
const CheckQueue = "mail.checks"

// NoticeQueue is a notifier's own queue, so that its outage holds up no other.
func NoticeQueue(notifier string) string { return "mail." + notifier }

// MailRetry is the policy of checks and reminders alike. In effect they never run out of attempts,
// so a repair or the end of an outage is all that it takes, and they never wait long to notice.
var MailRetry = mq.RetryPolicy{MaxAttempts: 1_000_000_000, BackoffMin: 2 * time.Second, BackoffMax: 2 * time.Minute}

const (
	mailOwner = "mail"
	// mailRetention bounds the dead letters, which are mostly reminders that WeChat refuses for good.
	mailRetention = 7 * 24 * time.Hour
)

// Notifiers are the names of those in use, with how many connections each may have.
func (m *Mail) Notifiers() map[string]int {
	notifiers := map[string]int{}
	if m.Notify.Webhook != nil {
		notifiers["webhook"] = m.Notify.Webhook.WithDefaults().MaxConnections
	}
	if m.Notify.WeChat != nil {
		notifiers["wechat"] = m.Notify.WeChat.WithDefaults().MaxConnections
	}
	return notifiers
}

// complete fills in the defaults, and makes paths relative to the file.
func (m *Mail) complete(dir string) {
	m.Every, m.ReloadEvery = cmp.Or(m.Every, 30*time.Second), cmp.Or(m.ReloadEvery, time.Minute)
	// More handlers than connections would only hold checks that another replica could run.
	m.Concurrency = cmp.Or(m.Concurrency, m.Source.WithDefaults().MaxConnections)
	anchor(dir, &m.Roster, &m.Source.CAFile)
	if m.Notify.WeChat != nil {
		anchor(dir, &m.Notify.WeChat.CAFile)
	}
}

// CheckMail finds what is wrong with the mail section. It passes over the source and the notifiers
// if they need a variable that is not set, as a producer does not use them.
func (f *File) CheckMail() error {
	m := f.Mail
	if m == nil {
		return nil
	}
	if err := f.Require("mail.reload_every", "mail.every", "mail.concurrency"); err != nil {
		return err
	}
	if f.Require("mail.roster", "mail.roster_command") == nil && (m.Roster == "") == (m.RosterCommand == "") {
		return f.At("mail", errors.New("it needs exactly one of roster and roster_command"))
	}
	if err := (&mq.Schedule{Name: "user", Queue: CheckQueue, Every: m.Every}).Validate(); err != nil {
		return f.At("mail.every", errors.Unwrap(err))
	}
	if err := m.Source.Check(); err != nil && f.Require("mail.source") == nil {
		return f.onLineOf("mail.source", err)
	}
	if err := m.Notify.Check(); err != nil && f.Require("mail.notify") == nil {
		return f.onLineOf("mail.notify", err)
	}
	return nil
}

// onLineOf is At for an error that names its key itself.
func (f *File) onLineOf(path string, err error) error {
	return located{fmt.Errorf("%s:%d: %w", f.name, cmp.Or(f.lines[path], f.lines["mail"]), err)}
}

// LoadRoster reads every user of the mail section's roster, watched or not.
func (f *File) LoadRoster(ctx context.Context) ([]roster.User, error) {
	if err := f.Require("mail.roster", "mail.roster_command", "mail.allow"); err != nil {
		return nil, err
	}
	users, err := roster.Source{File: f.Mail.Roster, Command: f.Mail.RosterCommand, Dir: f.Dir(), Allow: f.Mail.Allow}.Load(ctx)
	if err != nil {
		return nil, located{err}
	}
	return users, nil
}

// AddRoster plans one schedule for each user who is watched, and none for any other.
func (p *Plan) AddRoster(ctx context.Context, f *File) error {
	if f.Mail == nil {
		return nil
	}
	users, err := f.LoadRoster(ctx)
	if err != nil {
		return err
	}
	listed := len(users)
	if users = slices.DeleteFunc(users, func(user roster.User) bool { return user.LeftOut != "" }); len(users) == 0 {
		return located{fmt.Errorf("the roster has no user to watch, of %d listed: to stop all reminders, remove the mail section", listed)}
	}
	schedules := make([]mq.Schedule, len(users))
	for i, user := range users {
		schedules[i] = mq.Schedule{Name: user.Name, Queue: CheckQueue, Every: f.Mail.Every, Retry: MailRetry, Owner: mailOwner}
		schedules[i].Body, err = json.Marshal(user)
		if err = cmp.Or(err, schedules[i].Validate()); err != nil {
			return fmt.Errorf("the roster: %w", err)
		}
	}
	if err := p.addMailQueues(ctx, f, len(users)); err != nil {
		return err
	}
	stored, err := AllSchedules(ctx, p.client, CheckQueue)
	p.addSchedules(mailOwner, stored, schedules)
	p.cancelOutdatedChecks(stored, schedules)
	return err
}

// addMailQueues leaves alone whatever the file's queues section says of them.
func (p *Plan) addMailQueues(ctx context.Context, f *File, users int) error {
	queues := []string{CheckQueue}
	for _, notifier := range slices.Sorted(maps.Keys(f.Mail.Notifiers())) {
		queues = append(queues, NoticeQueue(notifier))
	}
	for _, name := range queues {
		says := func(key string) bool { return f.lines["queues."+name+"."+key] != 0 }
		edit := func(c *mq.QueueConfig) {
			if !says("dead_retention") {
				c.DeadRetention = cmp.Or(c.DeadRetention, mailRetention)
			}
			// Room for one check of each user, in whichever shard, so that those which back off crowd out none.
			if name == CheckQueue && !says("capacity") {
				c.Capacity = users * c.Shards
			}
		}
		if err := p.addQueue(ctx, name, settings.Edits{edit}); err != nil {
			return err
		}
	}
	return nil
}

// cancelOutdatedChecks ends a check that would else go on failing for a mailbox since corrected.
func (p *Plan) cancelOutdatedChecks(stored []mq.ScheduleInfo, wanted []mq.Schedule) {
	bodies := make(map[string][]byte, len(wanted))
	for i := range wanted {
		bodies[wanted[i].Name] = wanted[i].Body
	}
	for i := range stored {
		if body, run := bodies[stored[i].Name], stored[i].Run; body != nil && run != nil && !bytes.Equal(run.Body, body) {
			p.cancels = append(p.cancels, mq.Ref{Queue: CheckQueue, ID: run.ID})
		}
	}
}
