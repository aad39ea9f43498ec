package topic

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzMatchAgreesWithARegexp(f *testing.F) {
	for _, pattern := range []string{"a", "a.b", "*", "#", "a.*", "a.#", "#.b", "*.*", "a.#.b", "#.*.#", "#.a.#.a", strings.Repeat("#.", 100) + "b"} {
		for _, topic := range []string{"a", "b", "a.b", "a.a", "a.b.b", "a.x.y.b", "ab", "订单.b", strings.Repeat("a.", 100) + "a"} {
			f.Add(pattern, topic)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, topic string) {
		if CheckPattern(pattern) != nil || Check(topic) != nil {
			return
		}
		expression := strings.NewReplacer(`\*\.`, `[^.]+\.`, `#\.`, `([^.]+\.)*`).Replace(regexp.QuoteMeta(pattern + "."))
		if got, want := Match(pattern, topic), regexp.MustCompile("^"+expression+"$").MatchString(topic+"."); got != want {
			t.Errorf("Match(%q, %q) is %t", pattern, topic, got)
		}
	})
}

func TestCheck(t *testing.T) {
	for _, pattern := range []string{"", "a..b", ".a", "a b", "a*", "##", "a\n", "\xff", strings.Repeat("a", 256)} {
		if CheckPattern(pattern) == nil {
			t.Errorf("the pattern %q passed", pattern)
		}
	}
	if CheckPattern("订单.*.#") != nil || Check("订单.paid") != nil || Check("a.*") == nil {
		t.Error("a pattern may have wildcards, and a topic may not")
	}
}
