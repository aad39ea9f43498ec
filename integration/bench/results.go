package main

import (
	"math"
	"slices"

	"github.com/duestream/duestream/integration/bench/measure"
)

// A source is a figure of a scenario.
type source struct {
	scenario *measure.Scenario
	figure   measure.Figure
}

type series struct {
	source
	column *column
	grown  bool
}

// results hold a value for each round.
type results map[series][]float64

func (r results) add(scenario *measure.Scenario, c contender, figures measure.Figures) {
	for figure, value := range figures {
		s := series{source{scenario, figure}, c.column, c.grown}
		r[s] = append(r[s], value)
	}
}

// summary is the median of the rounds, or their highest. It is NaN for what was not measured, and so
// is any ratio with it.
func (r results) summary(s series, highest bool) float64 {
	switch values := r[s]; {
	case len(values) == 0:
		return math.NaN()
	case highest:
		return slices.Max(values)
	default:
		return measure.Median(values)
	}
}

func divide(value, by float64) float64 {
	if by <= 0 {
		return math.NaN()
	}
	return value / by
}
