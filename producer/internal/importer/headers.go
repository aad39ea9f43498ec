package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/wire"
)

var errHeaders = errors.New(`write a JSON object such as {"shop": "a", "lang": "en"}, or one name=value on each line`)

// secondPair matches a=1;b=2, which could be two headers, or one like text/plain;charset=utf-8.
var secondPair = regexp.MustCompile(`=.*[;,&|\s][\w.-]+=`)

func readHeaders(message *mq.Message, text string) error {
	text = strings.TrimSpace(text)
	if text == "{}" {
		return nil
	}
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return readJSONHeaders(message, text)
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if secondPair.MatchString(line) {
			return fmt.Errorf("it could be one header or several: %w", errHeaders)
		} else if !strings.Contains(line, "=") {
			return errHeaders
		}
		name, value, _ := strings.Cut(line, "=")
		if err := wire.AddHeader(message, strings.TrimSpace(name)+"="+strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

// readJSONHeaders takes numbers, true and false as they are written.
func readJSONHeaders(message *mq.Message, text string) error {
	var values map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &values) != nil {
		return errHeaders
	}
	message.Headers = make(map[string]string, len(values))
	for name, raw := range values {
		value := string(raw)
		var err error
		if raw[0] == '"' {
			err = json.Unmarshal(raw, &value)
		}
		if err != nil || strings.IndexByte("{[n", raw[0]) >= 0 {
			return fmt.Errorf("the header %s must be text or a number", quote(name))
		}
		message.Headers[name] = value
	}
	return nil
}
