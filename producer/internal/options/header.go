// Package options reads the options of a message that every way of sending one shares.
package options

import (
	"errors"
	"strings"

	"github.com/duestream/duestream/common/mq"
)

// AddHeader adds a header that is written as name=value.
func AddHeader(message *mq.Message, text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("write it as name=value")
	}
	if _, repeated := message.Headers[name]; repeated {
		return errors.New("a header of that name is already given")
	}
	if message.Headers == nil {
		message.Headers = map[string]string{}
	}
	message.Headers[name] = value
	return nil
}
