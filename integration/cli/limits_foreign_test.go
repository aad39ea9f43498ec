package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/harness/site"
)

func foreignFields(count int, value string) (fields []any) {
	for i := range count {
		fields = append(fields, fmt.Sprint("f", i), value)
	}
	return fields
}

// foreignEntries are what another client may write, by the reason for which a consumer refuses them.
func foreignEntries() map[mq.Reason][][]any {
	return map[mq.Reason][][]any{
		mq.Oversized: {
			{"body", strings.Repeat("x", 17*limitMiB)},
			append(foreignFields(10_000, "v"), "body", "x"),
			foreignFields(10_000, strings.Repeat("v", 200)),
			append(foreignFields(65, "v"), "body", "x"),
			{"body", "x", "h", strings.Repeat("v", 16<<10)},
			{"body", "x", "kind", strings.Repeat("k", 513)},
		},
		mq.Malformed: {
			slices.Repeat([]any{"same", "v"}, 10_000),
			{"body", "x", "\xff", "\xfe"},
			{"body", "x", "kind", "a\x00b"},
			{"_due", strings.Repeat("[", 100_000), "body", "x"},
			{"_due", `{"id":"0-1-1-a","due":1}`},
		},
	}
}

func TestBadForeignEntriesDieOnEveryPathAndStallNothing(t *testing.T) {
	t.Parallel()
	entries := foreignEntries()
	oversized, malformed := len(entries[mq.Oversized]), len(entries[mq.Malformed])
	const stream = "due:{q:0}:stream"
	for _, path := range []struct {
		name     string
		settings func(*mq.QueueConfig)
		// meet starts what meets the entries, and returns once the good one behind them is dealt with.
		meet func(*capped)
		dead map[mq.Reason]int
	}{
		{"read", func(*mq.QueueConfig) {}, func(c *capped) {
			consumer := c.StartCommand(c.limited("consumer", "run", "--queue", "q", "--print"))
			consumer.Await(&consumer.Stdout, `^\{[^\n]*"body":"good"`)
		}, map[mq.Reason]int{mq.Oversized: oversized, mq.Malformed: malformed}},

		{"reclaimed, then read", func(q *mq.QueueConfig) { q.Lease = 2 * time.Second }, func(c *capped) {
			c.node.Do("XREADGROUP", "GROUP", "due", "gone", "STREAMS", stream, ">")
			c.StartCommand(c.limited("reaper", "run"))
			consumer := c.StartCommand(c.limited("consumer", "run", "--queue", "q", "--print"))
			consumer.Await(&consumer.Stdout, `^\{[^\n]*"body":"good"`)
		}, map[mq.Reason]int{mq.Oversized: oversized, mq.Malformed: malformed}},

		{"expired", func(q *mq.QueueConfig) { q.TTL = time.Millisecond }, func(c *capped) {
			c.StartCommand(c.limited("reaper", "run"))
		}, map[mq.Reason]int{mq.Expired: oversized + malformed + 1}},

		// A malformed entry travels as the JSON of its fields, but not one with a bad kind.
		{"expired and routed", func(q *mq.QueueConfig) { q.TTL, q.DeadLetterTo = time.Millisecond, "next" }, func(c *capped) {
			c.StartCommand(c.limited("reaper", "run"))
			consumer := c.StartCommand(c.limited("consumer", "run", "--queue", "next", "--print"))
			consumer.Await(&consumer.Stdout, `"body":"good"`)
		}, map[mq.Reason]int{mq.Unroutable: oversized + 1}},
	} {
		t.Run(path.name, func(t *testing.T) {
			c := newCapped(t)
			c.OK(c.client.ConfigureQueue(t.Context(), "q", path.settings))
			for _, fields := range append(slices.Concat(slices.Collect(maps.Values(entries))...), []any{"body", "good"}) {
				c.node.Do(append([]any{"XADD", stream, "*"}, fields...)...)
			}
			path.meet(c)
			c.WaitFor("the queue to empty", func() bool {
				stats, err := mq.NewInspector(c.client).Stats(t.Context(), "q")
				c.OK(err)
				return stats[0].Scheduled+stats[0].Ready+stats[0].Running+stats[0].Outbox == 0
			})
			dead := map[mq.Reason]int{}
			ls := c.limited("duectl", "ls", "--queue", "q", "--state", "dead", "--json")
			listing := c.Run(ls.Path, ls.Args[1:]...)
			for line := range strings.Lines(listing) {
				dead[site.Decode[struct{ Reason mq.Reason }](c.Site, line).Reason]++
			}
			site.Equal(c.Site, dead, path.dead)
		})
	}
}
