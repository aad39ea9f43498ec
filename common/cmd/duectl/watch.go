package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/cli/progress"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/common/service/input/units"
)

func watchCommand() *cliapp.Command {
	w := watcher{every: time.Second}
	return &cliapp.Command{
		Name: "watch", Summary: "show the stats live", Usage: "[--queue QUEUE] [--every DURATION] [--count N]",
		Details: "On a terminal it redraws until Ctrl-C. Into a pipe or a file, with --json or with --count, it adds one\n" +
			"snapshot after another. It waits for a Redis that is away.",
		Examples: []string{"duectl watch", "duectl watch --queue orders --every 10s --json >> orders.jsonl"},
		Flags: []cli.Flag{
			queuesFlag(&w.queues),
			cliapp.Flag(&w.every, "every", "look every `DURATION` (default: 1s)", units.ParsePositiveDuration),
			cliapp.Flag(&w.count, "count", "stop after looking `N` times, and fail if the last look did", units.ParsePositive),
		},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			// Reading goes on aside, since nothing interrupts a call to a Redis that has frozen.
			readings := make(chan reading)
			go w.read(ctx, env, readings)
			if !env.JSON && w.count == 0 && progress.CanRedraw(os.Stdout) {
				return redraw(ctx, fmt.Sprintf("%s, namespace %s", env.Redis, env.Namespace), readings)
			}
			return appendSnapshots(ctx, env, readings)
		},
	}
}

type watcher struct {
	queues []string
	every  time.Duration
	count  int
}

// A reading is one look at the queues. It may have both a table and an error.
type reading struct {
	at    time.Time
	table statsTable
	err   error
	last  bool
}

func (r *reading) hasTable() bool { return r.err == nil || len(r.table) > 0 }

// readTimeout keeps a Redis that has frozen from passing for a queue that stands still.
const readTimeout = 10 * time.Second

func (w *watcher) read(ctx context.Context, env *cliapp.Env, readings chan<- reading) {
	ticks := time.NewTicker(w.every)
	defer ticks.Stop()
	for n, worked := 1, false; ; n++ {
		r := w.poll(ctx, env)
		// Until a look has worked, any error but an outage is a wrong name or password.
		worked = worked || r.err == nil
		r.last = n == w.count || !worked && !errors.Is(r.err, mq.ErrUnavailable)
		if ctx.Err() != nil {
			return
		}
		select {
		case readings <- r:
		case <-ctx.Done():
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
		}
		if r.last {
			return
		}
	}
}

func (w *watcher) poll(ctx context.Context, env *cliapp.Env) reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	table, err := readStats(ctx, env, w.queues)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: no answer in %v", mq.ErrUnavailable, readTimeout)
	}
	return reading{at: time.Now(), table: table, err: err}
}

// appendSnapshots tells of an outage only as it starts and ends.
func appendSnapshots(ctx context.Context, env *cliapp.Env, readings <-chan reading) error {
	for failing := false; ; {
		var r reading
		select {
		case r = <-readings:
		case <-ctx.Done():
			return nil
		}
		if r.hasTable() {
			if err := printSnapshot(env, &r); err != nil {
				return err
			}
		}
		switch {
		case r.last:
			return r.err
		case r.err != nil && !failing:
			env.Log.Warn("cannot read every queue; still trying", "error", r.err)
		case r.err == nil && failing:
			env.Log.Info("reading every queue again")
		}
		failing = r.err != nil
	}
}

func printSnapshot(env *cliapp.Env, r *reading) error {
	if env.JSON {
		return env.Print(r.table)
	}
	_, err := fmt.Printf("%s\n%s\n\n", render.Time(r.at), r.table.Text())
	return err
}
