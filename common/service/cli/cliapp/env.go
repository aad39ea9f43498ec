package cliapp

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/render"
	"github.com/duestream/duestream/common/service/input/config"
)

// TokenVariable stands in for the intake's --token.
const TokenVariable = "DUESTREAM_TOKEN"

// Env is what a running command has to work with.
type Env struct {
	Connection
	Args []string
	Log  *slog.Logger
	// Client has not contacted Redis yet. A command that should fail fast calls Connect.
	Client *mq.Client
	JSON   bool
	// Config is the file of --config, or nil.
	Config *config.File

	configName string
	parsed     *cli.Context
}

func (e *Env) flags() []cli.Flag {
	return append(e.Connection.flags(),
		Text(&e.configName, "config", "the config `FILE`, which may also name the Redis and the namespace"),
		Switch(&e.JSON, "json", "print results as JSON"),
	)
}

func (e *Env) open() (err error) {
	if err := e.openLog(); err != nil {
		return err
	}
	file := &config.File{}
	if e.IsSet("config") {
		file, err = config.Load(e.configName)
		if err != nil {
			return Usagef("%w", err)
		}
		e.Config = file
	}
	if err := e.Connection.open(file, e.Log); err != nil {
		return err
	}
	return e.Observe(nil, nil)
}

// Observe replaces Client with one that reports to these providers, of which either may be nil.
func (e *Env) Observe(tracers trace.TracerProvider, meters metric.MeterProvider) (err error) {
	e.Client, err = mq.New(e.RDB, mq.Config{
		Namespace: e.Namespace, Logger: e.Log, WaitReplicas: e.WaitReplicas, TracerProvider: tracers, MeterProvider: meters,
	})
	return err
}

// IsSet reports whether a flag was given.
func (e *Env) IsSet(name string) bool { return e.parsed.IsSet(name) }

// AtMostOne refuses flags that exclude each other.
func (e *Env) AtMostOne(names ...string) error {
	if given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !e.IsSet(name) }); len(given) > 1 {
		return Usagef("--%s cannot go together", strings.Join(given, " and --"))
	}
	return nil
}

// ExactlyOne requires one of some flags that exclude each other.
func (e *Env) ExactlyOne(names ...string) error {
	if !slices.ContainsFunc(names, e.IsSet) {
		return Usagef("--%s is required: see %s --help", strings.Join(names, " or --"), e.parsed.Command.HelpName)
	}
	return e.AtMostOne(names...)
}

// Result is something that a command prints: as JSON with --json, and else as its Text.
type Result interface{ Text() string }

// Print writes a result to standard output.
func (e *Env) Print(result Result) error {
	if e.JSON {
		return render.WriteJSON(os.Stdout, result)
	}
	_, err := fmt.Fprintln(os.Stdout, result.Text())
	return err
}
