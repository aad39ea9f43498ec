package importer

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/duestream/duestream/common/service/input/units"
)

// Ranges is a set of row numbers, as spans that are in order and do not touch.
type Ranges []span

type span struct{ first, last int }

// noEnd is the last row of a span that runs to the end of the file.
const noEnd = math.MaxInt

// ParseRanges reads rows such as 7,10-20,1001-.
func ParseRanges(text string) (Ranges, error) {
	var spans []span
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		first, err := units.ParsePositive(from)
		last := first
		if isRange && strings.TrimSpace(to) == "" {
			last = noEnd
		} else if isRange && err == nil {
			last, err = units.ParsePositive(to)
		}
		if err != nil || last < first {
			return nil, errors.New("it is not a list of rows such as 7,10-20,1001-")
		}
		spans = append(spans, span{first, last})
	}
	return merge(spans), nil
}

func merge(spans []span) (merged Ranges) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.first, b.first) }) {
		if end := len(merged) - 1; end >= 0 && s.first-1 <= merged[end].last {
			merged[end].last = max(merged[end].last, s.last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// has, endsBefore and after take nil for every row.
func (r Ranges) has(row int) bool {
	i, _ := slices.BinarySearchFunc(r, row, func(s span, row int) int { return cmp.Compare(s.last, row) })
	return r == nil || i < len(r) && r[i].first <= row
}

func (r Ranges) endsBefore(row int) bool { return r != nil && r[len(r)-1].last < row }

func (r Ranges) after(row int) (later Ranges) {
	if r == nil {
		return Ranges{{row + 1, noEnd}}
	}
	for _, s := range r {
		if s.last > row {
			later = append(later, span{max(s.first, row+1), s.last})
		}
	}
	return later
}

// String writes what [ParseRanges] reads.
func (r Ranges) String() string {
	parts := make([]string, len(r))
	for i, s := range r {
		parts[i] = strconv.Itoa(s.first)
		if s.last == noEnd {
			parts[i] += "-"
		} else if s.last > s.first {
			parts[i] += "-" + strconv.Itoa(s.last)
		}
	}
	return strings.Join(parts, ",")
}

// MarshalText gives the same form in JSON.
func (r Ranges) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
