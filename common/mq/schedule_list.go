package mq

import (
	"cmp"
	"context"
	"time"

	"github.com/duestream/duestream/common/internal/millis"
	"github.com/duestream/duestream/common/internal/store"
)

// ScheduleInfo is a stored schedule.
type ScheduleInfo struct {
	Schedule
	// NextAt is the next tick. It is in the past while the queue is full or no reaper runs.
	NextAt time.Time
	// Run is its live message, if it has one, with the first 64 KiB of its body.
	Run *Info
}

// ScheduleFilter chooses the schedules of one queue.
type ScheduleFilter struct {
	Queue string
	// Cursor is the Next of the page before, or empty for the first.
	Cursor string
}

// SchedulePage is a part of a listing. It may be short, or even empty, before the end.
type SchedulePage struct {
	Schedules []ScheduleInfo
	// Next is the cursor of the following page, or empty at the end.
	Next string
}

// Schedules reads a page of a queue's schedules, in no order. While schedules are being added or
// removed, a listing may repeat some.
func (i *Inspector) Schedules(ctx context.Context, filter ScheduleFilter) (SchedulePage, error) {
	var page SchedulePage
	var err error
	page.Next, err = i.turnPage(ctx, filter.Queue, filter.Cursor, "schedules", func(queue *store.Queue, shard *store.Shard, position string) (string, int, error) {
		found, next, err := shard.ListSchedules(ctx, cmp.Or(position, "0"))
		for n := range found {
			page.Schedules = append(page.Schedules, newScheduleInfo(queue, &found[n]))
		}
		if next == "0" {
			next = ""
		}
		return next, len(found), err
	})
	return page, err
}

func newScheduleInfo(queue *store.Queue, s *store.Schedule) ScheduleInfo {
	e := &s.Envelope
	info := ScheduleInfo{NextAt: millis.Time(s.Next), Schedule: Schedule{
		Name: e.Key, Queue: queue.Name, Every: millis.Duration(s.Timing.Every), Cron: s.Timing.Cron, TimeZone: s.Timing.Zone,
		Kind: e.Kind, Body: s.Body, Headers: e.Headers, TTL: millis.Duration(e.TTL), Retry: newRetryPolicy(e.Retry), Owner: s.Owner,
	}}
	if s.Run != nil {
		info.Run = new(newInfo(queue, s.Run))
	}
	return info
}
