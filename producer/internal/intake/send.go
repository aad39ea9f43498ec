package intake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/render"
	"github.com/duestream/duestream/common/service/units"
	"github.com/duestream/duestream/producer/internal/options"
)

func (s *server) send(r *http.Request) (int, any, error) {
	message := mq.Message{Queue: r.PathValue("queue"), NoWait: true}
	if err := readQuery(r, &message, sendParameters); err != nil {
		return 0, nil, err
	}
	var err error
	if message.Body, err = readBody(r, mq.MaxBodyLimit, "a body"); err != nil {
		return 0, nil, err
	}
	receipt, err := s.client.Send(r.Context(), message)
	if receipt.Outcome == mq.Duplicate {
		return http.StatusOK, render.NewReceipt(&receipt), err
	}
	return http.StatusCreated, render.NewReceipt(&receipt), err
}

// parameters set the fields of a message from text.
type parameters map[string]func(*mq.Message, string) error

// A + that was not escaped arrives as a space.
var spacedOffset = regexp.MustCompile(`^(.*T[\d:.]+) (\d\d:?\d\d)$`)

var sendParameters = parameters{
	"delay": func(m *mq.Message, text string) error {
		delay, err := units.ParseDuration(text)
		m.When = mq.After(delay)
		return err
	},
	"at": func(m *mq.Message, text string) error {
		at, err := units.ParseTime(spacedOffset.ReplaceAllString(text, "$1+$2"), nil)
		m.When = mq.At(at)
		return err
	},
	"key": func(m *mq.Message, text string) error {
		if m.Key = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	},
	"kind": func(m *mq.Message, text string) error {
		m.Kind = text
		return nil
	},
	"replace": func(m *mq.Message, text string) error {
		replace, err := strconv.ParseBool(text)
		if err != nil && text != "" {
			return errors.New("it must be true or false")
		}
		if replace || text == "" {
			m.OnConflict = mq.Replace
		}
		return nil
	},
	"dedupe_for": func(m *mq.Message, text string) (err error) {
		m.DedupeFor, err = units.ParseDuration(text)
		return err
	},
	"max_attempts": func(m *mq.Message, text string) (err error) {
		m.Retry.MaxAttempts, err = units.ParsePositive(text)
		return err
	},
	"header": options.AddHeader,
}

// readQuery refuses what it does not know, since a misspelt delay would fire a message at once.
func readQuery(r *http.Request, message *mq.Message, known parameters) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query is malformed: %w", err)
	}
	if query.Has("delay") && query.Has("at") {
		return badRequest("delay and at cannot go together")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if known[name] == nil {
			return badRequest("there is no parameter %.40q: this route takes [%s]", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if len(query[name]) > 1 && name != "header" {
			return badRequest("%s is given twice", name)
		}
		for _, text := range query[name] {
			if err := known[name](message, text); err != nil {
				return badRequest("%s %.80q is wrong: %w", name, text, err)
			}
		}
	}
	return nil
}

// readBody reads nothing of a body that declares itself too large, and little past the limit of one
// that does not.
func readBody(r *http.Request, limit int, what string) ([]byte, error) {
	var body bytes.Buffer
	if r.ContentLength <= int64(limit) {
		if _, err := body.ReadFrom(io.LimitReader(r.Body, int64(limit)+1)); err != nil {
			return nil, badRequest("the body was cut off: %w", err)
		}
	}
	if r.ContentLength > int64(limit) || body.Len() > limit {
		return nil, requestError{fmt.Errorf("the limit for %s is %s", what, units.FormatSize(limit)), http.StatusRequestEntityTooLarge}
	}
	return body.Bytes(), nil
}
