package mailconfig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/config"
)

func load(t *testing.T, text string) *config.File {
	t.Helper()
	name := filepath.Join(t.TempDir(), "d.yml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := config.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTheSectionHasItsDefaultsAndTheAnchorsBeforeIt(t *testing.T) {
	file := load(t, `queues: {q: {ttl: &t 5s}}
mail: {roster: users.csv, every: *t, source: {protocol: imap}}
handlers: {q: {timeout: &t 9s}}`)
	got, err := Read(file)
	if err != nil {
		t.Fatal(err)
	}
	if got.Roster != filepath.Join(file.Dir(), "users.csv") || got.Every != 5*time.Second || got.ReloadEvery != time.Minute || got.Concurrency != 50 {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesInTheSectionNameTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		"mail: [a]":                             "d.yml:1: mail: it must be keys and values",
		"mail:\n  source: {timeout: -1s}":       "d.yml:2: mail.source.timeout: a duration cannot be negative",
		"mail:\n  source:\n    protocols: imap": "d.yml:3: mail.source.protocols: there is no such key: the nearest is protocol",
		"mail:\n  every: ${UNSET_HERE}":         "d.yml:2: mail.every: the variable UNSET_HERE is not set",
		"\nmail:":                               "d.yml:2: mail: it needs exactly one of roster",
		"\nmail:\n  roster: users.csv":          "d.yml:2: mail.source.protocol is",
	} {
		section, err := Read(load(t, text))
		if err == nil {
			err = section.Check()
		}
		if !errors.Is(err, mq.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
