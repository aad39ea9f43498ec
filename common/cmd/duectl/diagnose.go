package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/duestream/duestream/common/service/render"
)

// longWait is how long a message may wait before that is worth a word.
const longWait = render.Age(time.Minute)

// A symptom is a reason why a queue's messages do not move.
type symptom struct {
	name string
	// advice has QUEUE for the first queue that shows it.
	advice string
	shows  func(*queueStats) bool
}

// symptoms are in the order in which to attend to them.
var symptoms = []symptom{
	{"shards down", "the counts leave them out; duectl check names the node", func(q *queueStats) bool {
		return q.ShardsDown > 0
	}},
	{"no reaper", "nothing comes due or is taken back; start reaper run", func(q *queueStats) bool {
		return !q.ReaperAlive
	}},
	{"paused", "nothing starts until duectl resume --queue QUEUE", func(q *queueStats) bool {
		return q.Paused
	}},
	{"no consumer", "messages are waiting; start consumer run --queue QUEUE", func(q *queueStats) bool {
		return q.Consumers == 0 && !q.Paused && q.Ready+q.Running > 0
	}},
	{"full", "sends wait or fail; add consumers, or see duectl set --queue QUEUE --capacity", func(q *queueStats) bool {
		capacity := int64(q.Settings.Config.Capacity)
		return capacity > 0 && q.Scheduled+q.Ready+q.Running >= capacity
	}},
	{"failing", "most attempts fail; the errors are in duectl ls --queue QUEUE --state scheduled", func(q *queueStats) bool {
		return q.ReaperAlive && q.Rates.Failed > q.Rates.Handled
	}},
	{"behind", "the rate limit may be too low; see duectl set --queue QUEUE", func(q *queueStats) bool {
		return q.behind() && q.Settings.Config.Rate.Count > 0
	}},
	{"behind", "consumers are too few, slow or stuck; see duectl consumers --queue QUEUE", func(q *queueStats) bool {
		return q.behind() && q.Settings.Config.Rate.Count == 0
	}},
	{"overdue", "the reaper is behind; read its log", func(q *queueStats) bool {
		return q.ReaperAlive && q.Overdue > longWait
	}},
	{"dead letters", "see duectl ls --queue QUEUE --state dead", func(q *queueStats) bool {
		return q.Dead > 0
	}},
}

func (q *queueStats) behind() bool { return q.OldestReady > longWait && q.Consumers > 0 && !q.Paused }

func (q *queueStats) troubled() bool {
	return slices.ContainsFunc(symptoms, func(s symptom) bool { return s.shows(q) })
}

// diagnose gives a line for each symptom, so that it is short however many queues there are.
func (t statsTable) diagnose() []string {
	const mostNamed = 5
	var lines []string
	for _, symptom := range symptoms {
		var names []string
		for i := range t {
			if symptom.shows(&t[i]) {
				names = append(names, t[i].Queue)
			}
		}
		if len(names) == 0 {
			continue
		}
		list := strings.Join(names[:min(len(names), mostNamed)], ", ")
		if len(names) > mostNamed {
			list += fmt.Sprintf(" and %d more", len(names)-mostNamed)
		}
		lines = append(lines, render.Text(fmt.Sprintf("%s (%s): %s", symptom.name, list, strings.ReplaceAll(symptom.advice, "QUEUE", names[0]))))
	}
	return lines
}
