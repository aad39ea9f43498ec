package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/render"
	"github.com/duestream/duestream/common/service/units"
)

const (
	pageSize = 500
	// tableLimit keeps a table, which is built in memory, to what a person can read.
	tableLimit = 100
)

func listCommand() *cliapp.Command {
	var filter mq.Filter
	var limit int
	return &cliapp.Command{
		Name: "ls", Summary: "list the messages in one state", Usage: "--queue QUEUE --state STATE [--limit N]",
		Examples: []string{"duectl ls --queue orders --state scheduled", "duectl ls --queue orders --state dead --json"},
		Flags: []cli.Flag{
			queueFlag(&filter.Queue),
			stateFlag(&filter.State, "the `STATE`: scheduled, ready, running or dead"),
			cliapp.Flag(&limit, "limit", "list `N` at most, or all if 0 (default: 100, or all with --json)", units.ParseCount),
		},
		Required: []string{"queue", "state"},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			if !env.IsSet("limit") && !env.JSON {
				limit = tableLimit
			}
			if err := env.Connect(ctx); err != nil {
				return err
			}
			table := messageTable{state: filter.State}
			show := table.add
			if env.JSON {
				show = func(message render.Message) error { return env.Print(message) }
			}
			more, err := list(ctx, mq.NewInspector(env.Client), filter, limit, show)
			if err == nil && !env.JSON {
				err = env.Print(table)
			}
			if more {
				fmt.Fprintf(os.Stderr, "These are the first %d: --limit 0 lists them all.\n", limit)
			}
			return err
		},
	}
}

func stateFlag(target *mq.State, usage string) cli.Flag {
	return cliapp.Flag(target, "state", usage, func(text string) (mq.State, error) { return mq.State(text), nil })
}

// list shows messages page by page, and reports whether the limit, unless 0, left any out.
func list(ctx context.Context, inspector *mq.Inspector, filter mq.Filter, limit int, show func(render.Message) error) (more bool, err error) {
	if filter.Limit = pageSize; limit > 0 {
		filter.Limit = min(limit+1, pageSize)
	}
	for shown := 0; ; {
		page, err := inspector.List(ctx, filter)
		if err != nil {
			return false, err
		}
		for i := range page.Messages {
			if shown++; limit > 0 && shown > limit {
				return true, nil
			}
			if err := show(render.NewMessage(&page.Messages[i])); err != nil {
				return false, err
			}
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return false, nil
		}
	}
}

type messageTable struct {
	state mq.State
	rows  [][]string
}

func (t *messageTable) add(m render.Message) error {
	when := []string{m.DueAt.String()}
	if t.state == mq.Dead {
		when = []string{m.DiedAt.String(), string(m.Reason)}
	}
	row := append([]string{m.ID, render.Excerpt(m.Key), render.Excerpt(m.Kind), strconv.Itoa(m.Attempt)}, when...)
	t.rows = append(t.rows, append(row, render.Excerpt(m.Raw()), render.Excerpt(m.LastError)))
	return nil
}

func (t messageTable) Text() string {
	switch {
	case len(t.rows) == 0:
		return fmt.Sprintf("There are no %s messages.", t.state)
	case t.state == mq.Dead:
		return render.Table([]string{"id", "key", "kind", "attempt", "died", "reason", "body", "last error"}, t.rows)
	}
	return render.Table([]string{"id", "key", "kind", "attempt", "due", "body", "last error"}, t.rows)
}
