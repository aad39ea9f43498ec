package mq_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
	"github.com/duestream/duestream/common/mq"
)

func TestShardsChangeOnlyWhileTheQueueIsEmpty(t *testing.T) {
	r := newRig(t)
	stale := r.peer()
	first := stale.send(mq.Message{})
	reshard := func(shards int) error {
		return r.ConfigureQueue(t.Context(), queue, func(c *mq.QueueConfig) { c.Shards = shards })
	}
	r.fails(reshard(4), mq.ErrWrongState, "only while it holds nothing")
	_, err := stale.Cancel(t.Context(), mq.Ref{Queue: queue, ID: first.ID})
	r.ok(err)
	r.ok(reshard(4))

	used := map[string]bool{}
	for i := range 40 {
		receipt := stale.send(mq.Message{Key: strconv.Itoa(i)})
		equal(r, r.send(mq.Message{Key: strconv.Itoa(i)}).ID, receipt.ID)
		if used[receipt.ID[:1]] = true; receipt.ID[0] == '0' {
			_, err := r.Cancel(t.Context(), mq.Ref{Queue: queue, ID: receipt.ID})
			r.ok(err)
		}
	}
	equal(r, len(used), 4)
	r.fails(reshard(2), mq.ErrWrongState, "only while it holds nothing")

	deliveries := stale.collect(mq.ConsumerConfig{})
	r.drained()
	r.ok(reshard(2))
	r.waitFor("the last two shards to go", func() bool { return len(r.direct.Keys(t.Context(), "due:{q:[23]}:*").Val()) == 0 })
	last := stale.send(mq.Message{})
	for receive(r, deliveries).ID != last.ID {
		continue
	}
}

func TestNoMessageIsStrandedByAReshardThatRacesItsSend(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{})
	sender := r.peer()
	deliveries := r.peer().collect(mq.ConsumerConfig{})
	var changes atomic.Int64
	var resharder sync.WaitGroup
	resharder.Go(func() {
		for changes.Load() < 20 && t.Context().Err() == nil {
			err := r.ConfigureQueue(t.Context(), queue, func(c *mq.QueueConfig) { c.Shards = c.Shards%3 + 1 })
			if err == nil {
				changes.Add(1)
			} else if !errors.Is(err, mq.ErrWrongState) && t.Context().Err() == nil {
				t.Error(err)
			}
		}
	})
	t.Cleanup(resharder.Wait)
	for i := 0; changes.Load() < 20; i++ {
		receipt := sender.send(mq.Message{Key: strconv.Itoa(i)})
		equal(r, receive(r, deliveries).ID, receipt.ID)
	}
}

// beforeCall lets something happen just before the client's nth call of a script, as if it had stalled there.
func (r *rig) beforeCall(n int64, happen func() error) (happened *atomic.Bool) {
	var calls atomic.Int64
	happened = &atomic.Bool{}
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd.Name() == "evalsha" && calls.Add(1) == n {
			happened.Store(true)
			if err := happen(); err != nil {
				r.Error(err)
			}
		}
		return next(ctx, cmd)
	}))
	return happened
}

func TestASlowSenderDoesNotBringBackShardsThatAreGone(t *testing.T) {
	t.Parallel()
	const keyOfLastShard = "a"
	for name, removeShards := range map[string]func(*rig) error{
		"reshard": func(r *rig) error {
			return r.ConfigureQueue(r.Context(), queue, func(c *mq.QueueConfig) { c.Shards = 1 })
		},
		"delete": func(r *rig) error { return r.inspector.DeleteQueue(r.Context(), queue) },
	} {
		for start, lostKeys := range map[string][]string{"whole": nil, "with a shard to mend": {"due:{q:3}:meta"}} {
			t.Run(name+" "+start, func(t *testing.T) {
				r := newRig(t)
				for stallAt := int64(1); ; stallAt++ {
					r.ok(r.direct.FlushAll(t.Context()).Err())
					operator, sender := r.peer(), r.peer()
					operator.configure(mq.QueueConfig{Shards: 4})
					for _, key := range lostKeys {
						r.ok(r.direct.Del(t.Context(), key).Err())
					}
					stalled := sender.beforeCall(stallAt, func() error { return removeShards(operator) })
					receipt := sender.send(mq.Message{Key: keyOfLastShard})
					if !stalled.Load() {
						equal(r, receipt.ID[:2], "3-")
						return
					}
					found, err := r.peer().Get(t.Context(), mq.Ref{Queue: queue, Key: keyOfLastShard})
					if err != nil || found.ID != receipt.ID {
						t.Fatalf("after a stall at call %d, %s is stranded: %v", stallAt, receipt.ID, err)
					}
					equal(r, r.direct.Keys(t.Context(), "due:{q:[123]}:*").Val(), nil)
				}
			})
		}
	}
}

func TestASlowReaderLeavesNothingOfADeletedQueue(t *testing.T) {
	r := newRig(t)
	for stallAt := int64(1); ; stallAt++ {
		r.configure(mq.QueueConfig{Shards: 2, Bindings: []string{"#"}})
		reader := r.peer()
		stalled := reader.beforeCall(stallAt, func() error { return r.inspector.DeleteQueue(t.Context(), queue) })
		_, err := reader.inspector.Stats(t.Context(), queue)
		if !stalled.Load() {
			r.ok(err)
			return
		}
		r.fails(err, mq.ErrNotFound, `no queue "q"`)
		equal(r, r.direct.Keys(t.Context(), "*").Val(), nil)
	}
}

func TestADeleteThatOutlastsItsLockStrandsNothing(t *testing.T) {
	r := newRig(t)
	for stallAt := int64(1); ; stallAt++ {
		r.ok(r.direct.FlushAll(t.Context()).Err())
		operator, sender := r.peer(), r.peer()
		r.peer().configure(mq.QueueConfig{Shards: 4})
		stalled := operator.beforeCall(stallAt, func() error {
			if r.direct.HExists(t.Context(), "due:{q:0}:meta", "locked_until").Val() {
				r.direct.HSet(t.Context(), "due:{q:0}:meta", "locked_until", 1)
			}
			_, err := sender.QueueConfig(t.Context(), queue)
			return err
		})
		r.ok(operator.inspector.DeleteQueue(t.Context(), queue))
		equal(r, r.direct.Keys(t.Context(), "*").Val(), nil)
		if !stalled.Load() {
			return
		}
	}
}

func TestAShrinkWhoseCallsAreRepeatedLeavesNoShardBehind(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 4})
	r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if slices.Contains(cmd.Args(), "update") || slices.Contains(cmd.Args(), "retire") {
			_ = next(ctx, cmd)
		}
		return next(ctx, cmd)
	}))
	r.configure(mq.QueueConfig{Shards: 1})
	equal(r, r.direct.Keys(t.Context(), "due:{q:[123]}:*").Val(), nil)
}

func TestADeleteTakesTheShardsThatAShrinkCutShortHasLeft(t *testing.T) {
	r := newRig(t)
	r.configure(mq.QueueConfig{Shards: 4})
	dying, death := r.peer(), errors.New("died")
	dying.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if slices.Contains(cmd.Args(), "retire") {
			return death
		}
		return next(ctx, cmd)
	}))
	r.fails(dying.ConfigureQueue(t.Context(), queue, func(c *mq.QueueConfig) { c.Shards = 1 }), death, "died")
	r.ok(r.inspector.DeleteQueue(t.Context(), queue))
	equal(r, r.direct.Keys(t.Context(), "*").Val(), nil)
}

// The reader lists the queue just after the delete, and dies before it can see that and take it back.
func TestADeletedQueueDoesNotStayListed(t *testing.T) {
	for name, notice := range map[string]func(*rig){
		"a reaper": func(r *rig) { r.reap() },
		"stats": func(r *rig) {
			stats, err := r.inspector.Stats(r.Context())
			r.ok(err)
			equal(r, stats, nil)
		},
		"a send to its topic": func(r *rig) {
			_, err := r.Send(r.Context(), mq.Message{Topic: "news"})
			r.fails(err, mq.ErrNoRoute, `"news"`)
		},
		"a follow-up to its topic": func(r *rig) {
			r.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
				if cmd.Name() == "hkeys" {
					return nil // The reaper learns of no queue but by hints.
				}
				return next(ctx, cmd)
			}))
			r.reap()
			r.waitFor("the subscription", func() bool { return r.subscribers("due:hints:reaper") == 1 })
			r.peer().consume(mq.ConsumerConfig{Queues: []string{"other"}}, func(_ context.Context, d *mq.Delivery) error {
				return d.FollowUp(mq.Message{Topic: "news"})
			})
			r.send(mq.Message{Queue: "other"})
			r.waitFor("it to be unroutable", func() bool { return r.statsOf("other").Dead == 1 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure(mq.QueueConfig{Bindings: []string{"news"}})
			reader, death := r.peer(), errors.New("died")
			var listed atomic.Bool
			reader.rdb.AddHook(redistest.Hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
				if listed.Load() {
					return death
				}
				if slices.Contains(cmd.Args(), "due:queues") {
					r.ok(r.inspector.DeleteQueue(ctx, queue))
					defer listed.Store(true)
				}
				return next(ctx, cmd)
			}))
			_, _ = reader.QueueConfig(t.Context(), queue) // It dies.
			isListed := func() bool { return r.direct.HExists(t.Context(), "due:queues", queue).Val() }
			equal(r, isListed(), true)

			notice(r)
			r.waitFor("the listing to go", func() bool { return !isListed() })
			equal(r, r.direct.Keys(t.Context(), "due:{q:*").Val(), nil)
		})
	}
}
