package mail

import (
	"encoding/json"
	"fmt"
)

// MaxStateSize bounds [Changes.State].
const MaxStateSize = 256 << 10

// Owner is whom a state is good for.
type Owner struct {
	Protocol string `json:"protocol"`
	Mailbox  string `json:"mailbox"`
}

type envelope[T any] struct {
	Owner
	State T `json:"state"`
}

// LoadState returns the zero T, and so a fresh start, for a state that is empty, damaged or another owner's.
func LoadState[T any](owner Owner, saved []byte) (state T) {
	var e envelope[T]
	if err := json.Unmarshal(saved, &e); err != nil || e.Owner != owner {
		return state
	}
	return e.State
}

// SaveState is the reverse of [LoadState].
func SaveState[T any](owner Owner, state T) ([]byte, error) {
	saved, err := json.Marshal(envelope[T]{Owner: owner, State: state})
	if len(saved) > MaxStateSize {
		return nil, fmt.Errorf("the mailbox's sync state takes %d bytes, and the limit is %d: move old mail out of the inbox", len(saved), MaxStateSize)
	}
	return saved, err
}
