package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
)

// Configure edits a queue's settings. If another client edits them meanwhile, edit runs again.
func (s *Store) Configure(ctx context.Context, name string, edit func(*Settings) error) error {
	if _, err := s.Open(ctx, name, Create); err != nil {
		return err
	}
	// These span the tries, since a write whose reply was lost looks like another client's.
	mostShards, rebound := 0, false
	err := s.WithQueue(ctx, name, Create, func(queue *Queue) error {
		settings := queue.Settings
		if err := edit(&settings); err != nil || reflect.DeepEqual(settings, queue.Settings) {
			return err
		}
		mostShards = max(mostShards, len(queue.Shards))
		rebound = rebound || !slices.Equal(settings.Bindings, queue.Settings.Bindings)
		edited := versioned{revision: queue.Shards[0].revision, settings: queue.encodeSettings(settings)}
		if settings.Shards != queue.Settings.Shards {
			return reshard(ctx, queue, edited)
		}
		_, err := queue.Shards[0].settings(ctx, "update", edited)
		return err
	})
	// Opening copies the settings to the other shards, and thaws those of a failed reshard.
	queue, openErr := s.Open(ctx, name, Create)
	err = cmp.Or(err, openErr)
	if err == nil && rebound { // Opening does not insist on this.
		err = s.register(ctx, name, queue.Shards[0].revision, queue.Settings.Bindings)
	}
	if err == nil && mostShards > len(queue.Shards) {
		err = s.retire(ctx, queue, mostShards)
	}
	return err
}

// encodeSettings keeps those of the queue's settings that only a later release knows.
func (q *Queue) encodeSettings(settings Settings) string {
	return withMembers(must(json.Marshal(settings)), unknownMembers[Settings](q.storedSettings))
}

func onOtherShards(ctx context.Context, queue *Queue, action string, given versioned) error {
	return EachShard(queue.Shards[1:], func(shard *Shard) error {
		_, err := shard.settings(ctx, action, given)
		return err
	})
}

// reshard stops sends to every shard while it is empty, and only then changes their number.
func reshard(ctx context.Context, queue *Queue, edited versioned) error {
	first := queue.Shards[0]
	lock, err := first.settings(ctx, "lock", edited)
	if err != nil {
		return err
	}
	if err := onOtherShards(ctx, queue, "freeze", lock); err != nil {
		_, _ = first.settings(ctx, "update", lock) // If this fails too, the lock runs out.
		return err
	}
	edited.revision = lock.revision
	_, err = first.settings(ctx, "update", edited)
	return err
}

// retire deletes the shards past a queue's last: those that it is known to have had, and any that
// follow them, which a client that died has left.
func (s *Store) retire(ctx context.Context, queue *Queue, had int) error {
	for index := len(queue.Shards); index < MaxShards; index++ {
		_, err := s.newShard(queue.Name, index, anyRevision).settings(ctx, "retire", versioned{revision: queue.Shards[0].revision})
		if err != nil && index >= had {
			break
		}
		if err != nil && !errors.Is(err, ErrNoQueue) {
			return err
		}
	}
	return nil
}

// Delete removes a queue with all that it holds. Shard 0 goes last, so that a delete which is cut
// short can be repeated. One that outlasts its lock, and finds the queue in use again, starts over.
func (s *Store) Delete(ctx context.Context, name string) error {
	defer s.queues.Delete(name)
	return s.WithQueue(ctx, name, Existing, func(queue *Queue) error {
		if err := s.retire(ctx, queue, len(queue.Shards)); err != nil {
			return err
		}
		first := queue.Shards[0]
		lock, err := first.settings(ctx, "condemn", versioned{revision: first.revision})
		if err != nil {
			return err
		}
		if err := onOtherShards(ctx, queue, "delete", lock); err != nil {
			return err
		}
		if err := s.unregister(ctx, name, lock.revision); err != nil {
			return err
		}
		_, err = first.settings(ctx, "delete", lock)
		return err
	})
}
