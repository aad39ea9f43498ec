package mail

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// maxSightings take 200 KB of a state, and leave the rest to the server's cursor.
	maxSightings = 7500
	// keptSightings leaves room between rounds, so that a resync does not forget what it has yet to list.
	keptSightings = 4000
	sightingSize  = 20
)

// A sighting knows a mail by two digests: an update may bring only the ID, and a move may change it.
type sighting struct {
	ID      uint64
	Headers uint64 // 0 without a Message-ID
	At      uint32
}

type sightings []sighting

// add reports whether the item was unknown.
func (s *sightings) add(item Item) bool {
	next := sighting{ID: digest(item.ID), At: uint32(min(max(item.ReceivedAt.Unix(), 0), math.MaxUint32))} //nolint:gosec // It is clamped.
	if item.MessageID != "" {
		next.Headers = digest(item.MessageID, item.From, item.Subject)
	}
	if slices.ContainsFunc(*s, func(known sighting) bool { return known.ID == next.ID }) {
		return false
	}
	unknown := !slices.ContainsFunc(*s, next.isCopyOf)
	*s = append(*s, next)
	return unknown
}

// isCopyOf looks beyond the Message-ID, since some devices send every mail with the same one.
func (s sighting) isCopyOf(other sighting) bool {
	apart := time.Duration(max(s.At, other.At)-min(s.At, other.At)) * time.Second
	return s.Headers != 0 && s.Headers == other.Headers && apart < Window
}

// trim forgets the oldest beyond the limit, and returns the latest time among them, or 0.
func (s *sightings) trim(limit int) int64 {
	excess := len(*s) - limit
	if excess <= 0 {
		return 0
	}
	slices.SortStableFunc(*s, func(a, b sighting) int { return cmp.Compare(a.At, b.At) })
	forgotten := (*s)[excess-1].At
	*s = (*s)[excess:]
	return int64(forgotten)
}

func digest(parts ...string) uint64 {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return binary.BigEndian.Uint64(sum[:])
}

func (s sightings) MarshalText() ([]byte, error) {
	packed, err := binary.Append(nil, binary.BigEndian, []sighting(s))
	return base64.StdEncoding.AppendEncode(nil, packed), err
}

func (s *sightings) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(packed)%sightingSize != 0 {
		return errors.New("the record of seen mail is damaged")
	}
	*s = make(sightings, len(packed)/sightingSize)
	_, err = binary.Decode(packed, binary.BigEndian, []sighting(*s))
	return err
}
