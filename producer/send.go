package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/render"
	"github.com/duestream/duestream/common/service/units"
	"github.com/duestream/duestream/producer/internal/options"
)

func sendCommand() *cliapp.Command {
	var message mq.Message
	var replace bool
	return &cliapp.Command{
		Name: "send", Summary: "send one message", Usage: "--queue QUEUE [options] (BODY | -)",
		Details: "With - the body is standard input. Put -- before a body that starts with a dash.",
		Examples: []string{
			`producer send --queue default hello`,
			`producer send --queue orders --key order-42 --delay 30m '{"order": 42}'`,
			`producer send --queue coupons --at 2027-11-11T00:00:00+08:00 - < coupon.json`,
		},
		Flags: slices.Concat(
			[]cli.Flag{cliapp.Text(&message.Queue, "queue", "the `QUEUE` to send to")},
			cliapp.WhenFlags(&message.When),
			[]cli.Flag{
				cliapp.Text(&message.Key, "key", "a `KEY` to move or cancel it by; while it lives, another with the key is a duplicate"),
				cliapp.Switch(&replace, "replace", "replace the live message with the key, rather than be its duplicate"),
				cliapp.Flag(&message.DedupeFor, "dedupe-for", "keep the key taken for `DURATION` after it is handled", units.ParseDuration),
				cliapp.Text(&message.Kind, "kind", "a `LABEL` to dispatch and filter on"),
				cliapp.Func("header", "a header as `NAME=VALUE`; may be repeated", func(text string) error { return options.AddHeader(&message, text) }),
				cliapp.Flag(&message.Retry.MaxAttempts, "max-attempts", "try it `N` times at most, in place of the queue's setting", units.ParsePositive),
				cliapp.Switch(&message.NoWait, "no-wait", "fail if the queue is full, rather than wait for room"),
			},
		),
		Required: []string{"queue"}, MaxArgs: 1,
		Run: func(ctx context.Context, env *cliapp.Env) (err error) {
			if replace {
				message.OnConflict = mq.Replace
			}
			// An unset shell variable must not turn a keyed message into one that cannot be cancelled.
			if env.IsSet("key") && message.Key == "" {
				err = cliapp.Usagef("--key is empty")
			}
			if err := cmp.Or(err, env.AtMostOne("delay", "at")); err != nil {
				return err
			}
			if message.Body, err = readBody(ctx, env.Args); err != nil {
				return err
			}
			if err := env.Connect(ctx); err != nil {
				return err
			}
			receipt, err := sendPatiently(ctx, env, message)
			if err != nil {
				return err
			}
			return env.Print(render.NewReceipt(&receipt))
		},
	}
}

// sendPatiently says why it waits, if it has to.
func sendPatiently(ctx context.Context, env *cliapp.Env, message mq.Message) (mq.Receipt, error) {
	hasty := message
	hasty.NoWait = true
	receipt, err := env.Client.Send(ctx, hasty)
	if message.NoWait || !errors.Is(err, mq.ErrFull) {
		return receipt, err
	}
	env.Log.Info("the queue is full: waiting for room", "queue", message.Queue)
	return env.Client.Send(ctx, message)
}

func readBody(ctx context.Context, args []string) ([]byte, error) {
	if len(args) == 0 {
		return nil, cliapp.Usagef("give the body as an argument, or - to read it from standard input")
	}
	if args[0] != "-" {
		return []byte(args[0]), nil
	}
	// A read of standard input cannot be interrupted, so Ctrl-C leaves it behind.
	var body []byte
	read := make(chan error, 1)
	go func() {
		var err error
		body, err = io.ReadAll(io.LimitReader(os.Stdin, mq.MaxBodyLimit+1))
		read <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errors.New("interrupted while reading the body: nothing was sent")
	case err := <-read:
		if err != nil {
			return nil, fmt.Errorf("reading the body: %w", err)
		}
	}
	if len(body) > mq.MaxBodyLimit {
		return nil, cliapp.Usagef("the body is larger than %s, the highest limit that a queue can have", units.FormatSize(mq.MaxBodyLimit))
	}
	return body, nil
}
