package web

import (
	"slices"
	"time"

	"github.com/duestream/duestream/common/mq"
)

// windows are how far back the charts can look. Each has pointsPerWindow at most, so a queue's
// history stays under 30 KB.
var windows = [...]time.Duration{5 * time.Minute, time.Hour, 24 * time.Hour}

const pointsPerWindow = 150

type measure int

const (
	// Per second:
	sentRate measure = iota
	handledRate
	failedRate
	// Counts:
	scheduledCount
	readyCount
	deadCount
	// In seconds:
	oldestReady
	overdue

	measures
)

type reading [measures]float32

// include adds another queue. Lateness is that of the worst.
func (r *reading) include(other reading) {
	for m := range measures {
		if m < oldestReady {
			r[m] += other[m]
		} else {
			r[m] = max(r[m], other[m])
		}
	}
}

// A point has the mean rates and the highest levels of some samples, so no spike of a level is lost.
type point struct {
	at       int64 // the last of them, in Unix milliseconds
	samples  int32
	afterGap bool
	reading
}

func (p *point) absorb(at int64, r reading) {
	p.at = at
	p.samples++
	for m := range measures {
		if m <= failedRate {
			p.reading[m] += (r[m] - p.reading[m]) / float32(p.samples)
		} else {
			p.reading[m] = max(p.reading[m], r[m])
		}
	}
}

type history struct {
	windows     [len(windows)][]point
	interrupted bool
	previous    *mq.QueueStats
}

func (h *history) interrupt() { h.interrupted, h.previous = true, nil }

// observe adds a queue's sample, and returns what it made of it.
func (h *history) observe(at time.Time, q *mq.QueueStats) reading {
	rates := q.Rates
	// Totals are not comparable when other shards answer, or after the queue was made anew.
	if p := h.previous; p != nil && p.ShardsDown == q.ShardsDown && q.At.After(p.At) {
		rate := func(before, now int64) float64 { return float64(max(now-before, 0)) / q.At.Sub(p.At).Seconds() }
		rates = mq.Rates{
			Sent: rate(p.Totals.Sent, q.Totals.Sent), Handled: rate(p.Totals.Handled, q.Totals.Handled), Failed: rate(p.Totals.Failed, q.Totals.Failed),
		}
	}
	h.previous = q
	r := reading{
		sentRate: float32(rates.Sent), handledRate: float32(rates.Handled), failedRate: float32(rates.Failed),
		scheduledCount: float32(q.Scheduled), readyCount: float32(q.Ready), deadCount: float32(q.Dead),
		oldestReady: float32(q.OldestReady.Seconds()), overdue: float32(q.Overdue.Seconds()),
	}
	h.add(at, r)
	return r
}

func (h *history) add(at time.Time, r reading) {
	now := at.UnixMilli()
	for w, points := range h.windows {
		step := windows[w].Milliseconds() / pointsPerWindow
		if last := len(points) - 1; last < 0 || points[last].at/step != now/step {
			if len(points) == pointsPerWindow {
				points = slices.Delete(points, 0, 1)
			}
			points = append(points, point{afterGap: h.interrupted})
		}
		points[len(points)-1].absorb(now, r)
		h.windows[w] = points
	}
	h.interrupted = false
}
