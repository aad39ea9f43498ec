package tabular

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// objects gives JSON objects as rows. It finds where each ends by itself, since json.Decoder has no
// bound, knows no lines and cannot go on after a bad one. encoding/json still judges each object.
type objects struct {
	*lines
	columns []string
	// next returns a valid JSON value, and its first line.
	next func() ([]byte, int, error)

	inArray, afterValue bool
	value               []byte
}

func newObjects(input *lines, sample []byte, columns []string) *objects {
	o := &objects{lines: input, columns: columns}
	sample = bytes.TrimSpace(sample)
	first := bytes.TrimSpace(sample[:lineLength(sample)])
	second := bytes.TrimSpace(sample[lineLength(sample):])
	// An object that is spread over lines, as jq writes it, goes on with a name.
	o.next = o.nextLine
	if bytes.HasPrefix(first, []byte("[")) || bytes.HasPrefix(second, []byte(`"`)) {
		o.next = o.nextValue
	}
	return o
}

func (o *objects) read(row *Row) error {
	value, line, err := o.next()
	if err != nil {
		return err
	}
	text := string(value)
	if err := o.check(text); err != nil {
		return badRow(line, "%w", err)
	}
	if text[0] != '{' {
		return badRow(line, "%.40q is not a JSON object, as each row must be", excerpt(text))
	}
	row.Line, row.JSON = line, text
	row.Fields = splitMembers(row.Fields, text)
	if len(row.Fields) > maxColumns {
		return badRow(line, "the row has more than %d columns", maxColumns)
	}
	if err := checkRepeats(row.Fields, o.columns); err != nil {
		return badRow(line, "%w", err)
	}
	return nil
}

func explainSyntax(fail func(int, string, ...any) error, line int, value []byte) error {
	err := json.Unmarshal(value, new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok || syntax.Offset == 0 {
		return fail(line, "it is not JSON: %w", err)
	}
	read := value[:min(int(syntax.Offset), len(value))]
	if last := read[len(read)-1]; len(read) < len(value) && (last == '/' || last == '#') {
		return fail(line, "%w", errComment)
	}
	return fail(line, "it is not JSON: %w, at the end of %q", err, excerpt(bytes.ToValidUTF8(read[max(len(read)-30, 0):], nil)))
}

var errComment = errors.New("it is not JSON, which has no comments")

func (o *objects) nextLine() ([]byte, int, error) {
	for {
		line, number, err := o.lines.next()
		line = bytes.TrimFunc(line, invisible)
		switch {
		case err != nil || json.Valid(line):
			return line, number, err
		case len(line) > 0:
			return nil, number, explainSyntax(badRow, number, line)
		}
	}
}

// nextValue reads the items of arrays, and objects that stand by themselves. An array may follow
// another, as when files are joined, and may have a comma after its last item.
func (o *objects) nextValue() ([]byte, int, error) {
	for {
		chunk, err := o.ahead()
		if errors.Is(err, io.EOF) && o.inArray {
			return nil, 0, badFile(o.ended+1, "the array has no closing ]: the file may have been cut short")
		} else if err != nil {
			return nil, 0, err
		}
		switch b := chunk[0]; {
		case b == '\n' || b == '\r':
			o.endLine(b)
			continue
		case b == ' ' || b == '\t':
		case b == '[' && !o.inArray, b == ']' && o.inArray:
			o.inArray, o.afterValue = !o.inArray, false
		case b == ',' && o.afterValue:
			o.afterValue = false
		case b == '/':
			return nil, 0, badFile(o.ended+1, "%w", errComment)
		case o.afterValue:
			return nil, 0, badFile(o.ended+1, "it is not JSON: a comma or ] must follow an item of the array")
		case b != '{':
			return nil, 0, badFile(o.ended+1, "%.20q is not a JSON object, as each row must be", excerpt(chunk[:lineLength(chunk)]))
		default:
			o.afterValue = o.inArray
			return o.readObject()
		}
		o.skip(1)
	}
}

// readObject makes bad syntax final, since the object's end, and so the next one's start, is in doubt.
func (o *objects) readObject() ([]byte, int, error) {
	start := o.ended + 1
	o.value = o.value[:0]
	var brackets nesting
	for closed := false; !closed; {
		chunk, err := o.ahead()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, start, err
		}
		length := 0
		for ; length < len(chunk) && !closed; length++ {
			closed = brackets.closedBy(chunk[length])
		}
		o.value = append(o.value, chunk[:length]...)
		if len(o.value) > o.limit {
			return nil, start, o.tooLong(start)
		}
		o.skip(length)
	}
	o.ended += countLineEnds(o.value)
	if !json.Valid(o.value) {
		return nil, start, explainSyntax(badFile, start, o.value)
	}
	return o.value, start, nil
}
