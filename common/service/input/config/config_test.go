package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "d.yml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := Load(name)
	if err != nil {
		return nil, err
	}
	return file, file.Check()
}

func TestValuesStayTheTextThatWasWrittenHoweverTheFileIsSaved(t *testing.T) {
	t.Setenv("TEXT", "a: [b] #c")
	text := `# 订单
schedules:
  010: &base {queue: q, every: 1m, body: no, kind: 1.10, headers: {a: "${TEXT}", b: '$${TEXT} $TEXT', 'c d': "\t\"订单\""}}
  other:
    <<: *base
    body: |
      two
      lines
`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), utf16, "---\n" + text} {
		file, err := load(t, saved)
		if err != nil {
			t.Fatal(err)
		}
		base, other := file.Schedules["010"], file.Schedules["other"]
		got := strings.Join([]string{base.Body, base.Kind, base.Headers["a"], base.Headers["b"], base.Headers["c d"], other.Body, other.Queue}, "|")
		if want := "no|1.10|a: [b] #c|${TEXT} $TEXT|\t\"订单\"|two\nlines\n|q"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWaitReplicasMayBeZeroAsItsOptionMay(t *testing.T) {
	for text, want := range map[string]Count{"0": 0, "2": 2} {
		if file, err := load(t, "wait_replicas: "+text); err != nil || file.WaitReplicas != want {
			t.Errorf("%s gave %+v, %v", text, file, err)
		}
	}
}

func TestAFilePastTheLimitIsNotCutShort(t *testing.T) {
	if _, err := load(t, "{}\r\n#"+strings.Repeat("x", maxFileSize)); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("got %v", err)
	}
}

var mistakes = map[string]string{
	"":                                    "is empty",
	"# only a comment":                    "is empty",
	"queues: {}\n---\nqueues: {}":         "several YAML documents",
	"queue: {}":                           ":1: queue: there is no such key: the nearest is queues",
	"queues:\n  q: {max-attempts: 1}":     ":2: queues.q.max-attempts: there is no such key: the nearest is max_attempts",
	"queues:\n  q: {}\n  q: {}":           ":3: mapping key \"q\" already defined",
	"queues: [q]":                         "must be keys and values",
	"queues:\n  q:\n    ttl: 30":          ":3: queues.q.ttl: it has no unit",
	"queues:\n  q:\n    ttl: [1s, 2s]":    "single value",
	"queues:\n  q:\n    bind: #":          "quote a value that starts with #",
	"queues:\n  q:\n    bind: *.paid":     "quote a value that starts with *",
	"queues:\n  a b: {}":                  ":2: queues.a b: the queue name",
	"queues: {q: {ttl: '${UNSET_HERE}'}}": "UNSET_HERE is not set",
	"schedules: {s: {body: {a: 1}}}":      "quote one that starts with {",
	"schedules: {s: {every: 1s}}":         "queue name is empty",
	"schedules: &a {s: {<<: *a}}":         "no such key",
	"mail: {source: {timeout: -1s}}":      "cannot be negative",
	"queues: &a {<<: *a}":                 "keys and values",
	"\n\n# \xb6\xa9\xb5\xa5":              ":3: this is not UTF-8",
}

func TestMistakesNameTheirPlaceAndCause(t *testing.T) {
	for text, words := range mistakes {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", text, err, words)
		}
	}
}

func FuzzEveryErrorNamesTheFile(f *testing.F) {
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := load(t, text); err != nil && !strings.Contains(err.Error(), "d.yml") {
			t.Errorf("%q gave %v", text, err)
		}
	})
}
