package redistest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Rewrite replaces some text in every script that a client runs. The test fails if none of them had it.
func Rewrite(tb testing.TB, rdb *redis.Client, text, replacement string) {
	tb.Helper()
	var found atomic.Bool
	scripts := &rewriter{edit: func(script string) string {
		if strings.Contains(script, text) {
			found.Store(true)
		}
		return strings.ReplaceAll(script, text, replacement)
	}}
	rdb.AddHook(Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd, ok := cmd.(*redis.Cmd); ok {
			return scripts.process(ctx, cmd, next)
		}
		return next(ctx, cmd)
	}))
	tb.Cleanup(func() {
		if !found.Load() {
			tb.Errorf("no script had %q", text)
		}
	})
}

// A rewriter has Redis run an edited form of each script.
type rewriter struct {
	edit   func(script string) string
	hashes sync.Map // of a script → of its edited form
}

// process gives a script more arguments too.
func (r *rewriter) process(ctx context.Context, cmd *redis.Cmd, next redis.ProcessHook, more ...any) error {
	args := slices.Concat(cmd.Args(), more)
	switch script, _ := args[min(1, len(args)-1)].(string); cmd.Name() {
	case "eval":
		edited := r.edit(script)
		args[1] = edited
		r.hashes.Store(redis.NewScript(script).Hash(), redis.NewScript(edited).Hash())
	case "evalsha":
		hash, known := r.hashes.Load(script)
		if !known {
			hash = strings.Repeat("0", len(script)) // NOSCRIPT brings the source.
		}
		args[1] = hash
	default:
		return next(ctx, cmd)
	}
	edited := redis.NewCmd(ctx, args...)
	err := next(ctx, edited)
	cmd.SetVal(edited.Val())
	return err
}
