package store

import (
	"context"
	"strings"
)

var registerScript = joinLua("register")

func (s *Store) registryKey() string { return s.namespace + ":queues" }

// register lists a queue with the bindings of its settings. Each opening does so, which mends the
// list if a client died between changing the settings and this.
func (s *Store) register(ctx context.Context, queue, revision string, bindings []string) error {
	words := []any{"evalsha", registerScript.hash, 1, s.registryKey(), queue, revision, strings.Join(bindings, " ")}
	return s.call(ctx, registerScript, words).Err()
}

// QueueNames lists the queues that have been used, in no order.
func (s *Store) QueueNames(ctx context.Context) ([]string, error) {
	names, err := onNode(ctx, s, s.registryKey(), leaveBehind, func(ctx context.Context) ([]string, error) {
		return s.rdb.HKeys(ctx, s.registryKey()).Result()
	})
	return names, classify(err)
}

// Bindings returns the topic patterns of each queue that has any.
func (s *Store) Bindings(ctx context.Context) (map[string][]string, error) {
	queues, err := onNode(ctx, s, s.registryKey(), leaveBehind, func(ctx context.Context) (map[string]string, error) {
		return s.rdb.HGetAll(ctx, s.registryKey()).Result()
	})
	bindings := map[string][]string{}
	for queue, listing := range queues {
		if _, patterns, _ := strings.Cut(listing, " "); patterns != "" {
			bindings[queue] = strings.Split(patterns, " ")
		}
	}
	return bindings, classify(err)
}
