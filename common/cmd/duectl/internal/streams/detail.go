package streams

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/cli/render"
)

// pageSize is the most entries that one command asks for.
const pageSize = 100

// Stream is a key that held a stream when it was opened.
type Stream struct {
	rdb redis.UniversalClient
	key string
}

// Open finds a stream by its name, or else by its name as a table shows it: no argument can hold a NUL.
func Open(ctx context.Context, rdb redis.UniversalClient, typed string) (Stream, error) {
	for _, key := range slices.Compact([]string{typed, unescape(typed)}) {
		switch kind, err := rdb.Type(ctx, key).Result(); {
		case err != nil:
			return Stream{}, err
		case kind == "stream":
			return Stream{rdb, key}, nil
		case kind != "none":
			return Stream{}, cliapp.WrongStatef("the key %q holds a %s, not a stream", key, kind)
		}
	}
	return Stream{}, fmt.Errorf("stream %q: %w", typed, mq.ErrNotFound)
}

// unescape undoes [render.Text].
func unescape(shown string) string {
	var key strings.Builder
	for shown != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(shown, 0)
		switch {
		case shown[0] != '\\' || err != nil:
			key.WriteByte(shown[0])
			rest = shown[1:]
		case multibyte:
			key.WriteRune(r)
		default:
			key.WriteByte(byte(r)) //nolint:gosec // It is not multibyte.
		}
		shown = rest
	}
	return key.String()
}

// Detail is a stream with its groups' consumers and pending entries.
type Detail struct{ Summary }

// Consumer is one of a group's.
type Consumer struct {
	name
	Pending int64      `json:"pending"`
	Idle    render.Age `json:"idle_seconds"`
}

// PendingEntry is one that a consumer has read and not acknowledged.
type PendingEntry struct {
	ID string `json:"id"`
	holder
	Idle       render.Age `json:"idle_seconds"`
	Deliveries int64      `json:"deliveries"`
}

type holder struct {
	Text   *string `json:"consumer,omitempty"`
	Base64 []byte  `json:"consumer_base64,omitempty"`
}

// Describe reads one group or, if that is empty, all. It gives the first pending entries of each, up to
// a limit unless that is 0.
func (s Stream) Describe(ctx context.Context, group string, limit int) (Detail, error) {
	pipe := s.rdb.Pipeline()
	q := requestInfo(ctx, pipe, s.key)
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	summary, err := q.summary()
	if err != nil {
		return Detail{}, err
	}
	if group != "" {
		summary.Groups = slices.DeleteFunc(summary.Groups, func(g Group) bool { return g.raw() != group && render.Text(g.raw()) != group })
		if len(summary.Groups) == 0 {
			return Detail{}, fmt.Errorf("group %q of stream %q: %w", group, s.key, mq.ErrNotFound)
		}
	}
	for i := range summary.Groups {
		g := &summary.Groups[i]
		g.Consumers, err = s.consumers(ctx, g.raw())
		if err == nil {
			g.PendingEntries, err = s.pending(ctx, g.raw(), limit)
		}
		if err != nil && !gone(err) {
			return Detail{}, err
		}
	}
	return Detail{summary}, nil
}

func (s Stream) consumers(ctx context.Context, group string) ([]Consumer, error) {
	found, err := s.rdb.XInfoConsumers(ctx, s.key, group).Result()
	consumers := make([]Consumer, len(found))
	for i, c := range found {
		consumers[i] = Consumer{newName(c.Name), c.Pending, render.Age(c.Idle)}
	}
	return consumers, err
}

func (s Stream) pending(ctx context.Context, group string, limit int) ([]PendingEntry, error) {
	entries := []PendingEntry{}
	for start := "-"; ; start = "(" + entries[len(entries)-1].ID {
		count := pageSize
		if limit > 0 {
			count = min(count, limit-len(entries))
		}
		page, err := s.rdb.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: s.key, Group: group, Start: start, End: "+", Count: int64(count)}).Result()
		for _, p := range page {
			entries = append(entries, PendingEntry{p.ID, holder(newName(p.Consumer)), render.Age(p.Idle), p.RetryCount})
		}
		if err != nil || len(page) < count || len(entries) == limit {
			return entries, err
		}
	}
}
