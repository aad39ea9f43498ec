// Package store is the only code that knows how a queue lies in Redis: every key name, every
// stored value and all Lua. docs/format.md describes the same from the outside.
package store

import (
	"crypto/sha1" //nolint:gosec // Matches redis.sha1hex, which names entries and protects nothing.
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"
)

// The bounds on one call, which keep Redis responsive and stay under the limit of Lua's unpack.
const (
	MaxBatch      = 1000
	MaxBatchBytes = 4 << 20
)

const group = "due"

// shardKeys are the keys of a shard, in the order in which the prelude names them.
var shardKeys = []string{
	"stream", "meta", "timers", "sweep",
	"messages", "expiry", "index", "checkpoints",
	"dead", "outbox", "schedules", "ticks",
}

// How many of them a plain send needs, and how many the light scripts do.
const (
	appendKeys = 4
	lightKeys  = 8
)

// Store is one namespace of one Redis.
type Store struct {
	rdb          redis.UniversalClient
	cluster      *cluster // nil unless rdb is one
	namespace    string
	name         string // tells this reaper from others
	waitReplicas int
	callers      callerPool
	hints        hintHub
	scanned      scannedNames
	opening      sync.Map // name → a channel that closes when its first opening ends
	queues       sync.Map // name → *Queue, as last opened
}

// New returns the store of a namespace, without contacting Redis.
func New(rdb redis.UniversalClient, namespace string, waitReplicas int, log *slog.Logger) *Store {
	s := &Store{rdb: rdb, namespace: namespace, name: NewNonce(), waitReplicas: waitReplicas}
	if client, ok := rdb.(*redis.ClusterClient); ok {
		s.cluster = &cluster{ClusterClient: client}
	}
	s.hints.store, s.hints.log = s, log
	return s
}

// Shard is one part of a queue, as of one revision of the queue's settings.
type Shard struct {
	Queue string
	Index int

	store    *Store
	revision string
	stream   string
	keys     []any // boxed once, as every call passes them
	// foreignNonce ends the IDs of other clients' entries, so that they differ between queues.
	foreignNonce string

	appends lane[Plain, Sent]
	sends   lane[*Outgoing, Sent]
	cancels lane[Ref, Change]
}

func (s *Store) newShard(queue string, index int, revision string) *Shard {
	prefix := fmt.Sprintf("%s:{%s:%d}:", s.namespace, queue, index)
	shard := &Shard{Queue: queue, Index: index, store: s, revision: revision, stream: prefix + shardKeys[0]}
	for _, key := range shardKeys {
		shard.keys = append(shard.keys, prefix+key)
	}
	digest := sha1.Sum([]byte(shard.stream)) //nolint:gosec // See the import.
	shard.foreignNonce = hex.EncodeToString(digest[:4])
	shard.appends.call, shard.appends.detach = shard.appendBatch, detachPlain
	shard.sends.call, shard.sends.detach = shard.sendBatch, detached
	shard.cancels.call, shard.cancels.detach = shard.cancelBatch, slices.Clone
	return shard
}

func (s *Shard) messageID(entry, nonce string) string {
	return strconv.Itoa(s.Index) + "-" + entry + "-" + nonce
}
