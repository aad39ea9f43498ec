// Package mailplan adds the queues and schedules of mail reminders to the plan of a config file.
package mailplan

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/config"
	"github.com/duestream/duestream/common/service/input/settings"
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/common/service/mail/roster"
)

// deadRetention bounds the dead letters, which are mostly reminders that WeChat refuses for good.
const deadRetention = 7 * 24 * time.Hour

// Check finds what is wrong with a file that is to be applied, as far as that needs no Redis. It
// returns the file's mail section, or nil if there is none.
func Check(file *config.File) (*mailconfig.Section, error) {
	section, err := mailconfig.Read(file)
	if err != nil {
		return nil, err
	}
	if err := file.Check(); err != nil || section == nil {
		return nil, err
	}
	return section, section.Check()
}

// AddRoster plans one schedule for each user who is watched, and none for any other.
func AddRoster(ctx context.Context, plan *config.Plan, section *mailconfig.Section) error {
	users, err := section.LoadRoster(ctx)
	if err != nil {
		return err
	}
	listed := len(users)
	users = slices.DeleteFunc(users, func(user roster.User) bool { return user.LeftOut != "" })
	if len(users) == 0 {
		return config.Invalid(fmt.Errorf("the roster has no user to watch, of %d listed: to stop all reminders, remove the mail section", listed))
	}
	schedules := make([]mq.Schedule, len(users))
	for i, user := range users {
		schedules[i] = mq.Schedule{Name: user.Name, Queue: mailconfig.CheckQueue, Every: section.Every, Retry: mailconfig.Retry, Owner: config.MailOwner}
		schedules[i].Body, err = json.Marshal(user)
		err = cmp.Or(err, schedules[i].Validate())
		if err != nil {
			return fmt.Errorf("the roster: %w", err)
		}
	}
	if err := addQueues(ctx, plan, section, len(users)); err != nil {
		return err
	}
	stored, err := config.AllSchedules(ctx, plan.Client(), mailconfig.CheckQueue)
	plan.AddSchedules(config.MailOwner, stored, schedules)
	cancelOutdatedChecks(plan, stored, schedules)
	return err
}

// addQueues leaves alone whatever the file's queues section says of them.
func addQueues(ctx context.Context, plan *config.Plan, section *mailconfig.Section, users int) error {
	queues := []string{mailconfig.CheckQueue}
	for _, notifier := range slices.Sorted(maps.Keys(section.Notifiers())) {
		queues = append(queues, mailconfig.NoticeQueue(notifier))
	}
	for _, name := range queues {
		says := func(key string) bool { return section.File().Has("queues." + name + "." + key) }
		edit := func(c *mq.QueueConfig) {
			if !says("dead_retention") {
				c.DeadRetention = cmp.Or(c.DeadRetention, deadRetention)
			}
			// Room for one check of each user, in whichever shard, so that those which back off crowd out none.
			if name == mailconfig.CheckQueue && !says("capacity") {
				c.Capacity = users * c.Shards
			}
		}
		if err := plan.AddQueue(ctx, name, settings.Edits{edit}); err != nil {
			return err
		}
	}
	return nil
}

// cancelOutdatedChecks ends a check that would else go on failing for a mailbox since corrected.
func cancelOutdatedChecks(plan *config.Plan, stored []mq.ScheduleInfo, wanted []mq.Schedule) {
	bodies := make(map[string][]byte, len(wanted))
	for i := range wanted {
		bodies[wanted[i].Name] = wanted[i].Body
	}
	for i := range stored {
		if body, run := bodies[stored[i].Name], stored[i].Run; body != nil && run != nil && !bytes.Equal(run.Body, body) {
			plan.AddCancel(mq.Ref{Queue: mailconfig.CheckQueue, ID: run.ID})
		}
	}
}
