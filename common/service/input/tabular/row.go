package tabular

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Row is a row of a table, or a JSON object.
type Row struct {
	// Line is where it starts, from 1.
	Line   int
	Fields []Field
	// JSON is the object as it was written. It is empty for a row of a table.
	JSON string
}

// Field is one value of a row.
type Field struct {
	// Label is the column's name as it was written, and Name what [Name] makes of that.
	Label, Name string
	Type        Type
	// Text is the content of a cell or a string, nothing for null, and else JSON as it was written.
	// No number is ever parsed, so none loses a digit.
	Text string
}

// Type is what sort of value a field has.
type Type int

// A table has only cells. The rest are from JSON, where Literal is a number, true or false.
const (
	Absent Type = iota
	Cell
	String
	Literal
	Null
	Object
	Array
)

// Get finds a field by its name. If there is none, the result is [Absent] and has no text.
func (r *Row) Get(name string) Field {
	for i := range r.Fields {
		if r.Fields[i].Name == name {
			return r.Fields[i]
		}
	}
	return Field{}
}

// Value is the text without what a spreadsheet leaves around a cell: spaces, and the ="007" that
// guards leading zeros. JSON means what it says, and stays as it is.
func (f Field) Value() string {
	if f.Type != Cell {
		return f.Text
	}
	text := strings.TrimFunc(f.Text, invisible)
	if inner, ok := strings.CutPrefix(text, `="`); ok && inner != "" && strings.IndexByte(inner, '"') == len(inner)-1 {
		return inner[:len(inner)-1]
	}
	return text
}

func invisible(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

// Name is the form in which columns are compared: "Due At", "due-at" and " DUE_AT" are all due_at.
func Name(label string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFKC.String(label)), func(r rune) bool { return invisible(r) || r == '-' })
	return strings.Join(words, "_")
}

// Resembles reports whether a name could be a slip for wanted: it differs in punctuation, or by one
// letter that is wrong, missing, added or swapped.
func Resembles(name, wanted string) bool {
	a, b := letters(name), letters(wanted)
	if len(b) < 3 {
		return string(a) == string(b) // Too many words are one letter from so short a name.
	}
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

func letters(name string) []rune {
	var kept []rune
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			kept = append(kept, r)
		}
	}
	return kept
}
