package tabular

import (
	"encoding/json"
	"strings"
)

// nesting follows the brackets and strings of one JSON value, a byte at a time.
type nesting struct {
	depth             int
	inString, escaped bool
}

// closedBy reports whether b ends a value that started with a bracket or a quote.
func (n *nesting) closedBy(b byte) bool {
	switch {
	case n.escaped:
		n.escaped = false
	case b == '"':
		n.inString = !n.inString
	case n.inString:
		n.escaped = b == '\\'
	case b == '{' || b == '[':
		n.depth++
	case b == '}' || b == ']':
		n.depth--
	}
	return n.depth == 0 && !n.inString
}

// splitMembers lists the members of a valid object, in their order and with any repeats, and stops
// once there are too many. It reuses the previous row's fields, whose names are mostly the same.
func splitMembers(previous []Field, object string) []Field {
	const between = " \t\r\n,:"
	fields := previous[:0]
	for rest := strings.TrimLeft(object[1:], between); rest[0] != '}' && len(fields) <= maxColumns; rest = strings.TrimLeft(rest, between) {
		var label, field Field
		label, rest = cutValue(rest)
		field, rest = cutValue(strings.TrimLeft(rest, between))
		if i := len(fields); i < len(previous) && previous[i].Label == label.Text {
			field.Label, field.Name = previous[i].Label, previous[i].Name
		} else {
			field.Label = strings.Clone(label.Text) // Or it would keep the whole row in memory.
			field.Name = Name(field.Label)
		}
		fields = append(fields, field)
	}
	return fields
}

// cutValue takes a value from the start of text, which is the rest of a valid object.
func cutValue(text string) (field Field, rest string) {
	if first := text[0]; first != '"' && first != '{' && first != '[' {
		end := strings.IndexAny(text, ",} \t\r\n")
		if first == 'n' {
			return Field{Type: Null}, text[end:]
		}
		return Field{Type: Literal, Text: text[:end]}, text[end:]
	}
	var brackets nesting
	last := 0
	for !brackets.closedBy(text[last]) {
		last++
	}
	value, rest := text[:last+1], text[last+1:]
	switch {
	case value[0] == '{':
		return Field{Type: Object, Text: value}, rest
	case value[0] == '[':
		return Field{Type: Array, Text: value}, rest
	case strings.Contains(value, `\`):
		var unescaped string
		_ = json.Unmarshal([]byte(value), &unescaped) // It is valid.
		return Field{Type: String, Text: unescaped}, rest
	}
	return Field{Type: String, Text: value[1:last]}, rest
}
