package cron

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestNext(t *testing.T) {
	const york, layout = "America/New_York", "2006-01-02 15:04 -0700"
	for name, test := range map[string]struct {
		expression, zone string
		times            []string // a start, and the ticks that follow it
	}{
		"in a zone":           {"0 3 * * *", "Asia/Shanghai", []string{"2027-01-01 03:00 +0800", "2027-01-02 03:00 +0800"}},
		"UTC by default":      {"@daily", "", []string{"2027-01-01 03:00 +0800", "2027-01-01 00:00 +0000"}},
		"either day field":    {"0 0 13 * FRI", "", []string{"2027-01-09 00:00 +0000", "2027-01-13 00:00 +0000", "2027-01-15 00:00 +0000"}},
		"Sunday as 7":         {"0 0 * * 7", "", []string{"2027-01-01 00:00 +0000", "2027-01-03 00:00 +0000"}},
		"a leap day":          {"0 0 29 2 *", "", []string{"2096-03-01 00:00 +0000", "2104-02-29 00:00 +0000"}},
		"a skipped time":      {"30 2 * * *", york, []string{"2027-03-13 02:30 -0500", "2027-03-14 03:00 -0400", "2027-03-15 02:30 -0400"}},
		"two skipped times":   {"15,45 2 * * *", york, []string{"2027-03-14 00:00 -0500", "2027-03-14 03:00 -0400", "2027-03-15 02:15 -0400"}},
		"a skipped midnight":  {"0 0 * * *", "America/Havana", []string{"2027-03-13 00:00 -0500", "2027-03-14 01:00 -0400", "2027-03-15 00:00 -0400"}},
		"a repeated time":     {"30 1 * * *", york, []string{"2027-11-06 01:30 -0400", "2027-11-07 01:30 -0400", "2027-11-08 01:30 -0500"}},
		"in the repeat":       {"30 1 * * *", york, []string{"2027-11-07 01:10 -0500", "2027-11-08 01:30 -0500"}},
		"repeated, east":      {"30 2 * * *", "Europe/Berlin", []string{"2027-10-31 00:00 +0200", "2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		"hourly, in spring":   {"30 * * * *", york, []string{"2027-03-14 01:30 -0500", "2027-03-14 03:30 -0400"}},
		"hourly, in autumn":   {"30 * * * *", york, []string{"2027-11-07 00:30 -0400", "2027-11-07 01:30 -0400", "2027-11-07 01:30 -0500", "2027-11-07 02:30 -0500"}},
		"a half-hour change":  {"15 2 * * *", "Australia/Lord_Howe", []string{"2027-10-02 02:15 +1030", "2027-10-03 02:30 +1100", "2027-10-04 02:15 +1100"}},
		"seconds, when given": {"0 */20 * * * *", "", []string{"2027-01-01 00:00 +0000", "2027-01-01 00:20 +0000"}},
	} {
		schedule, err := Parse(test.expression, test.zone)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		at, _ := time.Parse(layout, test.times[0])
		for _, text := range test.times[1:] {
			at = schedule.Next(at)
			if want, err := time.Parse(layout, text); err != nil || !at.Equal(want) {
				t.Errorf("%s: got %v, want %s", name, at, text)
			}
		}
	}
}

func TestParseErrors(t *testing.T) {
	for words, arguments := range map[string][2]string{
		"is wrong": {"61 * * * *"}, "never matches": {"0 0 30 2 *"}, "use every": {"@every 5s"}, "apart from": {"TZ=UTC 0 0 * * *"},
		`zone "Mars/Olympus"`: {"@daily", "Mars/Olympus"}, `zone "Local"`: {"@daily", "Local"},
	} {
		if _, err := Parse(arguments[0], arguments[1]); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", arguments, err, words)
		}
	}
}
