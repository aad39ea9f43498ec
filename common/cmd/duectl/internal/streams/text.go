package streams

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/duestream/duestream/common/service/cli/render"
)

func number(n int64) string { return strconv.FormatInt(n, 10) }

func (g *Group) lagText() string {
	if g.Lag == nil {
		return "unknown"
	}
	return number(*g.Lag)
}

// Text has a row for each group, or for a stream that has none.
func (l List) Text() string {
	if len(l) == 0 {
		return "There are no such streams."
	}
	var rows [][]string
	for _, s := range l {
		if len(s.Groups) == 0 {
			rows = append(rows, []string{s.raw(), number(s.Length), s.LastID})
		}
		for _, g := range s.Groups {
			rows = append(rows, []string{s.raw(), number(s.Length), s.LastID, g.raw(), g.lagText(), number(g.Pending), number(g.ConsumerCount)})
		}
	}
	return render.Table([]string{"stream", "length", "last id", "group", "lag", "pending", "consumers"}, rows)
}

// Text has a table each of the groups, their consumers and their pending entries.
func (d Detail) Text() string {
	var groups, consumers, pending [][]string
	var unshown int64
	for _, g := range d.Groups {
		groups = append(groups, []string{g.raw(), g.lagText(), number(g.Pending), number(g.ConsumerCount), g.LastDeliveredID})
		for _, c := range g.Consumers {
			consumers = append(consumers, []string{g.raw(), c.raw(), number(c.Pending), c.Idle.String()})
		}
		for _, p := range g.PendingEntries {
			pending = append(pending, []string{g.raw(), p.ID, name(p.holder).raw(), p.Idle.String(), number(p.Deliveries)})
		}
		unshown += max(g.Pending-int64(len(g.PendingEntries)), 0)
	}
	parts := []string{render.Fields("stream", d.raw(), "length", number(d.Length), "first id", d.FirstID, "last id", d.LastID)}
	add := func(rows [][]string, header ...string) {
		if len(rows) > 0 {
			parts = append(parts, render.Table(header, rows))
		}
	}
	add(groups, "group", "lag", "pending", "consumers", "last delivered")
	add(consumers, "group", "consumer", "pending", "idle")
	add(pending, "group", "pending entry", "consumer", "idle", "deliveries")
	if len(groups) == 0 {
		parts = append(parts, "It has no groups.")
	} else if unshown > 0 {
		parts = append(parts, fmt.Sprintf("That leaves out %d of the pending entries: --limit 0 shows all.", unshown))
	}
	return strings.Join(parts, "\n\n")
}

// Text is one line.
func (e Entry) Text() string {
	words := []string{e.ID}
	for _, field := range e.Fields {
		words = append(words, word(field.raw())+"="+word(render.Body(field.value).Raw()))
	}
	return strings.Join(words, " ")
}

// word quotes text unless it is plain where it ends.
func word(text string) string {
	if quoted := strconv.Quote(text); text == "" || strings.ContainsAny(text, " =") || quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}
