package importer

import (
	"slices"
	"testing"
)

func TestParseRanges(t *testing.T) {
	for text, want := range map[string]string{
		"7": "7", "9-, 1-3,4,2": "1-4,9-", "5-,7-9": "5-", "": "", "0": "", "3-2": "", "-4": "", "1,,2": "", "1-2-3": "",
	} {
		if got, err := ParseRanges(text); got.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %v, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzRanges(f *testing.F) {
	f.Add("7,10-20,1001-", 15)
	f.Fuzz(func(t *testing.T, text string, row int) {
		ranges, err := ParseRanges(text)
		if err != nil || row < 1 || row == noEnd {
			return
		}
		if again, err := ParseRanges(ranges.String()); err != nil || !slices.Equal(again, ranges) {
			t.Fatalf("%v came back as %v, %v", ranges, again, err)
		}
		if later := ranges.after(row); later != nil && (later.has(row) || later.has(row+1) != ranges.has(row+1)) {
			t.Fatalf("%v after %d is %v", ranges, row, later)
		}
	})
}
