package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/duestream/duestream/common/service/cli/render"
)

// The other screen is all that is changed of the terminal, so even a kill leaves it usable.
const (
	enterScreen = "\x1b[?1049h"
	leaveScreen = "\x1b[?1049l"
	toTop       = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

// redraw shows each reading in place of the last, and follows the terminal's size.
func redraw(ctx context.Context, title string, readings <-chan reading) error {
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)
	resizes := time.NewTicker(200 * time.Millisecond)
	defer resizes.Stop()
	s := screen{title: title}
	for changed := true; ; {
		resized := s.measure()
		if resized || changed {
			// Clearing after a line that fills the width would take its last letter.
			frame := strings.Join(s.lines(), "\r\n"+clearLine)
			if _, err := fmt.Print(toTop + clearLine + frame + "\r\n" + clearBelow); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-resizes.C:
			changed = false
		case r := <-readings:
			if r.last {
				return r.err
			}
			changed, s.err = true, r.err
			if r.hasTable() {
				s.shown = r
			}
		}
	}
}

type screen struct {
	title         string
	width, height int
	// shown is the latest reading that had a table, and err is that of the very latest.
	shown reading
	err   error
}

// measure reports whether the size has changed.
func (s *screen) measure() bool {
	width, height, _ := term.GetSize(int(os.Stdout.Fd())) // A terminal need not know its size.
	width, height = cmp.Or(width, 80), cmp.Or(height, 24)
	changed := width != s.width || height != s.height
	s.width, s.height = width, height
	return changed
}

// lines put what is wrong first, so that a small screen loses only healthy queues. The last line is the cursor's.
func (s *screen) lines() []string {
	asOf := "waiting for Redis"
	if !s.shown.at.IsZero() {
		asOf = "as of " + s.shown.at.Format(time.TimeOnly)
	}
	lines := []string{asOf + "  " + render.Text(s.title)}
	if s.err != nil {
		lines = append(lines, wrap("NOT CURRENT, still trying: "+render.Text(s.err.Error()), s.width)...)
	}
	for _, symptom := range s.shown.table.diagnose() {
		lines = append(lines, wrap(symptom, s.width)...)
	}
	room := max(s.height-1, 1)
	if table := s.shown.table; len(table) > 0 {
		if len(lines)+len(table)+2 > room {
			table = troubledFirst(table)
		}
		lines = append(append(lines, ""), strings.Split(table.within(s.width), "\n")...)
	} else if !s.shown.at.IsZero() {
		lines = append(lines, "", noQueues)
	}
	if hidden := len(lines) - room + 1; hidden > 1 {
		lines = append(lines[:room-1], fmt.Sprintf("%d more lines do not fit: choose with --queue", hidden))
	}
	for i := range lines {
		lines[i] = render.Clip(lines[i], s.width)
	}
	return lines
}

func troubledFirst(table statsTable) statsTable {
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(table), func(q queueStats) bool { return len(q.symptoms) == 0 }),
		slices.DeleteFunc(slices.Clone(table), func(q queueStats) bool { return len(q.symptoms) > 0 }))
}

// wrap breaks text between words, and indents all lines but the first.
func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = append(lines, word)
		case render.Width(lines[last]+" "+word) <= width:
			lines[last] += " " + word
		default:
			lines = append(lines, "  "+word)
		}
	}
	return lines
}
