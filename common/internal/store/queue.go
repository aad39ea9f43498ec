package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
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

// MaxShards is the most that a queue can have.
const MaxShards = 256

// DefaultMaxBody is in bytes.
const DefaultMaxBody = 1 << 20

// Defaults are the settings of a queue that nobody has configured.
var Defaults = Settings{
	Shards: 1, Lease: 10_000, MaxBody: DefaultMaxBody,
	Retry: Retry{MaxAttempts: 20, BackoffMin: 1000, BackoffMax: 3_600_000},
}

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
type Access int

// Existing fails with ErrNoQueue, unless another client has written to the queue's stream.
const (
	Create Access = iota
	Existing
)

// Queue returns the queue as it was last opened, and opens it the first time.
func (s *Store) Queue(ctx context.Context, name string, access Access) (*Queue, error) {
	if queue, ok := s.known(name); ok {
		return queue, nil
	}
	// Senders that start together would each open it on a connection of their own. If the first fails,
	// the rest try side by side, and not one after another.
	opened := make(chan struct{})
	if first, waiting := s.opening.LoadOrStore(name, opened); waiting {
		select {
		case <-first.(chan struct{}): //nolint:forcetypeassert // It holds nothing else.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	} else {
		defer close(opened)
		defer s.opening.Delete(name)
	}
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
	first, created, err := s.openFirstShard(ctx, name, access)
	fromCopy := errors.Is(err, ErrUnavailable) && s.cluster != nil
	if fromCopy {
		first, err = s.newestCopy(ctx, name, err)
	}
	if err != nil {
		return nil, err
	}
	queue := &Queue{Name: name}
	if err := json.Unmarshal([]byte(first.settings), &queue.Settings); err != nil || queue.Settings.Shards < 1 {
		return nil, fmt.Errorf("the stored settings are damaged: %q", first.settings)
	}
	// A queue that was there already is listed already, and works while the list's node is down.
	if err := s.register(ctx, name, first.revision, queue.Settings.Bindings); err != nil && (created || !errors.Is(err, ErrUnavailable)) {
		return nil, err
	}
	for i := range queue.Settings.Shards {
		queue.Shards = append(queue.Shards, s.newShard(name, i, first.revision))
	}
	for _, shard := range queue.Shards[1:] {
		// A shard that is down gets its copy when a call finds it stale.
		copied, err := shard.settings(ctx, "copy", first)
		if err != nil && !errors.Is(err, ErrUnavailable) {
			return nil, err
		}
		if copied.newerThan(first) && !fromCopy {
			return s.catchUp(ctx, queue.Shards[0], copied, access)
		}
	}
	// Senders coalesce by sharing a Shard, so an unchanged queue is kept.
	if known, ok := s.known(name); ok && known.Shards[0].revision == first.revision {
		return known, nil
	}
	s.queues.Store(name, queue)
	return queue, nil
}

// catchUp handles a copy that is newer than shard 0 was. Either that has moved on since, and refuses
// this, or a failover has lost its last settings, and it gets them back.
func (s *Store) catchUp(ctx context.Context, first *Shard, newer versioned, access Access) (*Queue, error) {
	newer.revision = first.revision
	if _, err := first.settings(ctx, "update", newer); err != nil && !errors.Is(err, ErrStale) {
		return nil, err
	}
	// A revision comes from the clock, which may be behind that of the copy's node.
	if err := retry.Sleep(ctx, time.Millisecond); err != nil {
		return nil, err
	}
	return s.Open(ctx, first.Queue, access)
}

func (s *Store) openFirstShard(ctx context.Context, name string, access Access) (first versioned, created bool, err error) {
	shard, seed := s.newShard(name, 0, anyRevision), versioned{}
	for {
		first, err = shard.settings(ctx, "open", seed)
		switch {
		case errors.Is(err, errLocked):
			err = retry.Sleep(ctx, 20*time.Millisecond)
		case errors.Is(err, ErrNoQueue) || errors.Is(err, errUnopened):
			seed, err = s.seed(ctx, name, access == Create || errors.Is(err, errUnopened))
		default:
			return first, seed.settings != "", err
		}
		if err != nil {
			return first, false, err
		}
	}
}

// newestCopy reads the settings from the other shards, or else gives the outage of shard 0.
func (s *Store) newestCopy(ctx context.Context, name string, outage error) (versioned, error) {
	var newest versioned
	for index := 1; index < MaxShards; index++ {
		found, err := s.newShard(name, index, anyRevision).settings(ctx, "peek", versioned{})
		switch {
		case errors.Is(err, ErrNodeDown):
			continue
		case errors.Is(err, errLocked):
			return newest, outage // Only shard 0 knows what came of the change.
		case found.newerThan(newest):
			newest = found
		}
		// The first that is absent is past the end. Any other fault may be that of the whole cluster.
		if found.settings == "" && (err == nil || newest.settings != "" || index > 8) {
			break
		}
	}
	if newest.settings == "" {
		return newest, outage
	}
	return newest, nil
}

// seed finds the settings to make shard 0 with. If only its node came back empty, the defaults would
// strand the messages of the other shards.
func (s *Store) seed(ctx context.Context, name string, create bool) (versioned, error) {
	survivor, err := s.newShard(name, 1, anyRevision).settings(ctx, "peek", versioned{})
	switch {
	case survivor.settings != "":
		return survivor, nil
	case err != nil:
		return survivor, err
	case !create:
		return survivor, ErrNoQueue
	}
	return versioned{settings: string(must(json.Marshal(Defaults)))}, nil
}

// versioned is settings as JSON, with their revision.
type versioned struct{ revision, settings string }

func (v versioned) newerThan(other versioned) bool {
	return parseScore(v.revision) > parseScore(other.revision)
}

var (
	errLocked   = errors.New("the queue's shards are being changed")
	errUnopened = errors.New("the queue has only a stream")
)

var settingsRefusals = map[string]error{
	"absent": ErrNoQueue, "unopened": errUnopened, "locked": errLocked, "changed": ErrStale, "occupied": ErrOccupied,
}

func (s *Shard) settings(ctx context.Context, action string, given versioned) (versioned, error) {
	reply, err := s.run(ctx, settingsScript, anyRevision, action, given.revision, given.settings).StringSlice()
	if err != nil {
		return versioned{}, err
	}
	return versioned{revision: reply[1], settings: reply[2]}, settingsRefusals[reply[0]]
}
