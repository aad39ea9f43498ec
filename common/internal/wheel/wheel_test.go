package wheel

import (
	"cmp"
	"flag"
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// span draws a number of ticks from any level: from one tick to a thousand years of milliseconds.
var span = rapid.Custom(func(t *rapid.T) uint64 {
	return rapid.Uint64Range(0, 1<<rapid.IntRange(0, 45).Draw(t, "bits")).Draw(t, "ticks")
})

func TestWheelAgreesWithASortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var wheel Wheel[int]
		var now uint64
		times := map[int]uint64{}
		byTime := func(a, b int) int { return cmp.Compare(times[a], times[b]) }
		key := rapid.IntRange(0, 20)

		advance := func(t *rapid.T, to uint64) {
			now = to
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(times)), func(k int) bool { return times[k] > now })
			got := wheel.Advance(now)
			if !slices.IsSortedFunc(got, byTime) || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
				t.Fatalf("at %d the wheel fired %v, want %v in the order of %v", now, got, want, times)
			}
			for _, k := range got {
				delete(times, k)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				k, at := key.Draw(t, "key"), now+span.Draw(t, "delay")
				wheel.Set(k, at)
				times[k] = at
			},
			"set in the past": func(t *rapid.T) {
				k := key.Draw(t, "key")
				wheel.Set(k, now-min(now, span.Draw(t, "ago")))
				times[k] = now
			},
			"remove": func(t *rapid.T) {
				k := key.Draw(t, "key")
				wheel.Remove(k)
				delete(times, k)
			},
			"jump": func(t *rapid.T) { advance(t, now+span.Draw(t, "by")) },
			"sleep until one fires": func(t *rapid.T) {
				for wakeups, before := 0, len(times); before > 0 && len(times) == before; wakeups++ {
					if wakeups > levels {
						t.Fatalf("woke %d times for one timer", wakeups)
					}
					next, _ := wheel.Next()
					advance(t, next)
				}
			},
			"": func(t *rapid.T) {
				next, ok := wheel.Next()
				if ok != (len(times) > 0) || ok && (next < now || next > slices.Min(slices.Collect(maps.Values(times)))) {
					t.Fatalf("at %d Next is %d, %t with timers %v", now, next, ok, times)
				}
			},
		})
	})
}

func TestTheLastTickIsReachable(t *testing.T) {
	var wheel Wheel[string]
	wheel.Set("last", math.MaxUint64)
	if due := wheel.Advance(math.MaxUint64 - 1); len(due) != 0 {
		t.Fatalf("fired %v a tick early", due)
	}
	if due := wheel.Advance(math.MaxUint64); !slices.Equal(due, []string{"last"}) {
		t.Fatalf("fired %v, want last", due)
	}
}
