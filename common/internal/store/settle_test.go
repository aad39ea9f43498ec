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
// consumer that claims any mix of its own, others', unread and deleted entries ends only its own,
// whether it deletes them one by one or trims them from the head.
func TestABatchOfAcksEndsOnlyWhatItsConsumerHolds(t *testing.T) {
	rdb := redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)})
	rapid.Check(t, func(t *rapid.T) {
		ctx := t.Context()
		rdb.FlushAll(ctx)
		shard := must(New(rdb, "due", 0, slog.Default()).Open(ctx, "q", Create)).Shards[0]
		runs := rapid.SliceOfN(rapid.SampledFrom([]string{"own", "own", "own", "running", "other", "deleted", "stranded"}), 1, 5).Draw(t, "runs")
		runs = append(runs, slices.Repeat([]string{"unread"}, rapid.IntRange(0, 1).Draw(t, "unread"))...)

		var results []*Result
		var survivors []string
		held := 0
		for _, fate := range runs {
			entries := make([]Entry, rapid.SampledFrom([]int{1, 3, 8, 20}).Draw(t, "length"))
			for i := range entries {
				entries[i].EntryID = rdb.XAdd(ctx, &redis.XAddArgs{Stream: shard.stream, Values: []string{"body", fate}}).Val()
			}
			if fate != "unread" {
				entries = must(shard.Read(ctx, map[bool]string{false: "me", true: "other"}[fate == "other"], len(entries), 0))
			}
			slow := rapid.IntRange(0, 2*len(entries)).Draw(t, "the one that still runs")
			for i := range entries {
				id, fate := entries[i].EntryID, fate
				if fate == "own" && i == slow {
					fate = "running"
				}
				if fate != "running" && fate != "stranded" {
					results = append(results, &Result{Entry: &entries[i], Verdict: Handled})
				}
				switch fate {
				case "deleted":
					rdb.XAck(ctx, shard.stream, group, id)
					rdb.XDel(ctx, shard.stream, id)
				case "stranded":
					rdb.XAck(ctx, shard.stream, group, id)
				case "running", "other":
					held++
				}
				if fate != "own" && fate != "deleted" {
					survivors = append(survivors, id)
				}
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
		if pending := rdb.XPending(ctx, shard.stream, group).Val().Count; !slices.Equal(left, survivors) || pending != int64(held) {
			t.Fatalf("%v are left and %d pending, want %v and %d", left, pending, survivors, held)
		}
	})
}
