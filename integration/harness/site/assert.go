package site

import (
	"encoding/json"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/duestream/duestream/common/mqtest"
)

// OK ends the test if there is an error.
func (s *Site) OK(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Equal ends the test if two values differ. Nil and empty count as equal.
func Equal[T any](s *Site, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("(-want +got):\n%s", diff)
	}
}

// Contains ends the test if a text lacks some words.
func (s *Site) Contains(text, words string) {
	s.Helper()
	if !strings.Contains(text, words) {
		s.Fatalf("no %q in:\n%s", words, text)
	}
}

// WaitFor returns once a condition holds, and ends the test if it has not within a minute.
func (s *Site) WaitFor(what string, condition func() bool) {
	s.Helper()
	mqtest.WaitFor(s.T, what, condition)
}

// Decode parses JSON, and ends the test if it cannot.
func Decode[T any](s *Site, text string) (value T) {
	s.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.Fatalf("%v in %q", err, text)
	}
	return value
}
