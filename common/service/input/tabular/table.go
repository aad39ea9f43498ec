package tabular

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A table gives the records under a header as rows.
type table struct {
	records
	header Row
	titles int
}

func newTable(input *lines, sample []byte, options Options) (*table, error) {
	found, err := findHeader(sample, options)
	if err != nil {
		return nil, err
	}
	t := &table{records: records{lines: input, delimiter: []byte(found.delimiter), padded: found.padded}, titles: found.titles}
	for input.ended < found.line-1 {
		if _, _, err := input.next(); err != nil {
			return nil, err
		}
	}
	labels, line, err := t.next()
	if fault, ok := errors.AsType[*LineError](err); ok {
		fault.Skippable = false
	}
	if errors.Is(err, io.EOF) {
		return nil, errEmpty
	} else if err != nil {
		return nil, err
	}
	t.header.Line = line
	for i, label := range labels[:width(labels)] {
		label = strings.TrimFunc(label, invisible)
		if label == "" {
			label = "column_" + strconv.Itoa(i+1)
		}
		t.header.Fields = append(t.header.Fields, Field{Label: label, Name: Name(label), Type: Cell})
	}
	if err := checkRepeats(t.header.Fields, options.Columns); err != nil {
		return nil, badFile(line, "%w", err)
	}
	return t, nil
}

func (t *table) read(row *Row) error {
	for {
		cells, line, err := t.next()
		if err != nil {
			return err
		}
		switch used, columns := width(cells), len(t.header.Fields); {
		case used == 0:
			continue
		case used > columns:
			return badRow(line, "the row has %d values, and the header on line %d has %d: put quotes around a value that has %q in it",
				used, t.header.Line, columns, t.delimiter)
		case len(cells) < columns:
			// It may have been cut short, and the values that are missing may matter.
			return badRow(line, "the row has only %d of the %d columns that the header on line %d has", len(cells), columns, t.header.Line)
		case t.repeatsHeader(cells):
			return badRow(line, "the row repeats the header, as when files are joined: remove it")
		case t.isTotal(cells[:columns]):
			return badRow(line, "the last row looks like a sum of the others: remove it")
		}
		row.Line, row.Fields = line, append(row.Fields[:0], t.header.Fields...)
		for i := range row.Fields {
			row.Fields[i].Text = cells[i]
		}
		return nil
	}
}

// repeatsHeader needs two columns, as one value may equal its column's name by chance.
func (t *table) repeatsHeader(cells []string) bool {
	columns := t.header.Fields
	return len(columns) > 1 && slices.EqualFunc(columns, cells[:len(columns)], func(column Field, cell string) bool {
		return column.Label == strings.TrimFunc(cell, invisible)
	})
}

var (
	totalLabels = []string{"total", "totals", "grand total", "sum", "合计", "总计", "合計", "總計"}
	amount      = regexp.MustCompile(`^\W*\d[\d., ]*$`)
)

// isTotal wants every sign of a sheet's last row: the label, a number, an empty cell and no row after.
func (t *table) isTotal(cells []string) bool {
	label := strings.Trim(cells[0], " :：")
	if !slices.ContainsFunc(totalLabels, func(total string) bool { return strings.EqualFold(label, total) }) ||
		!slices.ContainsFunc(cells, blank) || !slices.ContainsFunc(cells, amount.MatchString) {
		return false
	}
	rest, _ := t.buffer.Peek(1 << 10)
	return len(bytes.Trim(rest, " \r\n"+string(t.delimiter))) == 0
}

// blank takes in Ctrl-Z, which DOS programs put at the end of a file.
func blank(cell string) bool { return strings.TrimFunc(cell, invisible) == "" || cell == "\x1a" }

// width counts cells as far as the last that is not blank.
func width(cells []string) int {
	count := len(cells)
	for count > 0 && blank(cells[count-1]) {
		count--
	}
	return count
}
