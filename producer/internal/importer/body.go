package importer

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/duestream/duestream/common/service/input/tabular"
)

func (m *mapper) body(row *tabular.Row) ([]byte, error) {
	if m.wholeRow {
		return wholeBody(row)
	}
	plain, encoded := m.field(row, Body), m.field(row, BodyBase64)
	switch {
	case encoded.Value() != "" && plain.Text != "":
		return nil, errors.New("it has both body and body_base64: leave one empty")
	case encoded.Value() != "":
		return decodeBase64(encoded.Value())
	case !given(plain) && !given(encoded):
		return nil, errors.New(`it has no body: write "body": "" for an empty one`)
	case plain.Type == tabular.Object || plain.Type == tabular.Array:
		return compact(plain.Text)
	}
	return []byte(plain.Text), nil
}

func given(field tabular.Field) bool {
	return field.Type != tabular.Absent && field.Type != tabular.Null
}

var urlAlphabet = strings.NewReplacer("-", "+", "_", "/")

// decodeBase64 takes either alphabet, with or without padding.
func decodeBase64(text string) ([]byte, error) {
	body, err := base64.RawStdEncoding.DecodeString(urlAlphabet.Replace(strings.TrimRight(text, "=\r\n")))
	if err != nil {
		return nil, fmt.Errorf("body_base64 %s is wrong: it is not base64", quote(text))
	}
	return body, nil
}

// compact makes a body the same however its file was indented.
func compact(text string) ([]byte, error) {
	if !strings.ContainsAny(text, " \t\r\n") {
		return []byte(text), nil
	}
	out := bytes.NewBuffer(make([]byte, 0, len(text)))
	err := json.Compact(out, []byte(text))
	return out.Bytes(), err
}

// wholeBody makes each cell a string: nothing tells the number 7 from the code 007.
func wholeBody(row *tabular.Row) ([]byte, error) {
	if row.JSON != "" {
		return compact(row.JSON)
	}
	size := len("{")
	for _, field := range row.Fields {
		size += len(field.Label) + len(field.Text) + len(`"":"",`)
	}
	body := append(make([]byte, 0, size), '{')
	for i, field := range row.Fields {
		if i > 0 {
			body = append(body, ',')
		}
		body = appendString(append(appendString(body, field.Label), ':'), field.Value())
	}
	return append(body, '}'), nil
}

// appendString spares most cells the cost of encoding/json.
func appendString(body []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(append(append(body, '"'), text...), '"')
	}
	out := bytes.NewBuffer(body)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string can be encoded.
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
