package mq

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/duestream/duestream/common/internal/store"
)

// What [QueueConfig.MaxBody] is unless it is set, and the highest that it can be set.
const (
	DefaultMaxBody = store.DefaultMaxBody
	MaxBodyLimit   = 16 << 20
)

const (
	maxHeaders     = 64
	maxHeaderBytes = 16 << 10
	maxLabelBytes  = 512 // of a key or a kind
	maxNameLength  = 128
	maxDelay       = 36525 * 24 * time.Hour // 100 years
	maxErrorBytes  = 4 << 10
	maxAttempts    = 1_000_000_000
)

func checkQueueName(name string) error { return checkName("queue name", name, "-_.") }

// checkName allows marks as well as letters, since many scripts cannot write a word without them.
func checkName(what, name, punctuation string) error {
	if name == "" {
		return errorf(ErrInvalid, "the %s is empty", what)
	}
	if length := utf8.RuneCountInString(name); length > maxNameLength {
		return errorf(ErrInvalid, "the %s has %d characters, and the limit is %d", what, length, maxNameLength)
	}
	for _, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune(punctuation, r) {
			return errorf(ErrInvalid, "the %s %q has %q in it: use only letters, digits and %s", what, name, r, punctuation)
		}
	}
	return nil
}

// checkLabel refuses NUL as well as bad UTF-8, since labels travel in JSON and in the environment.
func checkLabel(what, label string) error {
	if len(label) > maxLabelBytes {
		return errorf(ErrTooLarge, "the %s has %d bytes, and the limit is %d", what, len(label), maxLabelBytes)
	}
	if !utf8.ValidString(label) || strings.ContainsRune(label, 0) {
		return errorf(ErrInvalid, "the %s %q must be UTF-8 text without NUL", what, label)
	}
	return nil
}

func checkHeaders(headers map[string]string) error {
	if len(headers) > maxHeaders {
		return errorf(ErrTooLarge, "there are %d headers, and the limit is %d", len(headers), maxHeaders)
	}
	size := 0
	for name, value := range headers {
		if name == "" {
			return errorf(ErrInvalid, "a header has no name")
		}
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return errorf(ErrInvalid, "the header %.40q must be UTF-8 text", name)
		}
		size += len(name) + len(value)
	}
	if size > maxHeaderBytes {
		return errorf(ErrTooLarge, "the headers have %d bytes in all, and the limit is %d", size, maxHeaderBytes)
	}
	return nil
}

func checkBody(queue string, body []byte, limit int) error {
	if len(body) > limit {
		return errorf(ErrTooLarge, "the body has %d bytes, and the limit of queue %q is %d: duectl set --max-body raises it, up to 16MiB",
			len(body), queue, limit)
	}
	return nil
}

func checkDuration(what string, d time.Duration) error {
	if d < 0 {
		return errorf(ErrInvalid, "the %s is negative (%v)", what, d)
	}
	if d > maxDelay {
		return errorf(ErrInvalid, "the %s is past the limit of 100 years", what)
	}
	return nil
}

// errorText is what is stored of a handler's error.
func errorText(err error) string {
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// millis rounds up, so that nothing is early.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func duration(milliseconds int64) time.Duration {
	return time.Duration(milliseconds) * time.Millisecond
}

// instant is the zero time for 0.
func instant(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds)
}
