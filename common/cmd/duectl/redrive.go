package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
)

func redriveCommand() *cliapp.Command {
	var filter mq.Filter
	var yes bool
	return &cliapp.Command{
		Name: "redrive", Summary: "make dead letters ready again", Usage: "--queue QUEUE (--id ID | --all) [--yes]",
		Details: "Each keeps its ID and gets all its attempts back. One stays dead if a live message has its key\n" +
			"or the queue is full, and the exit code is then 4.",
		Examples: []string{"duectl redrive --queue orders --all --yes"},
		Flags: []cli.Flag{
			queueFlag(&filter.Queue),
			stateFlag(&filter.State, "the `STATE`, which can only be dead"),
			cliapp.Text(&filter.ID, "id", "the dead letter's `ID`"),
			cliapp.Switch(&filter.All, "all", "all the queue's dead letters"),
			cliapp.Switch(&yes, "yes", "do not ask before --all"),
		},
		Required: []string{"queue"}, OneOf: [][]string{{"id", "all"}},
		Connect: true,
		Run: func(ctx context.Context, env *cliapp.Env) error {
			inspector := mq.NewInspector(env.Client)
			if filter.All && !yes {
				stats, err := inspector.Stats(ctx, filter.Queue)
				if err != nil {
					return err
				}
				if err := confirm(ctx, fmt.Sprintf("redrive all %d dead letters of queue %s", stats[0].Dead, filter.Queue)); err != nil {
					return err
				}
			}
			result, err := inspector.Redrive(ctx, filter)
			if err != nil && result == (mq.RedriveResult{}) {
				return err
			}
			report := redriven{Queue: filter.Queue, Redriven: result.Redriven, KeyLive: result.KeyLive, Full: result.Full}
			return errors.Join(env.Print(report), err, report.leftBehind())
		},
	}
}

type redriven struct {
	Queue    string `json:"queue"`
	Redriven int    `json:"redriven"`
	KeyLive  int    `json:"key_live"`
	Full     int    `json:"full"`
}

func (r redriven) Text() string { return fmt.Sprintf("redrove %d in queue %s", r.Redriven, r.Queue) }

func (r redriven) leftBehind() error {
	var causes []string
	if r.KeyLive > 0 {
		causes = append(causes, fmt.Sprintf("%d because a live message has the key", r.KeyLive))
	}
	if r.Full > 0 {
		causes = append(causes, fmt.Sprintf("%d because the queue is full", r.Full))
	}
	if causes == nil {
		return nil
	}
	return cliapp.WrongStatef("still dead: %s", strings.Join(causes, ", and "))
}

// confirm asks on the terminal, and refuses where there is none.
func confirm(ctx context.Context, action string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return cliapp.Usagef("add --yes to %s", action)
	}
	fmt.Fprintf(os.Stderr, "Really %s? [y/N] ", action)
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is no.
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
