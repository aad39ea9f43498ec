package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"time"

	"github.com/duestream/duestream/common/internal/retry"
)

var settingsScript = newScript("settings")

// Settings are a queue's settings as stored. Times are in milliseconds, and what is off is absent.
type Settings struct {
	Shards        int   `json:"shards"`
	Capacity      int   `json:"capacity,omitempty"`
	Lease         int64 `json:"lease"`
	MaxBody       int   `json:"max_body"`
	DeadRetention int64 `json:"dead_retention,omitempty"`
	Retry

	TTL             int64    `json:"ttl,omitempty"`
	DeadLetterTo    string   `json:"dead_letter_to,omitempty"`
	DeadLetterTopic string   `json:"dead_letter_topic,omitempty"`
	Bindings        []string `json:"bindings,omitempty"`
	RateCount       int      `json:"rate_count,omitempty"`
	RatePer         int64    `json:"rate_per,omitempty"`
	Paused          bool     `json:"paused,omitempty"`
}

// Defaults are the settings of a queue that nobody has configured.
var Defaults = Settings{Shards: 1, Lease: 10_000, MaxBody: 1 << 20, Retry: Retry{MaxAttempts: 20, BackoffMin: 1000, BackoffMax: 3_600_000}}

// Queue is a queue at one revision of its settings. It never changes: once the settings do, calls
// on its shards fail with ErrStale.
type Queue struct {
	Name     string
	Settings Settings
	Shards   []*Shard
}

// ShardOfKey is the shard that holds every message with the key.
func (q *Queue) ShardOfKey(key string) *Shard {
	return q.Shards[int64(crc32.ChecksumIEEE([]byte(key)))%int64(len(q.Shards))]
}

// Access says what opening a queue that has never been used does.
type Access string

// The values are actions of settings.lua.
const (
	Create   Access = "open"
	Existing Access = "find" // fails with ErrNoQueue
)

// Queue returns the queue as it was last opened, and opens it the first time.
func (s *Store) Queue(ctx context.Context, name string, access Access) (*Queue, error) {
	if queue, ok := s.known(name); ok {
		return queue, nil
	}
	return s.Open(ctx, name, access)
}

func (s *Store) known(name string) (*Queue, bool) {
	value, _ := s.queues.Load(name)
	queue, ok := value.(*Queue)
	return queue, ok
}

// WithQueue calls use with the queue, and again with a fresh one for as long as it is stale.
func (s *Store) WithQueue(ctx context.Context, name string, access Access, use func(*Queue) error) error {
	queue, err := s.Queue(ctx, name, access)
	for tries := 0; err == nil; tries++ {
		if err = use(queue); !errors.Is(err, ErrStale) || tries == maxStaleTries {
			break
		}
		queue, err = s.Open(ctx, name, access)
	}
	return err
}

// maxStaleTries ends the loop on a shard that opening cannot mend.
const maxStaleTries = 50

// Open reads a queue's settings from Redis, and makes whichever of its keys and copies are missing.
func (s *Store) Open(ctx context.Context, name string, access Access) (*Queue, error) {
	first, err := s.openFirstShard(ctx, name, access)
	if err != nil {
		return nil, err
	}
	queue := &Queue{Name: name}
	if err := json.Unmarshal([]byte(first.settings), &queue.Settings); err != nil || queue.Settings.Shards < 1 {
		return nil, fmt.Errorf("the stored settings are damaged: %q", first.settings)
	}
	if err := s.register(ctx, name, first.revision, queue.Settings.Bindings); err != nil {
		return nil, err
	}
	for i := range queue.Settings.Shards {
		queue.Shards = append(queue.Shards, s.newShard(name, i, first.revision))
	}
	for _, shard := range queue.Shards[1:] {
		// A shard that is down gets its copy when a call finds it stale.
		if _, err := shard.settings(ctx, "copy", first); err != nil && !errors.Is(err, ErrUnavailable) {
			return nil, err
		}
	}
	// Senders coalesce by sharing a Shard, so an unchanged queue is kept.
	if known, ok := s.known(name); ok && known.Shards[0].revision == first.revision {
		return known, nil
	}
	s.queues.Store(name, queue)
	return queue, nil
}

func (s *Store) openFirstShard(ctx context.Context, name string, access Access) (versioned, error) {
	shard := s.newShard(name, 0, anyRevision)
	defaults := versioned{settings: string(must(json.Marshal(Defaults)))}
	for {
		first, err := shard.settings(ctx, string(access), defaults)
		if !errors.Is(err, errLocked) {
			return first, err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return first, err
		}
	}
}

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
		_, err := queue.Shards[0].settings(ctx, "update", edited)
		return err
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

// versioned is settings as JSON, with their revision.
type versioned struct{ revision, settings string }

var errLocked = errors.New("the queue's shards are being changed")

var settingsRefusals = map[string]error{"absent": ErrNoQueue, "locked": errLocked, "changed": ErrStale, "occupied": ErrOccupied}

func (s *Shard) settings(ctx context.Context, action string, given versioned) (versioned, error) {
	reply, err := s.run(ctx, settingsScript, anyRevision, action, given.revision, given.settings).StringSlice()
	if err != nil {
		return versioned{}, err
	}
	return versioned{revision: reply[1], settings: reply[2]}, settingsRefusals[reply[0]]
}
