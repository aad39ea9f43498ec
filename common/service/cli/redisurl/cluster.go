package redisurl

import (
	"context"
	"errors"
	"slices"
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

// errAskForSlots makes go-redis fall back on CLUSTER SLOTS. In Redis 8, CLUSTER SHARDS leaves out the
// slots of a failed master, so calls for them would go to a node at random and be sent on to the dead one.
var errAskForSlots = errors.New("the cluster did not say who has all its slots")

// layoutTimeoutHook keeps one hung node from holding up a new client, which asks the nodes in turn.
type layoutTimeoutHook struct{ passThrough }

func (layoutTimeoutHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "cluster" {
			return next(ctx, cmd)
		}
		limited, cancel := context.WithTimeout(ctx, layoutTimeout)
		defer cancel()
		err := next(limited, cmd)
		if shards, ok := cmd.(*redis.ClusterShardsCmd); ok && err == nil && slices.ContainsFunc(shards.Val(), hasNoSlots) {
			return errAskForSlots
		}
		return err
	}
}

func hasNoSlots(shard redis.ClusterShard) bool { return len(shard.Slots) == 0 }
