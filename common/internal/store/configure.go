package store

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
)

// Configure edits a queue's settings. If another client edits them meanwhile, edit runs again.
func (s *Store) Configure(ctx context.Context, name string, edit func(*Settings) error) error {
	if _, err := s.Open(ctx, name, Create); err != nil {
		return err
	}
	err := s.WithQueue(ctx, name, Create, func(queue *Queue) error {
		settings := queue.Settings
		if err := edit(&settings); err != nil || reflect.DeepEqual(settings, queue.Settings) {
			return err
		}
		edited := versioned{revision: queue.Shards[0].revision, settings: string(must(json.Marshal(settings)))}
		if settings.Shards != queue.Settings.Shards {
			return reshard(ctx, queue, edited, settings.Shards)
		}
		updated, err := queue.Shards[0].settings(ctx, "update", edited)
		if err != nil || slices.Equal(settings.Bindings, queue.Settings.Bindings) {
			return err
		}
		return s.register(ctx, name, updated.revision, settings.Bindings)
	})
	// Opening copies the settings to the other shards, and thaws those of a failed reshard.
	if _, openErr := s.Open(ctx, name, Create); err == nil {
		return openErr
	}
	return err
}

// reshard stops sends to every shard while it is empty, and only then changes their number.
func reshard(ctx context.Context, queue *Queue, edited versioned, shards int) error {
	first := queue.Shards[0]
	lock, err := first.settings(ctx, "lock", edited)
	if err != nil {
		return err
	}
	for _, shard := range queue.Shards[1:] {
		if _, err := shard.settings(ctx, "freeze", lock); err != nil {
			_, _ = first.settings(ctx, "update", lock) // If this fails too, the lock runs out.
			return err
		}
	}
	edited.revision = lock.revision
	if _, err := first.settings(ctx, "update", edited); err != nil {
		return err
	}
	for _, shard := range queue.Shards[min(shards, len(queue.Shards)):] {
		if _, err := shard.settings(ctx, "retire", lock); err != nil {
			return err
		}
	}
	return nil
}

// Delete removes a queue with all that it holds. Shard 0 goes last, so that a delete which is cut
// short can be repeated.
func (s *Store) Delete(ctx context.Context, name string) error {
	defer s.queues.Delete(name)
	return s.WithQueue(ctx, name, Existing, func(queue *Queue) error {
		first := queue.Shards[0]
		if _, err := first.settings(ctx, "condemn", versioned{revision: first.revision}); err != nil {
			return err
		}
		for _, shard := range queue.Shards[1:] {
			if _, err := shard.settings(ctx, "delete", versioned{}); err != nil {
				return err
			}
		}
		if err := s.rdb.HDel(ctx, s.registryKey(), name).Err(); err != nil {
			return classify(err)
		}
		_, err := first.settings(ctx, "delete", versioned{})
		return err
	})
}
