package redistest

import (
	"context"

	"github.com/redis/go-redis/v9"
)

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
