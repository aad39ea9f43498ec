package main

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/duestream/duestream/integration/bench/measure"
)

// report prints the figures, and then the targets in a table apart, so that the figures can be published as they are.
func (b *bench) report(out io.Writer, machine string) {
	targets := newTargets()
	b.mainTable(targets).print(out)
	b.growthTable(targets).print(out)
	if len(b.results) > 0 {
		fmt.Fprintf(out, "\nMedians of %d rounds (%d for growth), or the worst where the target bounds the figure itself; %d messages; scale %g; %s.\n",
			b.rounds, b.growthRounds, b.count, b.scale, machine)
	}
	if len(b.profiles) > 0 {
		fmt.Fprintln(out, "Only duestream was profiled, which slows it a little.")
	}
	for _, note := range b.notes {
		fmt.Fprintln(out, note)
	}
	targets.print(out)
}

func (u unit) show(value float64) string {
	if math.IsNaN(value) {
		return ""
	}
	return fmt.Sprintf(u.format, value/u.divisor)
}

// value is what a column shows in a row.
func (b *bench) value(r row, c *column, grown bool) float64 {
	if c == nil || r.oursOnly && c.system != measure.Duestream {
		return math.NaN()
	}
	value := b.results.summary(series{source{r.scenario, r.figure}, c, grown}, r.takesWorst())
	if r.over == (source{}) {
		return value
	}
	if r.overRaw {
		c = b.column((*column).isRaw)
	}
	return divide(value, b.results.summary(series{r.over, c, grown}, false))
}

func (b *bench) bestPeer(r row) float64 {
	var values []float64
	for _, c := range b.columns {
		if value := b.value(r, c, false); c.isPeer() && !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	switch {
	case len(values) == 0:
		return math.NaN()
	case r.unit.higherIsBetter:
		return slices.Max(values)
	default:
		return slices.Min(values)
	}
}

func (b *bench) mainTable(targets *targets) *table {
	t := &table{header: []string{"Work"}}
	for _, c := range b.columns {
		t.header = append(t.header, c.name)
	}
	t.header = append(t.header, "To "+b.against, "To the best peer")
	for _, r := range rows {
		var cells []string
		for _, c := range b.columns {
			cells = append(cells, r.unit.show(b.value(r, c, false)))
		}
		if slices.Max(append(cells, "")) == "" {
			continue
		}
		ours := b.value(r, b.column((*column).isCurrent), false)
		figures := map[basis]float64{
			itself:    ours,
			toEarlier: divide(ours, b.value(r, b.column((*column).isEarlier), false)),
			toPeer:    divide(ours, b.bestPeer(r)),
		}
		t.add(slices.Concat([]string{r.work}, cells, []string{times.show(figures[toEarlier]), times.show(figures[toPeer])})...)
		targets.judge(r.work, r.unit, r.target, figures[r.target.of])
	}
	return t
}

func (b *bench) growthTable(targets *targets) *table {
	old := b.against
	t := &table{header: []string{
		"Growth", "Usual", "Grown", "Ratio", old + " usual", old + " grown", old + " ratio", "Usual to " + old, "Grown to " + old,
	}}
	current, earlier := b.column((*column).isCurrent), b.column((*column).isEarlier)
	for _, r := range growthRows {
		usual, grown := b.value(r.row, current, false), b.value(r.row, current, true)
		oldUsual, oldGrown := b.value(r.row, earlier, false), b.value(r.row, earlier, true)
		if math.IsNaN(usual) && math.IsNaN(oldUsual) {
			continue
		}
		figures := map[basis]float64{itself: grown, toUsual: divide(grown, usual), toEarlier: divide(grown, oldGrown)}
		t.add(r.label(b.scale),
			r.unit.show(usual), r.unit.show(grown), times.show(figures[toUsual]),
			r.unit.show(oldUsual), r.unit.show(oldGrown), times.show(divide(oldGrown, oldUsual)),
			times.show(divide(usual, oldUsual)), times.show(figures[toEarlier]))
		targets.judge(r.label(b.scale), r.unit, r.target, figures[r.target.of])
	}
	return t
}

// targets is the table of the rows that have one.
type targets struct{ table }

func newTargets() *targets {
	return &targets{table{header: []string{"Work", "Figure", "Target", ""}}}
}

var (
	verdicts   = map[bool]string{true: "met", false: "MISSED"}
	basisNames = map[basis]string{toPeer: " the best peer", toEarlier: " the earlier commit", toUsual: " the usual"}
)

func (t *targets) judge(work string, u unit, want target, figure float64) {
	if want == (target{}) || math.IsNaN(figure) {
		return
	}
	sign, met := "≤ ", figure <= want.bound
	if u.higherIsBetter {
		sign, met = "≥ ", figure >= want.bound
	}
	if want.of != itself {
		u = times
	}
	t.add(work, u.show(figure), sign+u.show(want.bound)+basisNames[want.of], verdicts[met])
}
