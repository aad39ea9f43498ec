package store

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
)

// The fields of a stream entry that this package wrote.
const (
	envelopeField = "_due"
	bodyField     = "body"
)

// Envelope is all that is stored of a message besides its body. Times are in milliseconds.
type Envelope struct {
	// A plain message is stored with only a Nonce, and takes its ID and Due from its entry id.
	Nonce string `json:"nonce,omitempty"`
	ID    string `json:"id,omitempty"`
	Due   int64  `json:"due,omitempty"`

	Key     string            `json:"key,omitempty"`
	Kind    string            `json:"kind,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`

	Dedupe      int64 `json:"dedupe,omitempty"`
	MaxAttempts int   `json:"max_attempts,omitempty"`
	BackoffMin  int64 `json:"backoff_min,omitempty"`
	BackoffMax  int64 `json:"backoff_max,omitempty"`

	Spent  int    `json:"spent,omitempty"` // attempts
	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`
	Died   int64  `json:"died,omitempty"`

	// Foreign marks an entry that another client wrote.
	Foreign bool `json:"foreign,omitempty"`
}

// Message is a message as read from Redis.
type Message struct {
	Envelope
	Body []byte
	// Malformed says why the message cannot be delivered, if it cannot.
	Malformed string
}

const (
	nonceAlphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	nonceLength   = 8
	// Most envelopes are a nonce between these two, and are written and read without encoding/json.
	barePrefix, bareSuffix = `{"nonce":"`, `"}`
)

// NewNonce returns the random end of an ID. It tells apart messages with one entry id, which Redis
// can give out again after a failover.
func NewNonce() string {
	var nonce [nonceLength]byte
	random := rand.Uint64()
	for i := range nonce {
		nonce[i] = nonceAlphabet[random%uint64(len(nonceAlphabet))]
		random /= uint64(len(nonceAlphabet))
	}
	return string(nonce[:])
}

// encode is for new messages, whose remaining fields are unset.
func (e *Envelope) encode() string {
	if e.Due == 0 && e.Key == "" && e.Kind == "" && len(e.Headers) == 0 &&
		e.MaxAttempts == 0 && e.BackoffMin == 0 && e.BackoffMax == 0 {
		return barePrefix + e.Nonce + bareSuffix
	}
	return string(must(json.Marshal(e)))
}

func (m *Message) decode(envelope, body []byte) {
	m.Body = body
	if nonce, ok := bareNonce(envelope); ok {
		m.Nonce = nonce
		return
	}
	err := json.Unmarshal(envelope, &m.Envelope)
	switch {
	case err != nil || m.Nonce == "" && (m.ID == "" || m.Due == 0) || m.Spent < 0:
		m.Malformed = "its " + envelopeField + " field is not an envelope"
	case m.Foreign:
		m.interpretForeign(unpackFields(body))
	}
}

func bareNonce(envelope []byte) (string, bool) {
	const end = len(barePrefix) + nonceLength
	if len(envelope) != end+len(bareSuffix) || string(envelope[:len(barePrefix)]) != barePrefix || string(envelope[end:]) != bareSuffix {
		return "", false
	}
	nonce := string(envelope[len(barePrefix):end])
	return nonce, !strings.ContainsAny(nonce, `"\`)
}

// ParseID returns the shard and the send time, in milliseconds, that a message ID contains.
func ParseID(id string) (shard int, sent int64, ok bool) {
	parts := strings.Split(id, "-")
	if len(parts) != 4 || parts[3] == "" || strings.Trim(parts[3], nonceAlphabet) != "" {
		return 0, 0, false
	}
	index, shardErr := strconv.ParseUint(parts[0], 10, 16)
	_, timeErr := strconv.ParseUint(parts[1], 10, 64)
	_, sequenceErr := strconv.ParseUint(parts[2], 10, 64)
	return int(index), entryTime(parts[1]), shardErr == nil && timeErr == nil && sequenceErr == nil
}

// lastTime is the end of the year 9999. Another client can choose a later entry id.
const lastTime = 253_402_300_799_999

func entryTime(entry string) int64 {
	milliseconds, _, _ := strings.Cut(entry, "-")
	time, _ := strconv.ParseInt(milliseconds, 10, 64) // Out of range gives the largest.
	return min(time, lastTime)
}

// CompareEntries orders entry ids as Redis does. Of two numbers, the longer is the greater.
func CompareEntries(a, b string) int {
	dashA, dashB := strings.IndexByte(a, '-'), strings.IndexByte(b, '-')
	if dashA != dashB {
		return dashA - dashB
	}
	return cmp.Or(strings.Compare(a[:dashA], b[:dashB]), len(a)-len(b), strings.Compare(a, b))
}
