package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A table is printed as Markdown, without the columns that have nothing in them.
type table struct {
	header []string
	lines  [][]string
}

func (t *table) add(cells ...string) { t.lines = append(t.lines, cells) }

func (t *table) print(out io.Writer) {
	if len(t.lines) == 0 {
		return
	}
	fmt.Fprintln(out)
	rule := slices.Repeat([]string{"---"}, len(t.header))
	for _, line := range append([][]string{t.header, rule}, t.lines...) {
		var cells []string
		for i, cell := range line {
			if slices.ContainsFunc(t.lines, func(other []string) bool { return other[i] != "" }) {
				cells = append(cells, cell)
			}
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
}
