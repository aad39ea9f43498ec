package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	hintingScript = newPlainScript("hinting", "1")
	confirmScript = durable(newPlainScript("confirm", "1"))
)

// Entry is a message that a consumer has read, and now holds.
type Entry struct {
	Message
	EntryID    string
	Checkpoint []byte // set by Prepare
	indexed    bool
	follows    string // the id of the entry just before it in the stream, if they were read together
}

// unrepeated keeps go-redis from repeating a read whose reply was lost. The repeat would succeed,
// and hide that the first one's entries are pending too.
type unrepeated struct{ *redis.RawCmd }

func (unrepeated) NoRetry() bool { return true }

// Read takes up to count ready messages for a consumer, and waits for the first one if block is
// positive. After an error, the consumer may hold entries that it has not seen: see Held.
func (s *Shard) Read(ctx context.Context, consumer string, count int, block time.Duration) ([]Entry, error) {
	words := append(make([]any, 0, 11), "xreadgroup", "group", group, consumer, "count", count)
	if block > 0 {
		words = append(words, "block", max(block.Milliseconds(), 1))
	}
	words = append(words, "streams", s.stream, ">")

	// The raw reply costs one allocation where the typed one costs nine for each entry, and it
	// keeps the order and repeats of a foreign entry's fields.
	cmd := redis.NewRawCmd(ctx, words...)
	cmd.SetFirstKeyPos(int8(len(words) - 2)) //nolint:gosec // At most 9.
	if err := s.process(ctx, unrepeated{cmd}); err != nil {
		return nil, classify(err)
	}
	if reply := cmd.Val(); reply[0] == '-' {
		return nil, s.explainRefusal(ctx, string(bytes.TrimSpace(reply[1:])))
	}
	return s.parseEntries(cmd.Val())
}

// Confirm waits until the replicas have a read, if they are to be waited for. If a message ran before
// its send was safe, a failover could have it sent again under another ID.
func (s *Shard) Confirm(ctx context.Context, consumer string, entries []Entry) error {
	if len(entries) == 0 || s.store.waitReplicas == 0 {
		return nil
	}
	held, err := s.run(ctx, confirmScript, anyRevision, consumer, entries[len(entries)-1].EntryID).Bool()
	if err == nil && !held {
		return ErrStale
	}
	return err
}

// explainRefusal handles an error that reached go-redis as data. A write that changes nothing
// meets the same fault in a way that go-redis sees, so that it follows a slot or a new master.
func (s *Shard) explainRefusal(ctx context.Context, refusal string) error {
	if err := s.store.rdb.XAck(ctx, s.stream, group, "0-0").Err(); err != nil {
		return classify(err)
	}
	return classify(replyError(refusal))
}

type replyError string

func (e replyError) Error() string { return string(e) }
func (replyError) RedisError()     {}

// parseEntries reads XREADGROUP's reply for one stream, in RESP2 or RESP3.
func (s *Shard) parseEntries(reply []byte) ([]Entry, error) {
	r := respReader{rest: reply}
	isMap := reply[0] == '%'
	if r.length() <= 0 {
		return nil, r.err
	}
	if !isMap {
		r.length()
	}
	r.bulk() // the stream's name
	entries := make([]Entry, max(r.length(), 0))
	var fields [][]byte
	for i := range entries {
		r.length()
		id := string(r.bulk())
		fields = fields[:0]
		for range r.length() {
			fields = append(fields, r.bulk())
		}
		if s.fillEntry(&entries[i], id, fields); i > 0 {
			entries[i].follows = entries[i-1].EntryID
		}
	}
	return entries, r.err
}

func (s *Shard) fillEntry(entry *Entry, id string, fields [][]byte) {
	entry.EntryID = id
	if len(fields) == 4 && string(fields[0]) == envelopeField && string(fields[2]) == bodyField {
		entry.decode(fields[1], fields[3])
	} else {
		entry.Nonce = s.foreignNonce
		entry.interpretForeign(fields)
	}
	if entry.indexed = entry.ID != ""; !entry.indexed {
		entry.ID, entry.Due = s.messageID(id, entry.Nonce), entryTime(id)
	}
}

// respReader walks a reply that go-redis has already found to be well framed.
type respReader struct {
	rest []byte
	err  error
}

var errUnexpectedReply = errors.New("unexpected reply to XREADGROUP")

// length reads the header of an array, a map or a string. A null has length -1.
func (r *respReader) length() int {
	end := bytes.IndexByte(r.rest, '\r')
	if end < 1 || end+2 > len(r.rest) {
		r.err = errUnexpectedReply
		return -1
	}
	header := r.rest[:end]
	r.rest = r.rest[end+2:]
	if len(header) == 1 || header[1] == '-' {
		return -1
	}
	length := 0
	for _, digit := range header[1:] {
		if length = 10*length + int(digit-'0'); digit < '0' || digit > '9' || length > len(r.rest) {
			r.err = fmt.Errorf("%w: %.40q", errUnexpectedReply, header)
			return -1
		}
	}
	return length
}

// bulk's result has no spare capacity, so a handler that appends to a body cannot reach the next.
func (r *respReader) bulk() []byte {
	length := r.length()
	if length < 0 || length+2 > len(r.rest) {
		r.err = errUnexpectedReply
		return nil
	}
	value := r.rest[:length:length]
	r.rest = r.rest[length+2:]
	return value
}

// AskForHints has the shard send HintReady from now on. Consumers that block in Read need none.
func (s *Shard) AskForHints(ctx context.Context) error {
	return s.run(ctx, hintingScript, anyRevision).Err()
}

// Held lists the ids of the entries that a consumer holds.
func (s *Shard) Held(ctx context.Context, consumer string, limit int) ([]string, error) {
	cmd := redis.NewXPendingExtCmd(ctx, "xpending", s.stream, group, "-", "+", limit, consumer)
	if err := s.process(ctx, cmd); err != nil && !errors.Is(err, redis.Nil) {
		return nil, classify(err)
	}
	pending := cmd.Val()
	ids := make([]string, len(pending))
	for i, entry := range pending {
		ids[i] = entry.ID
	}
	return ids, nil
}
