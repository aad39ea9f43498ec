package web

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/duestream/duestream/common/cmd/duectl/internal/stuck"
	"github.com/duestream/duestream/common/mq"
)

const (
	causesSample = 500
	causesLife   = 10 * time.Second
)

// causes are the commonest errors among a queue's oldest dead letters.
type causes struct {
	Common []cause
	// Sampled is how many were read, if that was not all.
	Sampled int
}

type cause struct {
	Text  string
	Count int64
	// Filter is a part of the text that finds them.
	Filter string
}

// variableParts are what keeps errors of one cause from being equal: numbers of orders, ports and the like.
var variableParts = regexp.MustCompile(`\d{4,}`)

// addCauses says why the dead letters died. That is an extra, so it is left out if it cannot be read.
func (s *server) addCauses(ctx context.Context, problems []problem, most int) {
	for i, p := range problems {
		if p.symptom != stuck.DeadLetters {
			continue
		}
		found, _ := shared(ctx, &s.cache, "causes "+p.Queue, causesLife, func(ctx context.Context) (causes, error) {
			list, err := s.list(ctx, mq.Filter{Queue: p.Queue, State: mq.Dead}, causesSample, budget{bytes: heavyBytes, time: time.Second / 2})
			return newCauses(list), err
		})
		found.Common = found.Common[:min(len(found.Common), most)]
		problems[i].Causes = found
	}
}

func newCauses(list listing) causes {
	var found causes
	for _, message := range list.Messages {
		firstLine, _, _ := strings.Cut(cmp.Or(strings.TrimSpace(message.LastError), string(message.Reason)), "\n")
		parts := variableParts.Split(firstLine, -1)
		text := strings.Join(parts, "…")
		i := slices.IndexFunc(found.Common, func(c cause) bool { return c.Text == text })
		if i < 0 {
			i = len(found.Common)
			longest := slices.MaxFunc(parts, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
			found.Common = append(found.Common, cause{Text: text, Filter: prefix(longest, 200)})
		}
		found.Common[i].Count++
	}
	slices.SortStableFunc(found.Common, func(a, b cause) int { return cmp.Compare(b.Count, a.Count) })
	if list.Next != "" {
		found.Sampled = len(list.Messages)
	}
	return found
}
