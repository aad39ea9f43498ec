package redistest

import (
	"context"
	"slices"
	"strings"
	"sync"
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
	now    atomic.Int64 // Unix milliseconds
	hashes sync.Map     // of a script → of its rewritten form
}

// StopClock gives a client a clock that starts at the present.
func StopClock(tb testing.TB, rdb *redis.Client) *Clock {
	tb.Helper()
	clock := &Clock{}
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
		args := append(slices.Clone(cmd.Args()), c.now.Load())
		switch script, _ := args[min(1, len(args)-1)].(string); cmd.Name() {
		case "eval":
			rewritten := takeTime + rewrite.Replace(script)
			args[1] = rewritten
			c.hashes.Store(redis.NewScript(script).Hash(), redis.NewScript(rewritten).Hash())
		case "evalsha":
			if args[1], _ = c.hashes.Load(script); args[1] == nil {
				args[1] = strings.Repeat("0", len(script)) // NOSCRIPT brings the source.
			}
		default:
			return next(ctx, cmd)
		}
		timed := redis.NewCmd(ctx, args...)
		err := next(ctx, timed)
		cmd.SetVal(timed.Val())
		return err
	}
	return next(ctx, cmd)
}

// Hook makes a go-redis hook of a function that wraps each single command.
type Hook func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error

// ProcessHook calls the function.
func (h Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h(ctx, cmd, next) }
}

// DialHook changes nothing.
func (Hook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessPipelineHook changes nothing.
func (Hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
