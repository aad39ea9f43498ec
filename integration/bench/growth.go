package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"regexp"
	"runtime"
	"slices"
)

// The growth scenarios run duestream alone, at a usual size and at ten times it. Each size has a Redis
// of its own, so that the two can take turns round by round.
var growthScenarios = []struct {
	name string
	run  func(*growth, context.Context) error
}{
	{"growth-cost", (*growth).baseCosts},
	{"growth-parked", (*growth).parkedTimers},
	{"growth-queues", (*growth).manyQueues},
	{"growth-consumers", (*growth).manyConsumers},
	{"growth-reapers", (*growth).manyReapers},
	{"growth-flood", (*growth).floods},
	{"growth-idle", (*growth).idleQueues},
}

func scaled(n int) int { return max(int(float64(n)**scale), 1) }

// A growth is one run of such a scenario.
type growth struct {
	sides       [2]*side
	comparisons []*comparison
}

// A side is one of the two sizes.
type side struct {
	*bench
	index int
	times int // the usual size
}

// A comparison is a line of the table: each round's value, at each size.
type comparison struct {
	work   string
	format func(float64) string
	// At most one target is set: a ratio of the medians, or a bound on the worst round of the second size.
	atMostTimes, atMost float64
	values              [2][]float64
}

func (g *growth) compare(c comparison) *comparison {
	g.comparisons = append(g.comparisons, &c)
	return &c
}

func (c *comparison) add(s *side, value float64) {
	c.values[s.index] = append(c.values[s.index], value)
}

func (c *comparison) cells() []string {
	figure := median
	if c.atMost > 0 {
		figure = slices.Max
	}
	usual := figure(c.values[0])
	if c.values[1] == nil {
		return []string{c.work, c.format(usual), "", "", "", ""}
	}
	grown := figure(c.values[1])
	cells := []string{c.work, c.format(usual), c.format(grown)}
	switch ratio := fmt.Sprintf("%.2fx", grown/usual); {
	case c.atMost > 0:
		return append(cells, "", "≤ "+c.format(c.atMost), verdict[grown <= c.atMost])
	case c.atMostTimes > 0:
		return append(cells, ratio, fmt.Sprintf("≤ %gx", c.atMostTimes), verdict[grown <= c.atMostTimes*usual])
	default:
		return append(cells, "", "", "")
	}
}

// bothSides measures each side once.
func (g *growth) bothSides(measure func(*side) error) error {
	for _, s := range g.sides {
		if err := measure(s); err != nil {
			return err
		}
	}
	return nil
}

// inTurns does so in each round.
func (g *growth) inTurns(measure func(*side) error) error {
	for range *rounds {
		if err := g.bothSides(measure); err != nil {
			return err
		}
	}
	return nil
}

// growth runs the scenarios that match, and prints their table.
func (b *bench) growth(ctx context.Context, out io.Writer, filter *regexp.Regexp) error {
	var table []*comparison
	for _, scenario := range growthScenarios {
		if !filter.MatchString(scenario.name) {
			continue
		}
		if runtime.GOOS != "linux" {
			fmt.Fprintln(out, "\nGrowth is absent: it reads /proc, which only Linux has.")
			return nil
		}
		log.Print(scenario.name)
		comparisons, err := b.grow(ctx, scenario.run)
		if err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
		table = append(table, comparisons...)
	}
	if len(table) == 0 {
		return nil
	}
	fmt.Fprint(out, "\n| Growth | Usual | Grown | Ratio | Target | |\n| --- | --- | --- | --- | --- | --- |\n")
	for _, c := range table {
		printRow(out, c.cells()...)
	}
	fmt.Fprintf(out, "\nMedians of %d rounds, or the worst where the target is a bound; scale %g; %s.\n", *rounds, *scale, b.machine(ctx))
	return nil
}

func (b *bench) grow(ctx context.Context, run func(*growth, context.Context) error) ([]*comparison, error) {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	g := &growth{}
	for index, times := range []int{1, 10} {
		rdb, stop, err := startRedis(ctx)
		if err != nil {
			return nil, err
		}
		defer stop()
		g.sides[index] = &side{bench: &bench{rdb: rdb, folder: b.folder}, index: index, times: times}
	}
	err := run(g, ctx)
	return g.comparisons, err
}
