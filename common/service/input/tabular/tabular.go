// Package tabular reads rows from CSV, TSV, JSON Lines or a JSON array, as people and spreadsheets
// save them. It holds one row at a time, and refuses a file that has two readings.
package tabular

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Options say what the caller knows of a file. The zero value finds everything out.
type Options struct {
	// Columns are the names that the caller will look for, as [Name] gives them. They help to find
	// the header. None has to be there, and none may be there twice.
	Columns []string
	Format  Format
	// Encoding is from [ParseEncoding]. A byte-order mark overrules it.
	Encoding Encoding
	// Delimiter is what stands between the values of a CSV file.
	Delimiter string
	// HeaderLine is the line of a CSV file that names the columns.
	HeaderLine int
	// MaxRow bounds the bytes of one row, and so the memory used. The default is 1 MiB.
	MaxRow int
}

// Format is a kind of file. CSV has any delimiter, and JSON is an array of objects or a run of them.
type Format string

// The formats.
const (
	CSV  Format = "csv"
	JSON Format = "json"
)

// ParseFormat reads a format, under any of the names that its files have.
func ParseFormat(text string) (Format, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "csv", "tsv":
		return CSV, nil
	case "json", "jsonl", "ndjson":
		return JSON, nil
	}
	return "", errors.New("it must be csv, tsv, json or jsonl")
}

// The errors that a caller may have an option for. Test for them with [errors.Is].
var (
	// ErrEncoding calls for [Options.Encoding].
	ErrEncoding = errors.New("the encoding is in doubt")
	// ErrHeader calls for [Options.HeaderLine].
	ErrHeader = errors.New("the header is in doubt")
)

var errEmpty = errors.New("it is empty")

// LineError is a fault in a file's content.
type LineError struct {
	Line int
	Err  error
	// Skippable means that only one row is lost, and [Reader.Next] can go on.
	Skippable bool

	discreet error // Err without its excerpts
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Discreet returns the error without any of the file's values, for a file that may hold secrets.
func (e *LineError) Discreet() error {
	return &LineError{Line: e.Line, Err: cmp.Or(e.discreet, e.Err), Skippable: e.Skippable}
}

// An excerpt is the type in which a value from the file goes into an error.
type excerpt string

func newLineError(line int, skippable bool, format string, args []any) error {
	e := &LineError{Line: line, Err: fmt.Errorf(format, args...), Skippable: skippable}
	for i, arg := range args {
		if _, ok := arg.(excerpt); ok {
			args[i] = "…"
		}
	}
	e.discreet = fmt.Errorf(format, args...)
	return e
}

func badRow(line int, format string, args ...any) error {
	return newLineError(line, true, format, args)
}

func badFile(line int, format string, args ...any) error {
	return newLineError(line, false, format, args)
}

// Layout is how a file is being read.
type Layout struct {
	Format Format
	// Encoding is UTF-8 for as long as the file has been ASCII.
	Encoding string
	// Header has the columns of a CSV file, without values. Titles counts the rows above it.
	Header Row
	Titles int
}

// Reader reads the rows of one file.
type Reader struct {
	text   *decoder
	layout Layout
	read   func(*Row) error
	row    Row
	err    error
}

// sampleSize is how far ahead the reader looks to decide on a layout or an encoding.
const sampleSize = 64 << 10

// NewReader reads as far as the first row.
func NewReader(source io.Reader, options Options) (*Reader, error) {
	options.MaxRow = cmp.Or(options.MaxRow, 1<<20)
	text, err := newDecoder(source, options.Encoding)
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewReaderSize(text, sampleSize)
	sample, err := peek(buffer)
	if errors.Is(err, ErrEncoding) {
		return nil, badFile(1+countLineEnds(sample), "%w", err)
	} else if err != nil {
		return nil, err
	}
	switch start := bytes.TrimSpace(sample); {
	case len(start) == 0 && len(sample) < sampleSize:
		return nil, errEmpty
	case bytes.HasPrefix(start, []byte("```")):
		return nil, errors.New("it starts with a Markdown code fence: remove the lines of ```")
	case options.Format == "" && jsonStart.Match(start):
		options.Format = JSON
	}

	r := &Reader{text: text, layout: Layout{Format: cmp.Or(options.Format, CSV)}}
	input := &lines{buffer: buffer, limit: options.MaxRow, check: text.check}
	if options.Format == JSON {
		r.read = newObjects(input, sample, options.Columns).read
		return r, nil
	}
	table, err := newTable(input, sample, options)
	if err != nil {
		return nil, err
	}
	r.read, r.layout.Header, r.layout.Titles = table.read, table.header, table.titles
	return r, nil
}

// jsonStart looks past comments, so that they are refused as bad JSON rather than read as a table.
var jsonStart = regexp.MustCompile(`^(?:(?://|#|/\*)[^\r\n]*\s+)*(?:\{|\[\s*(?:[\[\]{"/]|-?[\d.]+\s*,|$))`)

func peek(buffer *bufio.Reader) ([]byte, error) {
	sample, err := buffer.Peek(sampleSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return sample, err
}

// Layout tells what has been found out so far.
func (r *Reader) Layout() Layout {
	r.layout.Encoding = r.text.name
	return r.layout
}

// Next returns the next row that is not blank, or [io.EOF]. The row is valid until the next call,
// and its strings for ever. Any error but a skippable [LineError] is final.
func (r *Reader) Next() (*Row, error) {
	if r.err != nil {
		return nil, r.err
	}
	err := r.read(&r.row)
	if err == nil {
		return &r.row, nil
	}
	if fault, ok := errors.AsType[*LineError](err); !ok || !fault.Skippable {
		r.err = err
	}
	return nil, err
}

// checkRepeats refuses a second field with a name that the caller will look for.
func checkRepeats(fields []Field, wanted []string) error {
	for i, field := range fields {
		if slices.Contains(wanted, field.Name) && slices.ContainsFunc(fields[:i], func(f Field) bool { return f.Name == field.Name }) {
			return fmt.Errorf("there are two columns named %q: remove or rename one", field.Name)
		}
	}
	return nil
}
