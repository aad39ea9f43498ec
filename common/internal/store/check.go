package store

import (
	"context"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/store/conn"
)

var checkScript = newScript("check")

// Damage counts what is wrong with stored data.
type Damage struct {
	Trimmed    int64 // entries that another client deleted
	StreamLost bool  // the stream was deleted, with an unknown number
	Orphaned   int64 // references to what is gone
	Stranded   int64 // messages and schedules that would never run
	Damaged    int64 // records that cannot be read
}

// Check adds what is wrong with the shard to damage, and mends it if asked.
func (s *Shard) Check(ctx context.Context, repair bool, damage *Damage) error {
	mode := ""
	if repair {
		mode = "repair"
	}
	for part, cursor := 1, ""; part != 0; {
		step, err := parseJSON[checkStep](s.run(ctx, checkScript, s.revision, mode, part, cursor).Text())
		if err != nil {
			return err
		}
		damage.Trimmed += max(step.Trimmed, 0)
		damage.StreamLost = damage.StreamLost || step.Trimmed < 0
		damage.Orphaned += step.Orphaned
		damage.Stranded += step.Stranded
		damage.Damaged += step.Damaged
		part, cursor = step.Part, step.Cursor
	}
	return nil
}

// A checkStep is what one call found, and where the next goes on. Part is 0 after the last.
type checkStep struct {
	Damage
	Part   int
	Cursor string
}

// Stream is a key that is named like a shard's stream.
type Stream struct {
	Key, Queue string
	Shard      int
	Length     int64
}

var streamForm = regexp.MustCompile(`^[^{]*:\{([^:]+):(\d{1,9})\}:stream$`)

// Streams finds the namespace's streams by SCAN, whether or not their queues are listed.
func (s *Store) Streams(ctx context.Context) ([]Stream, error) {
	return conn.FromEachMaster(ctx, s.Conn, func(rdb redis.UniversalClient, _ string) ([]Stream, error) {
		var streams []Stream
		seen := map[string]bool{}
		keys := rdb.ScanType(ctx, 0, s.namespace+":{*}:stream", MaxBatch, "stream").Iterator()
		for key := range keys.Vals(ctx) {
			parts := streamForm.FindStringSubmatch(key)
			if parts == nil || seen[parts[0]] {
				continue
			}
			length, err := rdb.XLen(ctx, parts[0]).Result()
			if err != nil && !conn.Redirected(err) { // It may be moving to another node.
				return streams, conn.Classify(err)
			}
			shard, _ := strconv.Atoi(parts[2])
			seen[parts[0]], streams = true, append(streams, Stream{Key: parts[0], Queue: parts[1], Shard: shard, Length: length})
		}
		return streams, conn.Classify(keys.Err())
	})
}
