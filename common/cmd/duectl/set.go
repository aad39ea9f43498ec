package main

import (
	"context"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/render"
	"github.com/duestream/duestream/common/service/units"
)

// edits are the changes that flags ask for.
type edits []func(*mq.QueueConfig)

func setting[T int | time.Duration](e *edits, name, usage string, parse func(string) (T, error), field func(*mq.QueueConfig) *T) cli.Flag {
	return cliapp.Func(name, usage, func(text string) error {
		value, err := parse(text)
		*e = append(*e, func(config *mq.QueueConfig) { *field(config) = value })
		return err
	})
}

func setCommand() *cliapp.Command {
	var queue string
	var e edits
	type config = mq.QueueConfig
	return &cliapp.Command{
		Name: "set", Summary: "change a queue's settings, and show them", Usage: "--queue QUEUE [settings]",
		Details:  "Settings live in Redis, and running processes follow them. Those not given stay as they are.",
		Examples: []string{"duectl set --queue orders --capacity 100000 --max-attempts 5", "duectl set --queue orders"},
		Flags: []cli.Flag{
			queueFlag(&queue),
			setting(&e, "capacity", "hold `N` live messages at most; 0 is no bound", units.ParseCount, func(c *config) *int { return &c.Capacity }),
			setting(&e, "lease", "take back a message `DURATION` after its consumer falls silent", units.ParseDuration, func(c *config) *time.Duration { return &c.Lease }),
			setting(&e, "max-attempts", "try a message `N` times at most", units.ParsePositive, func(c *config) *int { return &c.Retry.MaxAttempts }),
			setting(&e, "backoff-min", "wait `DURATION` before the first retry", units.ParseDuration, func(c *config) *time.Duration { return &c.Retry.BackoffMin }),
			setting(&e, "backoff-max", "wait `DURATION` at most before a retry", units.ParseDuration, func(c *config) *time.Duration { return &c.Retry.BackoffMax }),
			setting(&e, "max-body", "refuse a body over `SIZE`, up to 16MiB", units.ParseSize, func(c *config) *int { return &c.MaxBody }),
			setting(&e, "dead-retention", "delete dead letters after `DURATION`; 0 keeps them", units.ParseDuration, func(c *config) *time.Duration { return &c.DeadRetention }),
			setting(&e, "shards", "split the queue into `N` parts; only while it holds nothing", units.ParsePositive, func(c *config) *int { return &c.Shards }),
		},
		Required: []string{"queue"},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			if err := env.Connect(ctx); err != nil {
				return err
			}
			if len(e) > 0 {
				err := env.Client.ConfigureQueue(ctx, queue, func(c *config) {
					for _, edit := range e {
						edit(c)
					}
				})
				if err != nil {
					return err
				}
			}
			current, err := env.Client.QueueConfig(ctx, queue)
			if err != nil {
				return err
			}
			return env.Print(namedSettings{queue, newSettings(current)})
		},
	}
}

type settings struct {
	Capacity      int    `json:"capacity"`
	Lease         string `json:"lease"`
	MaxAttempts   int    `json:"max_attempts"`
	BackoffMin    string `json:"backoff_min"`
	BackoffMax    string `json:"backoff_max"`
	MaxBody       int    `json:"max_body"`
	DeadRetention string `json:"dead_retention"`
	Shards        int    `json:"shards"`
}

func newSettings(c mq.QueueConfig) settings {
	return settings{
		Capacity: c.Capacity, Lease: units.FormatDuration(c.Lease), MaxAttempts: c.Retry.MaxAttempts,
		BackoffMin: units.FormatDuration(c.Retry.BackoffMin), BackoffMax: units.FormatDuration(c.Retry.BackoffMax),
		MaxBody: c.MaxBody, DeadRetention: units.FormatDuration(c.DeadRetention), Shards: c.Shards,
	}
}

type namedSettings struct {
	Queue string `json:"queue"`
	settings
}

func (s namedSettings) Text() string {
	return render.Fields("queue", s.Queue, "capacity", strconv.Itoa(s.Capacity), "lease", s.Lease, "max-attempts", strconv.Itoa(s.MaxAttempts),
		"backoff-min", s.BackoffMin, "backoff-max", s.BackoffMax, "max-body", units.FormatSize(s.MaxBody),
		"dead-retention", s.DeadRetention, "shards", strconv.Itoa(s.Shards))
}
