package render

import (
	"math"
	"strconv"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/units"
)

// Age is a duration that was measured. JSON has it as a number of seconds, for scripts to compare.
type Age time.Duration

// MarshalJSON keeps the milliseconds.
func (a Age) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(time.Duration(a).Milliseconds())/1000, 'f', -1, 64), nil
}

// String gives two units at most, and milliseconds only below a second.
func (a Age) String() string {
	d := time.Duration(a)
	switch {
	case d >= 24*time.Hour:
		d = d.Truncate(time.Hour)
	case d >= time.Hour:
		d = d.Truncate(time.Minute)
	case d >= time.Second:
		d = d.Truncate(time.Second)
	}
	return units.FormatDuration(d)
}

// Stats is a snapshot of a queue, without its settings.
type Stats struct {
	Queue       string `json:"queue"`
	Scheduled   int64  `json:"scheduled"`
	Ready       int64  `json:"ready"`
	Running     int64  `json:"running"`
	Dead        int64  `json:"dead"`
	Paused      bool   `json:"paused"`
	Outbox      int64  `json:"outbox"`
	Schedules   int64  `json:"schedules"`
	OldestReady Age    `json:"oldest_ready_seconds"`
	Overdue     Age    `json:"overdue_seconds"`
	Consumers   int    `json:"consumers"`
	ReaperAlive bool   `json:"reaper_alive"`
	TendedAt    Time   `json:"tended_at,omitzero"`
	ShardsDown  int    `json:"shards_down"`
	At          Time   `json:"at"`
	Rates       Rates  `json:"rates"`
	Totals      Totals `json:"totals"`
}

// Rates are per second.
type Rates struct {
	Sent    float64 `json:"sent"`
	Handled float64 `json:"handled"`
	Failed  float64 `json:"failed"`
	Died    float64 `json:"died"`
}

// Totals count from when the queue was made.
type Totals struct {
	Sent      int64 `json:"sent"`
	Handled   int64 `json:"handled"`
	Died      int64 `json:"died"`
	Cancelled int64 `json:"cancelled"`
	Replaced  int64 `json:"replaced"`
	Failed    int64 `json:"failed"`
	Reclaimed int64 `json:"reclaimed"`
	Trimmed   int64 `json:"trimmed"`
}

// NewStats describes a queue.
func NewStats(s *mq.QueueStats) Stats {
	round := func(rate float64) float64 { return math.Round(rate*1000) / 1000 }
	return Stats{
		Queue: s.Queue, Scheduled: s.Scheduled, Ready: s.Ready, Running: s.Running, Dead: s.Dead,
		Paused: s.Config.Paused, Outbox: s.Outbox, Schedules: s.Schedules,
		OldestReady: Age(s.OldestReady), Overdue: Age(s.Overdue), Consumers: s.Consumers,
		ReaperAlive: s.ReaperAlive, TendedAt: Time(s.TendedAt), ShardsDown: s.ShardsDown, At: Time(s.At),
		Rates:  Rates{round(s.Rates.Sent), round(s.Rates.Handled), round(s.Rates.Failed), round(s.Rates.Died)},
		Totals: Totals(s.Totals),
	}
}

// Consumer is one consumer of one queue.
type Consumer struct {
	Queue   string `json:"queue"`
	Name    string `json:"name"`
	Alive   bool   `json:"alive"`
	Idle    Age    `json:"idle_seconds"`
	Running int64  `json:"running"`
	// Longest is how long it has held the oldest of its messages.
	Longest Age `json:"longest_seconds"`
}

// NewConsumer describes a consumer at a time by Redis's clock, such as the At of its queue's stats.
func NewConsumer(c *mq.ConsumerInfo, now time.Time) Consumer {
	return Consumer{Queue: c.Queue, Name: c.Name, Alive: c.Alive, Idle: Age(c.Idle), Running: c.Running, Longest: Since(c.StartedAt, now)}
}

// Since is the age of a time. It is zero for one that is not set, or not yet come.
func Since(t, now time.Time) Age {
	if t.IsZero() {
		return 0
	}
	return Age(max(now.Sub(t), 0))
}

// Finding is something that a check found wrong.
type Finding struct {
	Code       string `json:"code"`
	Queue      string `json:"queue"`
	Fault      bool   `json:"fault"`
	Problem    string `json:"problem"`
	Remedy     string `json:"remedy"`
	Count      int64  `json:"count"`
	Repairable bool   `json:"repairable"`
	Repaired   bool   `json:"repaired"`
}

// NewFinding describes a finding.
func NewFinding(f *mq.Finding) Finding {
	return Finding{
		Code: f.Code, Queue: f.Queue, Fault: f.Fault, Problem: f.Problem, Remedy: f.Remedy,
		Count: f.Count, Repairable: f.Repairable, Repaired: f.Repaired,
	}
}
