package measure

import (
	"errors"
	"testing"
)

func TestEveryMessageIsAccountedFor(t *testing.T) {
	for name, test := range map[string]struct {
		failOnce bool
		handled  []int
		ok       bool
	}{
		"each once":                  {handled: []int{1, 0}, ok: true},
		"one lost":                   {handled: []int{0}},
		"one twice, and one lost":    {handled: []int{0, 0}},
		"one again after the last":   {handled: []int{0, 1, 0}},
		"one that was not sent":      {handled: []int{0, 2}},
		"each retried":               {failOnce: true, handled: []int{0, 1, 1, 0}, ok: true},
		"one retried in both places": {failOnce: true, handled: []int{0, 1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w := work{Count: 2, FailOnce: test.failOnce}
			recorder := newRecorder(w)
			seen := map[int]bool{}
			for _, message := range test.handled {
				err := recorder.handle(body(message))
				if failed := err != nil; failed != (test.failOnce && !seen[message]) {
					t.Errorf("handling message %d gave %v", message, err)
				}
				seen[message] = true
			}
			calls, err := recorder.result()
			if err := errors.Join(err, w.check(calls)); (err == nil) != test.ok {
				t.Errorf("the accounting gave %v", err)
			}
		})
	}
}
