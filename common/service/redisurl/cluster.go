package redisurl

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// layoutAge is how long a client may go on calling a master that hangs and has been replaced. A
	// dead one it notices at once.
	layoutAge = 3 * time.Second
	// layoutTimeout is how long a node has to describe the cluster, before the next is asked.
	layoutTimeout = time.Second
)

// hurryLayout keeps one hung node from holding up a new client, which asks the nodes in turn.
type hurryLayout struct{ passThrough }

func (hurryLayout) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "cluster" {
			limited, cancel := context.WithTimeout(ctx, layoutTimeout)
			defer cancel()
			return next(limited, cmd)
		}
		return next(ctx, cmd)
	}
}
