package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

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
