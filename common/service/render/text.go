// Package render is how results look: the JSON that the commands and the HTTP routes share, and
// text that is safe to show on a terminal whatever users have put in it.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/duestream/duestream/common/service/units"
)

// unsafe runes move the cursor, start an escape sequence or reorder what follows.
func unsafe(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// Text escapes whatever a terminal would act on, and bytes that are not UTF-8.
func Text(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unsafe(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// Lines is Text for what may keep its line breaks.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i := range lines {
		lines[i] = Text(lines[i])
	}
	return strings.Join(lines, "\n")
}

// Excerpt is the start of a text, for a table's cell.
func Excerpt(s string) string {
	const width = 48
	return Clip(Text(s[:min(len(s), 16*width)]), width)
}

// Width is how many columns of a terminal a line takes.
func Width(line string) int { return text.StringWidthWithoutEscSequences(line) }

// Clip cuts a line to some columns of a terminal, and ends it with … if that leaves anything out.
func Clip(line string, width int) string {
	if Width(line) <= width {
		return line
	}
	used := Width("…")
	for i, r := range line {
		if used += text.RuneWidth(r); used > width {
			return line[:i] + "…"
		}
	}
	return line
}

// Count gives a number with its noun.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// DurationIfSet is empty for a duration of zero.
func DurationIfSet(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return units.FormatDuration(d)
}

// WriteJSON writes a value as one line, in one call of Write.
func WriteJSON(w io.Writer, value any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(escapeUnsafe(line.Bytes()))
	return err
}

// escapeUnsafe escapes the unsafe runes that encoding/json leaves, which occur only in strings.
func escapeUnsafe(line []byte) []byte {
	var out []byte
	for {
		i := bytes.IndexFunc(line, func(r rune) bool { return r >= 0x7f && unsafe(r) })
		if i < 0 && out == nil {
			return line
		} else if i < 0 {
			return append(out, line...)
		}
		r, size := utf8.DecodeRune(line[i:])
		out, line = fmt.Appendf(append(out, line[:i]...), `\u%04x`, r), line[i+size:]
	}
}

// Table lines up rows by their width on a terminal, under a header if there is one. It escapes them.
func Table(header []string, rows [][]string) string {
	writer := table.NewWriter()
	style := table.StyleDefault
	style.Options, style.Box.PaddingLeft, style.Box.PaddingRight = table.OptionsNoBordersAndSeparators, "", "  "
	writer.SetStyle(style)
	writer.SuppressTrailingSpaces()
	if header != nil {
		writer.AppendHeader(escapeRow(header))
	}
	for _, row := range rows {
		writer.AppendRow(escapeRow(row))
	}
	return writer.Render()
}

func escapeRow(cells []string) table.Row {
	row := make(table.Row, len(cells))
	for i, cell := range cells {
		row[i] = Text(cell)
	}
	return row
}

// Fields lines up names and values, given in turn, and leaves out those that are empty.
func Fields(pairs ...string) string {
	var rows [][]string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, pairs[i:i+2])
		}
	}
	return Table(nil, rows)
}

// Time is RFC 3339 with milliseconds: in UTC in JSON, and in local time as text.
type Time time.Time

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// IsZero lets omitzero leave out a time that is not set.
func (t Time) IsZero() bool { return time.Time(t).IsZero() }

// MarshalText gives the form for JSON.
func (t Time) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, timeLayout), nil
}

func (t Time) String() string {
	if t.IsZero() {
		return ""
	}
	return time.Time(t).Format(timeLayout)
}
