package store

import (
	"flag"
	"log/slog"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/duestream/duestream/common/internal/redistest"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// An ack checks its owner in two ways, by the size of its batch and what others hold. Either way, a
// consumer that claims any mix of its own, others', unread and deleted entries ends only its own.
func TestABatchOfAcksEndsOnlyWhatItsConsumerHolds(t *testing.T) {
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	rapid.Check(t, func(t *rapid.T) {
		ctx := t.Context()
		rdb.FlushAll(ctx)
		shard := must(New(rdb, "due", 0, slog.Default()).Open(ctx, "q", Create)).Shards[0]
		var fates []string
		for _, fate := range rapid.SliceOfN(rapid.SampledFrom([]string{"own", "own", "running", "other", "deleted"}), 1, 5).Draw(t, "runs") {
			fates = append(fates, slices.Repeat([]string{fate}, rapid.IntRange(1, 12).Draw(t, "length"))...)
		}
		fates = append(fates, slices.Repeat([]string{"unread"}, rapid.IntRange(0, 1).Draw(t, "unread"))...)

		var results []*Result
		var survivors []string
		for _, fate := range fates {
			id := rdb.XAdd(ctx, &redis.XAddArgs{Stream: shard.stream, Values: []string{"body", fate}}).Val()
			if fate != "unread" {
				must(shard.Read(ctx, map[bool]string{false: "me", true: "other"}[fate == "other"], 1, 0))
			}
			if fate != "running" {
				results = append(results, &Result{Entry: &Entry{EntryID: id, Message: Message{Body: []byte(fate)}}, Verdict: Handled})
			}
			if fate == "deleted" {
				rdb.XAck(ctx, shard.stream, group, id)
				rdb.XDel(ctx, shard.stream, id)
			} else if fate != "own" {
				survivors = append(survivors, id)
			}
		}
		if err := shard.Settle(ctx, "me", results); err != nil {
			t.Fatal(err)
		}
		for _, result := range results {
			if result.Lost == (string(result.Entry.Body) == "own") {
				t.Fatalf("an entry that is %s has Lost %t", result.Entry.Body, result.Lost)
			}
		}
		var left []string
		for _, entry := range rdb.XRange(ctx, shard.stream, "-", "+").Val() {
			left = append(left, entry.ID)
		}
		held := len(slices.DeleteFunc(fates, func(fate string) bool { return fate != "running" && fate != "other" }))
		if pending := rdb.XPending(ctx, shard.stream, group).Val().Count; !slices.Equal(left, survivors) || pending != int64(held) {
			t.Fatalf("%v are left and %d pending, want %v and %d", left, pending, survivors, held)
		}
	})
}
