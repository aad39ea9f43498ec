package cliapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/config"
	"github.com/duestream/duestream/common/service/redisurl"
	"github.com/duestream/duestream/common/service/units"
)

// The variables that stand in for the flags here. One that is empty counts as unset.
const (
	RedisVariable        = "DUESTREAM_REDIS"
	NamespaceVariable    = "DUESTREAM_NAMESPACE"
	WaitReplicasVariable = "DUESTREAM_WAIT_REPLICAS"
)

// Connection is the way to Redis that --redis and its companions choose.
type Connection struct {
	// RedisURL may hold a password. Show Redis instead.
	RedisURL     string
	Redis        redisurl.Target
	Namespace    string
	WaitReplicas int
	// RDB is for what is no queue work. It has not contacted Redis yet.
	RDB redis.UniversalClient

	waitReplicasText string
}

func (c *Connection) flags() []cli.Flag {
	return []cli.Flag{
		Text(&c.RedisURL, "redis", "the `URL` of Redis (default: $"+RedisVariable+", $REDIS_URL or "+redisurl.Default+")"),
		Text(&c.Namespace, "namespace", "the `NAME` that starts every Redis key (default: $"+NamespaceVariable+" or due)"),
		Text(&c.waitReplicasText, "wait-replicas", "confirm a change only once `N` replicas of Redis have it (default: $"+WaitReplicasVariable+" or 0)"),
	}
}

func (c *Connection) open(file *config.File, log *slog.Logger) (err error) {
	redis.SetLogger(debugLogger{log})
	if err := file.Require("redis", "namespace", "wait_replicas"); err != nil {
		return Usagef("%w", err)
	}
	c.RedisURL = cmp.Or(c.RedisURL, os.Getenv(RedisVariable), file.Redis, os.Getenv("REDIS_URL"), redisurl.Default)
	c.Namespace = cmp.Or(c.Namespace, os.Getenv(NamespaceVariable), file.Namespace, "due")
	if c.WaitReplicas, err = units.ParseCount(cmp.Or(c.waitReplicasText, os.Getenv(WaitReplicasVariable), strconv.Itoa(file.WaitReplicas))); err != nil {
		return Usagef("the number of replicas to wait for is wrong: %w", err)
	}
	if c.Redis, err = redisurl.Parse(c.RedisURL); err != nil {
		return Usagef("the URL of Redis is wrong: %w", err)
	}
	c.RDB = c.Redis.Connect()
	return nil
}

// Variables make another of the binaries use the same Redis in the same way.
func (c *Connection) Variables() []string {
	return []string{
		RedisVariable + "=" + c.RedisURL, NamespaceVariable + "=" + c.Namespace, WaitReplicasVariable + "=" + strconv.Itoa(c.WaitReplicas),
	}
}

func (c *Connection) close() {
	if c.RDB != nil {
		_ = c.RDB.Close() // The process is ending.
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
