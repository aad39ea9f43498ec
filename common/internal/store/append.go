package store

import (
	"bytes"
	"context"
	"strconv"
	"strings"
)

var appendScript = newDurableScript("append")

// Plain is a message that is due now, and has no key or TTL. It costs a stream entry and nothing else.
type Plain struct {
	Fields Fields
	Body   []byte
}

func (p Plain) size() int { return len(p.Fields) + len(p.Body) }

func detachPlain(messages []Plain) []Plain {
	copies := make([]Plain, len(messages))
	for i, message := range messages {
		copies[i] = Plain{message.Fields, bytes.Clone(message.Body)}
	}
	return copies
}

// Append is Send for plain messages, at a fraction of its cost. It stops, with the outcome Full,
// at whatever is out of the ordinary, such as a full shard or new settings.
func (s *Shard) Append(ctx context.Context, messages []Plain) ([]Sent, error) {
	return s.appends.doAll(ctx, messages, Plain.size, func(last Sent) bool { return last.Outcome == Full })
}

// appendBatch stores at most MaxBatch messages. Their entry ids differ, so one nonce will do.
func (s *Shard) appendBatch(ctx context.Context, messages []Plain) ([]Sent, error) {
	nonce := NewNonce()
	args := append(make([]any, 0, 3+len(messages)), len(messages))
	for start, end := 0, 0; start < len(messages); start = end {
		fields := messages[start].Fields
		for end < len(messages) && messages[end].Fields == fields {
			end++
		}
		args = append(args, `{"nonce":"`+nonce+`"`+string(fields)+`}`, end-start)
		for _, message := range messages[start:end] {
			args = append(args, message.Body)
		}
	}
	reply, err := s.runOnce(ctx, appendScript, args...)
	if err != nil {
		return nil, err
	}
	return s.parseAppended(reply, nonce, len(messages)), nil
}

// parseAppended cuts all the IDs from one string, as allocating each would take longer than the rest.
func (s *Shard) parseAppended(reply, nonce string, count int) []Sent {
	first, digits, _ := strings.Cut(reply, " ")
	stored, _ := strconv.Atoi(digits)
	milliseconds, digits, _ := strings.Cut(first, "-")
	sequence, _ := strconv.ParseUint(digits, 10, 64)
	due, prefix := entryTime(first), strconv.Itoa(s.Index)+"-"+milliseconds+"-"

	var ids strings.Builder
	ids.Grow(stored * (len(prefix) + max(len(digits), 3) + 2 + len(nonce)))
	var number [20]byte
	results := make([]Sent, count)
	for i := range results {
		results[i].Outcome = Full
		if i < stored {
			start := ids.Len()
			ids.WriteString(prefix)
			ids.Write(strconv.AppendUint(number[:0], sequence+uint64(i), 10))
			ids.WriteByte('-')
			ids.WriteString(nonce)
			results[i] = Sent{Outcome: Created, ID: ids.String()[start:], Due: due}
		}
	}
	return results
}
