package main

import (
	"context"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/render"
	"github.com/duestream/duestream/common/service/settings"
)

func statsCommand() *cliapp.Command {
	var queues []string
	return &cliapp.Command{
		Name: "stats", Summary: "count the messages of each queue by state", Usage: "[--queue QUEUE]",
		Examples: []string{"duectl stats", "duectl stats --queue orders --json"},
		Flags:    []cli.Flag{queuesFlag(&queues)},
		Connect:  true,
		Run: func(ctx context.Context, env *cliapp.Env) error {
			stats, err := mq.NewInspector(env.Client).Stats(ctx, queues...)
			if err != nil {
				return err
			}
			table := make(statsTable, len(stats))
			for i, s := range stats {
				table[i] = queueStats{
					Queue: s.Queue, Scheduled: s.Scheduled, Ready: s.Ready, Running: s.Running, Dead: s.Dead,
					Paused: s.Config.Paused, Outbox: s.Outbox, Schedules: s.Schedules, Totals: totals(s.Totals), Settings: settings.View{Config: s.Config},
				}
			}
			return env.Print(table)
		},
	}
}

type queueStats struct {
	Queue     string        `json:"queue"`
	Scheduled int64         `json:"scheduled"`
	Ready     int64         `json:"ready"`
	Running   int64         `json:"running"`
	Dead      int64         `json:"dead"`
	Paused    bool          `json:"paused"`
	Outbox    int64         `json:"outbox"`
	Schedules int64         `json:"schedules"`
	Totals    totals        `json:"totals"`
	Settings  settings.View `json:"settings"`
}

type totals struct {
	Sent      int64 `json:"sent"`
	Handled   int64 `json:"handled"`
	Died      int64 `json:"died"`
	Cancelled int64 `json:"cancelled"`
	Replaced  int64 `json:"replaced"`
	Failed    int64 `json:"failed"`
	Reclaimed int64 `json:"reclaimed"`
	Trimmed   int64 `json:"trimmed"`
}

type statsTable []queueStats

func (t statsTable) Text() string {
	if len(t) == 0 {
		return "There are no queues yet."
	}
	rows := make([][]string, len(t))
	for i, s := range t {
		rows[i] = []string{s.Queue}
		for _, count := range []int64{s.Scheduled, s.Ready, s.Running, s.Dead, s.Outbox, s.Schedules, s.Totals.Handled} {
			rows[i] = append(rows[i], strconv.FormatInt(count, 10))
		}
		if s.Paused {
			rows[i] = append(rows[i], "paused")
		}
	}
	return render.Table([]string{"queue", "scheduled", "ready", "running", "dead", "outbox", "schedules", "handled"}, rows)
}
