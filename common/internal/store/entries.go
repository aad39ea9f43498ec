package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
)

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
	var last sharedEnvelope
	for i := range entries {
		r.length()
		id := string(r.bulk())
		fields = fields[:0]
		for range r.length() {
			fields = append(fields, r.bulk())
		}
		s.fillEntry(&entries[i], id, fields, &last)
		if i > 0 {
			entries[i].follows = entries[i-1].EntryID
		}
	}
	return entries, r.err
}

// sharedEnvelope is that of the last plain entry. All the messages of a batch share theirs.
type sharedEnvelope struct {
	text  []byte
	entry *Entry
}

func (s *Shard) fillEntry(entry *Entry, id string, fields [][]byte, last *sharedEnvelope) {
	entry.EntryID = id
	ours := len(fields) == 4 && string(fields[0]) == envelopeField && string(fields[2]) == bodyField
	switch {
	case ours && last.entry != nil && bytes.Equal(fields[1], last.text):
		entry.Envelope, entry.Body = last.entry.Envelope, fields[3]
		entry.ID, entry.Due, entry.Headers = "", 0, maps.Clone(entry.Headers)
	case ours:
		entry.decode(fields[1], fields[3])
		if entry.ID == "" && entry.Due == 0 && entry.Malformed == "" && !entry.Foreign {
			*last = sharedEnvelope{fields[1], entry}
		}
	default:
		entry.Nonce = s.foreignNonce
		entry.interpretForeign(fields)
	}
	entry.indexed = entry.ID != ""
	if !entry.indexed {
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
		length = 10*length + int(digit-'0')
		if digit < '0' || digit > '9' || length > len(r.rest) {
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
