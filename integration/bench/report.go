package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

// A row is one line of the report.
type row struct {
	work   string
	format func(float64) string
	// At most one target is set: a ratio to the better peer, or a bound on the figure itself.
	atLeastTimes, atMostTimes float64
	atMost                    *float64
	// against is a row of our own to take the ratio to, in place of the peers.
	against *row
	// ofRaw is a row of which to show our share of raw streams, in place of a measurement of its own.
	ofRaw *row
}

func rate(perSecond float64) string { return fmt.Sprintf("%.1fk/s", perSecond/1000) }

func unit(format string) func(float64) string {
	return func(value float64) string { return fmt.Sprintf(format, value) }
}

var (
	drain100     = &row{work: "drain, 100 handlers", format: rate, atLeastTimes: 8}
	drain10      = &row{work: "drain, 10 handlers", format: rate, atLeastTimes: 3}
	sendOne      = &row{work: "send, 1 caller", format: rate, atLeastTimes: 0.8}
	sendMany     = &row{work: "send, 64 callers", format: rate, atLeastTimes: 3}
	sendBatches  = &row{work: "send in batches", format: rate, atLeastTimes: 7}
	backlogRate  = &row{work: "a backlog all due at once", format: rate, atLeastTimes: 6}
	latenessP99  = &row{work: "p99 lateness, 1,000 timers/s", format: unit("%.1f ms"), atMostTimes: 0.05}
	earlyTimers  = &row{work: "early timers of 10,000, worst round", format: unit("%.0f"), atMost: new(0.0)}
	readyBytes   = &row{work: "Redis bytes per ready message", format: unit("%.0f"), atMostTimes: 0.25}
	delayedBytes = &row{work: "Redis bytes per delayed message", format: unit("%.0f"), atMostTimes: 0.6}
	recovery     = &row{work: "SIGKILL to rerun", format: unit("%.1f s"), atMost: new(12.0)}

	drainOfRaw   = &row{work: "drain, 100 handlers, to raw streams", ofRaw: drain100, atLeastTimes: 0.75}
	batchesOfRaw = &row{work: "send in batches, to raw streams", ofRaw: sendBatches, atLeastTimes: 0.8}

	sendAndCancel = &row{work: "keyed send and cancel, 64 callers", format: rate}
	httpSingles   = &row{work: "HTTP intake, 64 connections", format: rate}
	httpBatches   = &row{work: "HTTP intake, in batches", format: rate}
	importRate    = &row{work: "import of a million rows, to send in batches", format: rate, against: sendBatches, atLeastTimes: 0.5}
	importMemory  = &row{work: "import's peak memory", format: unit("%.0f MB"), atMost: new(100.0)}

	sendUnobserved  = &row{work: "telemetry off: send, 64 callers", format: rate}
	sendMetered     = &row{work: "metrics on: send, to off", format: rate, against: sendUnobserved}
	sendTraced      = &row{work: "metrics and every span: send, to off", format: rate, against: sendUnobserved}
	drainUnobserved = &row{work: "telemetry off: drain, 100 handlers", format: rate}
	drainMetered    = &row{work: "metrics on: drain, to off", format: rate, against: drainUnobserved}
	drainTraced     = &row{work: "metrics and every span: drain, to off", format: rate, against: drainUnobserved}

	rows = []*row{
		drain100, drain10, sendOne, sendMany, sendBatches, backlogRate, latenessP99, earlyTimers, readyBytes, delayedBytes, recovery,
		drainOfRaw, batchesOfRaw, sendAndCancel, httpSingles, httpBatches, importRate, importMemory,
		sendUnobserved, sendMetered, sendTraced, drainUnobserved, drainMetered, drainTraced,
	}
)

// results are the values of each row, by system.
type results map[*row]map[string][]float64

func (r results) add(row *row, system string, value float64) {
	if r[row] == nil {
		r[row] = map[string][]float64{}
	}
	r[row][system] = append(r[row][system], value)
}

// figure is the median or, where the target is a bound, the worst.
func (r results) figure(row *row, system string) (float64, bool) {
	switch values := r[row][system]; {
	case len(values) == 0:
		return 0, false
	case row.atMost != nil:
		return slices.Max(values), true
	default:
		return median(values), true
	}
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

var verdict = map[bool]string{true: "met", false: "MISSED"}

// judge returns duestream's ratio to the better peer, the target, and whether that is met.
func (r results) judge(row *row) []string {
	ours, measured := r.figure(cmp.Or(row.ofRaw, row), duestream{}.name())
	var peers []float64
	for _, peer := range []system{asynqSystem{}, bullmq{}} {
		if value, ok := r.figure(row, peer.name()); ok {
			peers = append(peers, value)
		}
	}
	if value, ok := r.figure(row.against, duestream{}.name()); ok {
		peers = []float64{value}
	}
	if value, ok := r.figure(row.ofRaw, raw{}.name()); ok {
		peers = []float64{value}
	}
	switch {
	case measured && row.atMost != nil:
		return []string{"", "≤ " + row.format(*row.atMost), verdict[ours <= *row.atMost]}
	case !measured || len(peers) == 0:
		return []string{"", "", ""}
	case row.atLeastTimes == 0 && row.atMostTimes == 0:
		return []string{fmt.Sprintf("%.3gx", ours/slices.Max(peers)), "", ""}
	case row.atLeastTimes > 0:
		ratio := ours / slices.Max(peers)
		return []string{fmt.Sprintf("%.3gx", ratio), fmt.Sprintf("≥ %gx", row.atLeastTimes), verdict[ratio >= row.atLeastTimes]}
	default:
		ratio := ours / slices.Min(peers)
		return []string{fmt.Sprintf("%.2gx", ratio), fmt.Sprintf("≤ %gx", row.atMostTimes), verdict[ratio <= row.atMostTimes]}
	}
}

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

// report prints a Markdown table.
func (b *bench) report(ctx context.Context, out io.Writer, absent []string) {
	header := []string{"Work"}
	for _, system := range b.systems {
		header = append(header, system.name())
	}
	header = append(header, "To the better peer", "Target", "")
	printRow(out, header...)
	printRow(out, slices.Repeat([]string{"---"}, len(header))...)
	for _, row := range rows {
		if b.results[cmp.Or(row.ofRaw, row)] == nil {
			continue
		}
		cells := []string{row.work}
		for _, system := range b.systems {
			cell := ""
			if value, ok := b.results.figure(row, system.name()); ok {
				cell = row.format(value)
			}
			cells = append(cells, cell)
		}
		printRow(out, append(cells, b.results.judge(row)...)...)
	}
	fmt.Fprintf(out, "\nMedians of %d rounds of %d messages; %s.\n", *rounds, *count, b.machine(ctx))
	for _, line := range absent {
		fmt.Fprintln(out, line)
	}
}

func (b *bench) machine(ctx context.Context) string {
	return fmt.Sprintf("Redis %s, %s, %d cores", b.rdb.InfoMap(ctx, "server").Item("Server", "redis_version"), runtime.Version(), runtime.NumCPU())
}
