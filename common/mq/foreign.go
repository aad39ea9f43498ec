package mq

import (
	"cmp"
	"errors"

	"github.com/duestream/duestream/common/internal/store"
)

// vet refuses an entry that another client wrote, if no send would have accepted it.
func vet(queue *store.Queue, entry *store.Entry) (store.Verdict, error) {
	if entry.Malformed != "" {
		return store.Malformed, errors.New("the entry is malformed: " + entry.Malformed)
	}
	if !entry.Foreign {
		return "", nil
	}
	err := cmp.Or(checkBody(queue.Name, entry.Body, queue.Settings.MaxBody), checkForeign(&entry.Message))
	if errors.Is(err, ErrTooLarge) {
		return store.Oversized, err
	}
	return store.Malformed, err
}

// checkForeign holds another client's entry to the limits that are the same in every queue.
func checkForeign(message *store.Message) error {
	if !message.Foreign {
		return nil
	}
	return cmp.Or(checkLabel("kind", message.Kind), checkHeaders(message.Headers))
}
