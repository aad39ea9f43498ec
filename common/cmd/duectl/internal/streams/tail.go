package streams

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/service/cli/render"
)

// Entry has its fields in their order and with any repeats, which go-redis's map would lose.
type Entry struct {
	ID     string  `json:"id"`
	Fields []Field `json:"fields"`
}

// Field is one name and value of an entry.
type Field struct {
	name
	value
}

type value struct {
	Text   *string `json:"value,omitempty"`
	Base64 []byte  `json:"value_base64,omitempty"`
}

// Tail shows the last entries, oldest first, and returns the id after which any new ones will be.
func (s Stream) Tail(ctx context.Context, count int, show func(Entry) error) (last string, err error) {
	var entries []Entry
	for end, wanted := "+", max(count, 1); len(entries) < wanted; end = "(" + entries[len(entries)-1].ID {
		reply, err := s.rdb.Do(ctx, "xrevrange", s.key, end, "-", "count", min(wanted-len(entries), pageSize)).Result()
		if err != nil {
			return "", err
		}
		page := parseEntries(reply)
		entries = append(entries, page...)
		if len(page) == 0 {
			break
		}
	}
	if len(entries) == 0 {
		return "0-0", nil
	}
	for _, entry := range slices.Backward(entries[:min(len(entries), count)]) {
		if err := show(entry); err != nil {
			return "", err
		}
	}
	return entries[0].ID, nil
}

// Nothing interrupts a blocked read, so this is also how long Ctrl-C can take.
const blockFor = 300 * time.Millisecond

// Follow shows the entries after an id as they are added, until ctx ends. It waits out an outage.
func (s Stream) Follow(ctx context.Context, last string, log *slog.Logger, show func(Entry) error) error {
	for away := false; ctx.Err() == nil; {
		entries, err := s.readAfter(ctx, last)
		switch {
		case ctx.Err() != nil:
		case err != nil && !transient(err):
			return err
		case err != nil && !away:
			log.Warn("cannot reach Redis; still trying", "error", err)
		case err == nil && away:
			log.Info("Redis is back")
		}
		away = err != nil
		if away {
			time.Sleep(blockFor)
		}
		for _, entry := range entries {
			if err := show(entry); err != nil {
				return err
			}
			last = entry.ID
		}
	}
	return nil
}

// transient reports whether an error is from an outage, a restart or a failover.
func transient(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	return !answered || slices.ContainsFunc([]string{"LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "TRYAGAIN", "UNBLOCKED", "MOVED", "ASK"},
		func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

func (s Stream) readAfter(ctx context.Context, id string) ([]Entry, error) {
	read := redis.NewCmd(ctx, "xread", "count", pageSize, "block", blockFor.Milliseconds(), "streams", s.key, id)
	read.SetFirstKeyPos(6)
	if err := s.rdb.Process(ctx, read); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	// RESP3 has a map by stream, and RESP2 a list of pairs.
	if byStream, ok := read.Val().(map[any]any); ok {
		return parseEntries(byStream[s.key]), nil
	}
	return parseEntries(item(item(read.Val(), 0), 1)), nil
}

// parseEntries reads a list of [id, [name, value, ...]].
func parseEntries(reply any) []Entry {
	list, _ := reply.([]any)
	entries := make([]Entry, len(list))
	for i, entry := range list {
		entries[i].ID, _ = item(entry, 0).(string)
		fields, _ := item(entry, 1).([]any)
		for pair := range slices.Chunk(fields, 2) {
			label, _ := item(pair, 0).(string)
			content, _ := item(pair, 1).(string)
			entries[i].Fields = append(entries[i].Fields, Field{newName(label), value(render.NewBody([]byte(content)))})
		}
	}
	return entries
}

func item(reply any, index int) any {
	if list, _ := reply.([]any); index < len(list) {
		return list[index]
	}
	return nil
}
