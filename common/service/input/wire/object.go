package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/duestream/duestream/common/mq"
)

// Object is a JSON object whose values are still as they were written.
type Object map[string]json.RawMessage

// UnmarshalJSON stops at an object with far more fields than a message has.
func (o *Object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return json.Unmarshal(text, (*map[string]json.RawMessage)(o))
	}
	for *o = (Object{}); decoder.More(); {
		if len(*o) == maxFields {
			return fmt.Errorf("it is past the limit of %d fields", maxFields)
		}
		token, _ := decoder.Token() // The text has been found valid.
		name, _ := token.(string)
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		(*o)[name] = value
	}
	return nil
}

// ObjectOptions are the fields that a message has as JSON.
var ObjectOptions = SendOptions.With(Options{
	"queue": func(m *mq.Message, text string) error {
		m.Queue = text
		return nil
	},
	"topic": func(m *mq.Message, text string) error {
		m.Topic = text
		return nil
	},
	"body": func(m *mq.Message, text string) error {
		m.Body = []byte(text)
		return nil
	},
	"body_base64": func(m *mq.Message, text string) (err error) {
		m.Body, err = base64.StdEncoding.DecodeString(text)
		return err
	},
	"headers": func(m *mq.Message, text string) error {
		if len(text) > maxHeadersJSON {
			return fmt.Errorf("%w: the limit is 64 headers, of 16KiB in all", mq.ErrTooLarge)
		}
		if json.Unmarshal([]byte(text), &m.Headers) != nil {
			return errors.New("it must be an object of strings")
		}
		return nil
	},
})

// Values gives each field as text: a string's content, or any other value as it was written, so that
// a body can be an object and a long number keeps its digits. A null is left out.
func (o Object) Values() (map[string][]string, error) {
	values := make(map[string][]string, len(o))
	for name, raw := range o {
		text := string(raw)
		var err error
		if raw[0] == '"' {
			err = json.Unmarshal(raw, &text)
		}
		// encoding/json quietly replaces what is not UTF-8.
		if err != nil || !utf8.Valid(raw) {
			return nil, fmt.Errorf("%.40s is not UTF-8 text", name)
		}
		if raw[0] != 'n' {
			values[name] = []string{text}
		}
	}
	return values, nil
}

// Message reads the object as a message.
func (o Object) Message() (message mq.Message, err error) {
	values, err := o.Values()
	switch {
	case err != nil:
		return message, err
	case values["body"] != nil && values["body_base64"] != nil:
		return message, errors.New("body and body_base64 cannot go together")
	}
	err = ObjectOptions.Apply(&message, values)
	return message, err
}
