package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/input/config"
	"github.com/duestream/duestream/common/service/input/units"
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/printer"
	"github.com/duestream/duestream/consumer/internal/shell"
	"github.com/duestream/duestream/consumer/internal/webhook"
)

// A crew is the consumers of one process.
type crew struct {
	env  *cliapp.Env
	stop context.CancelCauseFunc

	consumers []*mq.Consumer
	queues    []string
	printer   mq.Handler // shared, so that lines do not mix
	closers   []func()
}

var errOutput = errors.New("cannot write to standard output")

func (c *crew) addFile(file *config.File) error {
	section, err := mailconfig.Read(file)
	if err != nil {
		return err
	}
	if err := file.Require("handlers"); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(file.Handlers)) {
		handler := file.Handlers[name]
		if handler.Queues == nil {
			handler.Queues = []string{name}
		}
		if err := c.add(handler, file.Dir()); err != nil {
			return file.At("handlers."+name, err)
		}
	}
	if section != nil {
		return c.addMail(section)
	}
	if len(c.consumers) == 0 {
		return cliapp.Usagef("%s has no handlers and no mail section", file.Name())
	}
	return nil
}

func (c *crew) add(spec config.Handler, dir string) error {
	handler, err := c.newHandler(&spec, dir)
	if err != nil {
		return err
	}
	settings := mq.ConsumerConfig{
		Weights: map[string]int{}, Strict: spec.Strict, Concurrency: spec.Concurrency,
		Timeout: time.Duration(spec.Timeout), Grace: time.Duration(spec.Grace),
	}
	for _, text := range spec.Queues {
		queue, weight, weighted := strings.Cut(text, "=")
		settings.Queues = append(settings.Queues, queue)
		if !weighted {
			continue
		}
		settings.Weights[queue], err = units.ParsePositive(weight)
		if err != nil {
			return fmt.Errorf("the weight of queue %q is wrong: %w", queue, err)
		}
	}
	return c.addConsumer(handler, settings)
}

func (c *crew) addConsumer(handler mq.Handler, settings mq.ConsumerConfig) error {
	consumer, err := mq.NewConsumer(c.env.Client, handler, settings)
	c.consumers, c.queues = append(c.consumers, consumer), append(c.queues, settings.Queues...)
	return err
}

func (c *crew) newHandler(spec *config.Handler, dir string) (mq.Handler, error) {
	// An empty command would succeed, and so drop every message.
	chosen := []bool{strings.TrimSpace(spec.Exec) != "", spec.URL != "", spec.Print}
	switch {
	case len(slices.DeleteFunc(chosen, func(set bool) bool { return !set })) != 1:
		return nil, errors.New("it needs exactly one of exec, url and print, and that must not be empty")
	case spec.URL != "":
		return webhook.New(spec.URL, cmp.Or(spec.Secret, os.Getenv(secretVariable)))
	case spec.Secret != "":
		return nil, errors.New("a secret goes only with a URL")
	case !spec.Print:
		return shell.New(spec.Exec, dir), nil
	}
	spec.Concurrency = cmp.Or(spec.Concurrency, 1)
	if c.printer == nil {
		// A closed pipe must be an error to act on, and not the end of the process.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		c.printer = printer.New(os.Stdout, func(err error) { c.stop(fmt.Errorf("%w: %w", errOutput, err)) })
	}
	return c.printer, nil
}

func (c *crew) run(ctx context.Context) error {
	c.env.Log.Info("consuming", "queues", strings.Join(c.queues, ","), "redis", c.env.Redis, "namespace", c.env.Namespace)
	for _, closer := range c.closers {
		defer closer()
	}
	running, groupContext := errgroup.WithContext(ctx)
	for _, consumer := range c.consumers {
		running.Go(func() error { return consumer.Run(groupContext) })
	}
	if err := running.Wait(); err != nil || !errors.Is(context.Cause(ctx), errOutput) {
		return err
	}
	return context.Cause(ctx)
}
