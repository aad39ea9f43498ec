package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/units"
	"github.com/duestream/duestream/consumer/internal/printer"
	"github.com/duestream/duestream/consumer/internal/shell"
	"github.com/duestream/duestream/consumer/internal/webhook"
)

const secretVariable = "DUESTREAM_WEBHOOK_SECRET" //nolint:gosec // It is the variable's name.

// A job is a handler and the queues that it serves.
type job struct {
	mq.ConsumerConfig
	exec, url, secret string
	print             bool
}

func runCommand() *cliapp.Command {
	var j job
	return &cliapp.Command{
		Name: "run", Summary: "handle messages until stopped", Usage: "--queue QUEUE [options] (--exec COMMAND | --url URL | --print)",
		Details: "On SIGTERM or Ctrl-C it stops reading, lets running handlers finish within the grace time,\n" +
			"and hands back the rest without spending an attempt.",
		Examples: []string{
			`consumer run --queue default --print`,
			`consumer run --queue orders --concurrency 50 --url http://127.0.0.1:9000/close`,
			`consumer run --queue reports --timeout 2h --exec './report.sh "$DUE_KEY"'`,
		},
		Flags: []cli.Flag{
			cliapp.Func("queue", "a `QUEUE` to read; may be repeated, or list several with commas", func(text string) error {
				j.Queues = append(j.Queues, strings.Split(text, ",")...)
				return nil
			}),
			cliapp.Text(&j.exec, "exec", "run `COMMAND` by sh -c with the body as its input: exit 0 is done, 65 is dead, any other retries"),
			cliapp.Text(&j.url, "url", "POST the body to `URL`: 2xx is done, 410 and 422 are dead, any other retries"),
			cliapp.Text(&j.secret, "secret", "sign the requests of --url with `SECRET`, as whsec_BASE64 (default: $"+secretVariable+")"),
			cliapp.Switch(&j.print, "print", "write each message as a line of JSON"),
			cliapp.Flag(&j.Concurrency, "concurrency", "run `N` handlers at once (default: 10, or 1 with --print to keep the order)", units.ParsePositive),
			cliapp.Flag(&j.Timeout, "timeout", "stop a handler after `DURATION`, or never if 0 (default: 30m)", parseOrOff),
			cliapp.Flag(&j.Grace, "grace", "on shutdown, give handlers `DURATION` to finish (default: 8s)", parseOrOff),
		},
		Required: []string{"queue"}, OneOf: [][]string{{"exec", "url", "print"}},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			if env.IsSet("secret") && !env.IsSet("url") {
				return cliapp.Usagef("--secret goes only with --url")
			}
			return j.run(ctx, env)
		},
	}
}

// parseOrOff gives 0 its plain meaning. To the library, 0 is the default and negative is none.
func parseOrOff(text string) (time.Duration, error) {
	if text == "off" {
		return -1, nil
	}
	d, err := units.ParseDuration(text)
	return cmp.Or(d, -1), err
}

var errOutput = errors.New("cannot write to standard output")

func (j *job) run(ctx context.Context, env *cliapp.Env) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	handler, err := j.handler(func(err error) { stop(fmt.Errorf("%w: %w", errOutput, err)) })
	if err != nil {
		return cliapp.Usagef("%w", err)
	}
	consumer, err := mq.NewConsumer(env.Client, handler, j.ConsumerConfig)
	if err != nil {
		return err
	}
	env.Log.Info("consuming", "queues", strings.Join(j.Queues, ","), "redis", env.Redis, "namespace", env.Namespace)
	if err := consumer.Run(ctx); err != nil || !errors.Is(context.Cause(ctx), errOutput) {
		return err
	}
	return context.Cause(ctx)
}

func (j *job) handler(outputFailed func(error)) (mq.Handler, error) {
	switch {
	case j.print:
		// A closed pipe must be an error to act on, and not the end of the process.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		j.Concurrency = cmp.Or(j.Concurrency, 1)
		return printer.New(os.Stdout, outputFailed), nil
	case j.url != "":
		return webhook.New(j.url, cmp.Or(j.secret, os.Getenv(secretVariable)))
	case strings.TrimSpace(j.exec) != "":
		return shell.New(j.exec), nil
	}
	// An empty command would succeed, and so drop every message.
	return nil, errors.New("the command or the URL is empty")
}
