package cliapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/config"
	"github.com/duestream/duestream/common/service/redisurl"
	"github.com/duestream/duestream/common/service/render"
)

// The variables that stand in for flags. One that is empty counts as unset.
const (
	RedisVariable     = "DUESTREAM_REDIS"
	NamespaceVariable = "DUESTREAM_NAMESPACE"
	TokenVariable     = "DUESTREAM_TOKEN"
)

// Env is what a running command has to work with.
type Env struct {
	Args []string
	Log  *slog.Logger
	// Client has not contacted Redis yet. A command that should fail fast calls Connect.
	Client *mq.Client
	// RedisURL may hold a password. Show Redis instead.
	RedisURL  string
	Redis     redisurl.Target
	Namespace string
	JSON      bool
	// Config is the file of --config, or nil.
	Config *config.File

	configName string
	parsed     *cli.Context
	rdb        redis.UniversalClient
}

func (e *Env) flags() []cli.Flag {
	return []cli.Flag{
		Text(&e.RedisURL, "redis", "the `URL` of Redis (default: $"+RedisVariable+", $REDIS_URL or "+redisurl.Default+")"),
		Text(&e.Namespace, "namespace", "the `NAME` that starts every Redis key (default: $"+NamespaceVariable+" or due)"),
		Text(&e.configName, "config", "the config `FILE`, which may also name the Redis and the namespace"),
		Switch(&e.JSON, "json", "print results as JSON"),
	}
}

func (e *Env) open() (err error) {
	e.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	redis.SetLogger(debugLogger{e.Log})
	file := &config.File{}
	if e.IsSet("config") {
		if file, err = config.Load(e.configName); err == nil {
			e.Config, err = file, file.Require("redis", "namespace")
		}
		if err != nil {
			return Usagef("%w", err)
		}
	}
	e.RedisURL = cmp.Or(e.RedisURL, os.Getenv(RedisVariable), file.Redis, os.Getenv("REDIS_URL"), redisurl.Default)
	e.Namespace = cmp.Or(e.Namespace, os.Getenv(NamespaceVariable), file.Namespace, "due")
	if e.Redis, err = redisurl.Parse(e.RedisURL); err != nil {
		return Usagef("the URL of Redis is wrong: %w", err)
	}
	e.rdb = e.Redis.Connect()
	e.Client, err = mq.New(e.rdb, mq.Config{Namespace: e.Namespace, Logger: e.Log})
	return err
}

func (e *Env) close() {
	if e.rdb != nil {
		_ = e.rdb.Close() // The process is ending.
	}
}

// debugLogger quiets go-redis, which logs each failed dial. Those errors reach the callers too.
type debugLogger struct{ log *slog.Logger }

func (l debugLogger) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, "go-redis", "says", fmt.Sprintf(format, args...))
}

const connectTimeout = 3 * time.Second

// Connect makes sure, quickly, that Redis is there.
func (e *Env) Connect(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err := e.Client.Ping(limited)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: no answer in %v", mq.ErrUnavailable, connectTimeout)
	}
	if errors.Is(err, mq.ErrUnavailable) {
		return fmt.Errorf("%w; check --redis, or start one with duectl up", err)
	}
	return err
}

// explain says which Redis an outage is of.
func (e *Env) explain(err error) error {
	if errors.Is(err, mq.ErrUnavailable) && e.Redis.String() != "" {
		return fmt.Errorf("%s: %w", e.Redis, err)
	}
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
