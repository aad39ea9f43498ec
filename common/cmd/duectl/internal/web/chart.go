package web

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/duestream/duestream/common/service/input/units"
)

// A chart is drawn in a square of this side, which the style sheet stretches.
const chartSide = 1000

type chart struct {
	Title, Unit string
	Lines       []line
	// The labels of the axes, from the top and from the left.
	Levels, Times []string
	Slices        []slice
}

type line struct {
	Name, Color string
	measure     measure
	Path, Last  string
}

// A slice is an upright strip that says its values when it is pointed at.
type slice struct {
	X, Width int
	Text     string
}

// A choice is one of the links that set a parameter of the page.
type choice struct {
	Label, URL string
	Chosen     bool
}

// chooseSpan reads a parameter that names one of some spans, and makes the links to all of them.
func chooseSpan(here *url.URL, parameter string, spans []time.Duration, fallback int) (chosen int, choices []choice) {
	chosen = slices.IndexFunc(spans, func(span time.Duration) bool { return units.FormatDuration(span) == here.Query().Get(parameter) })
	if chosen < 0 {
		chosen = fallback
	}
	for i, span := range spans {
		label := units.FormatDuration(span)
		choices = append(choices, choice{label, amend(here, parameter, label), i == chosen})
	}
	return chosen, choices
}

type charts struct {
	Choices []choice
	Charts  []chart
}

func (s *server) charts(here *url.URL, queue string) charts {
	window, choices := chooseSpan(here, "past", windows[:], 0)
	plot := newPlot(s.sampler.points(queue, window), windows[window], time.Now())
	return charts{choices, []chart{
		plot.draw("Throughput", "per second", roundNumber, compact,
			line{Name: "sent", Color: "scheduled", measure: sentRate},
			line{Name: "handled", Color: "running", measure: handledRate},
			line{Name: "failed", Color: "dead", measure: failedRate}),
		plot.draw("Backlog", "messages", roundNumber, compact,
			line{Name: "scheduled", Color: "scheduled", measure: scheduledCount},
			line{Name: "ready", Color: "ready", measure: readyCount},
			line{Name: "dead", Color: "dead", measure: deadCount}),
		plot.draw("Lateness", "the next message's wait", roundSeconds, briefSeconds,
			line{Name: "for a consumer", Color: "ready", measure: oldestReady},
			line{Name: "for a reaper", Color: "scheduled", measure: overdue}),
	}}
}

type plot struct {
	points []point
	end    time.Time
	span   time.Duration
}

// newPlot narrows the window while the history is shorter than it.
func newPlot(points []point, window time.Duration, now time.Time) plot {
	points = slices.DeleteFunc(points, func(p point) bool { return p.at < now.Add(-window).UnixMilli() })
	var seconds float64
	if len(points) > 0 {
		seconds = now.Sub(time.UnixMilli(points[0].at)).Seconds()
	}
	return plot{points, now, min(window, time.Duration(roundSeconds(max(seconds, 30)))*time.Second)}
}

func (p plot) age(at point) time.Duration { return p.end.Sub(time.UnixMilli(at.at)) }

func (p plot) x(at point) int { return chartSide - int(chartSide*p.age(at).Seconds()/p.span.Seconds()) }

func (p plot) draw(title, unit string, round func(float64) float64, format func(float64) string, lines ...line) chart {
	var top float64
	for _, at := range p.points {
		for _, l := range lines {
			top = max(top, float64(at.reading[l.measure]))
		}
	}
	top = round(top)
	c := chart{
		Title: title, Unit: unit, Lines: lines,
		Levels: []string{format(top), format(top / 2), "0"},
		Times:  []string{brief(p.span) + " ago", brief(p.span/2) + " ago", "now"},
	}
	for i := range lines {
		lines[i].Path, lines[i].Last = p.path(lines[i].measure, top), "–"
		if len(p.points) > 0 {
			lines[i].Last = format(float64(p.points[len(p.points)-1].reading[lines[i].measure]))
		}
	}
	for i := 1; i < len(p.points); i++ {
		at, left := p.points[i], p.x(p.points[i-1])
		text := []string{brief(p.age(at).Round(time.Second)) + " ago"}
		for _, l := range lines {
			text = append(text, l.Name+": "+format(float64(at.reading[l.measure])))
		}
		if !at.afterGap {
			c.Slices = append(c.Slices, slice{left, p.x(at) - left, strings.Join(text, "\n")})
		}
	}
	return c
}

func (p plot) path(m measure, top float64) string {
	var path strings.Builder
	for i, at := range p.points {
		step := "L%d %d"
		if i == 0 || at.afterGap {
			step = "M%d %dh0" // A lone point shows as a dot.
		}
		fmt.Fprintf(&path, step, p.x(at), chartSide-int(chartSide*float64(at.reading[m])/top))
	}
	return path.String()
}

// roundNumber is a top for an axis: at least the value, and with a half that is round too.
func roundNumber(value float64) float64 {
	value = max(value, 2)
	decade := math.Pow(10, math.Floor(math.Log10(value)))
	for _, factor := range []float64{1, 2, 4, 6, 8} {
		if factor*decade >= value {
			return factor * decade
		}
	}
	return 10 * decade
}

// roundSeconds is roundNumber for a time.
func roundSeconds(value float64) float64 {
	const minute, hour, day = 60, 3600, 86400
	for _, top := range []float64{2, 10, 30, minute, 2 * minute, 4 * minute, 10 * minute, 30 * minute, hour, 2 * hour, 6 * hour, 12 * hour, day} {
		if top >= value {
			return top
		}
	}
	return roundNumber(value/day) * day
}
