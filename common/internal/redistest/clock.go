package redistest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Clock stands still until it is moved, for one client of a real Redis. It lets a test look at the
// millisecond before something is due, and at a time hours ahead, without waiting.
//
// It rewrites the two places where a script takes the time: its call of TIME and its new entry ids.
// The idle times of pending entries still run by the real clock.
type Clock struct {
	now     atomic.Int64 // Unix milliseconds
	scripts rewriter
}

// StopClock gives a client a clock that starts at the present.
func StopClock(tb testing.TB, rdb *redis.Client) *Clock {
	tb.Helper()
	clock := &Clock{scripts: rewriter{edit: func(script string) string { return takeTime + rewrite.Replace(script) }}}
	clock.now.Store(time.Now().UnixMilli())
	rdb.AddHook(Hook(clock.process))
	return clock
}

// Now is the clock's time.
func (c *Clock) Now() time.Time { return time.UnixMilli(c.now.Load()) }

// Advance moves the clock on.
func (c *Clock) Advance(d time.Duration) { c.now.Add(d.Milliseconds()) }

// The time travels as a script's last argument, which the rewritten script takes off first.
const takeTime = `local stopped_at = table.remove(ARGV) `

var rewrite = strings.NewReplacer(
	`call('TIME')`, `{stopped_at:sub(1, -4), stopped_at:sub(-3) .. '000'}`,
	`'XADD', STREAM, entry or '*'`, `'XADD', STREAM, entry or stopped_at .. '-*'`,
)

func (c *Clock) process(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
	switch cmd := cmd.(type) {
	case *redis.TimeCmd:
		cmd.SetVal(c.Now())
		return nil
	case *redis.Cmd:
		return c.scripts.process(ctx, cmd, next, c.now.Load())
	}
	return next(ctx, cmd)
}
