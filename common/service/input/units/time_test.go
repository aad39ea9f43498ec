package units

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// spellings are by the time that they mean in Shanghai.
var spellings = map[string][]string{
	"2027-03-04 09:30:00": {
		"2027-03-04T09:30:00+08:00", "2027-03-04T01:30Z", "2027-03-04 09:30", "2027-03-04T09:30:00", " 2027/3/4 9:30 ", "2027.03.04 09:30:00",
		"2027-03-04 09:30:00+08", "2027-03-04T07:00:00+0530", "2027-03-03 20:30 -05:00", "2027-03-04 01:30 UTC", "2027-03-04 9:30 GMT+8",
		"2027-03-04 09:30:00 +0800 CST", "Thu Mar 04 2027 09:30:00 GMT+0800 (China Standard Time)", "Thu, 04 Mar 2027 01:30:00 GMT",
		"2027年3月4日 9:30", "2027年03月04日9时30分", "2027年3月4日 星期四 上午9点30分00秒", "２０２７／３／４　９：３０", "4 Mar 2027 9:30 AM",
		"04-MAR-2027 09:30", "March 4th, 2027 at 9:30\u202fa.m.", "20270304093000", "20270304T013000Z", "1804123800", "1804123800000",
	},
	"2027-03-04 00:00:00":     {"2027-03-04", "2027-03-04+08:00", "20270304", "2027年3月4日", "4 Mar 2027", "Mar 4, 2027 12:00 AM"},
	"2027-03-04 12:00:00":     {"2027-03-04 12 pm", "2027/3/4 下午12:00"},
	"2027-03-25 21:30:00":     {"25/03/2027 21:30", "3/25/2027 9:30:00 PM", "25.03.2027, 21:30", "2027/3/25 下午 9:30"},
	"2027-03-03 00:00:00":     {"03/03/2027"},
	"2027-03-04 09:30:00.125": {"2027-03-04 09:30:00.125", "2027-03-04 09:30:00,125", "1804123800.125", "1804123800125"},
}

// refusals have words that their errors must have, in New York.
var refusals = map[string]string{
	"03/04/2027": "day or the month", "3.4.2027 9:30": "day or the month", "3/4/27": "four digits", "4-Mar-27": "four digits",
	"46450": "serial number", "46450.39583": "serial number", "2027-03-14 02:30:00": "never comes in America/New_York",
	"2027-11-07 01:30": "-04:00 for the first or -05:00 for the second", "2027-03-04 09:30 CST": "several time zones",
	"2027-02-29": "no such date", "31/31/2027": "no such date", "4 Foo 2027": "no such date", "2027-03-04 24:00": "no such time",
	"2027-03-04 13:00 AM": "12-hour", "": "not a time", "soon": "not a time", "09:30": "not a time", "2027-03-04 9": "not a time",
	"2027-03-049:30": "not a time", "202703040930": "not a time", "2027-03-04 09:30 or so": "not a time", "1.80412E+12": "not a time",
}

func zoneNamed(tb testing.TB, name string) *time.Location {
	tb.Helper()
	zone, err := ParseZone(name)
	if err != nil {
		tb.Fatal(err)
	}
	return zone
}

func TestParseTimeReadsUsualSpellings(t *testing.T) {
	shanghai := zoneNamed(t, "Asia/Shanghai")
	for want, texts := range spellings {
		for _, text := range texts {
			if got, err := ParseTime(text, shanghai); err != nil || got.In(shanghai).Format(time.DateTime+".999") != want {
				t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestParseTimeDoesNotGuess(t *testing.T) {
	for text, words := range refusals {
		if got, err := ParseTime(text, zoneNamed(t, "America/New_York")); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, %v; want an error with %q", text, got, err, words)
		}
	}
	for _, text := range []string{"2027-03-04T09:30:00", "2027-03-04", "4 Mar 2027 9:30"} {
		if got, err := ParseTime(text, nil); err != ErrNoZone { //nolint:errorlint // Callers show it as it is.
			t.Errorf("%q in no zone gave %v, %v", text, got, err)
		}
	}
}

func TestParseTimeBesideAChangeOfTheClocks(t *testing.T) {
	for text, want := range map[string]string{
		"2027-03-14 01:59": "06:59", "2027-03-14 03:00": "07:00", "2027-11-07 00:59": "04:59", "2027-11-07 02:00": "07:00", "2027-11-07 01:30-05:00": "06:30",
	} {
		if got, err := ParseTime(text, zoneNamed(t, "America/New_York")); err != nil || got.UTC().Format("15:04") != want {
			t.Errorf("%q gave %v, %v; want %s in UTC", text, got, err, want)
		}
	}
}

func TestParseTimeInOrder(t *testing.T) {
	for order, want := range map[DateOrder]time.Month{DayFirst: time.April, MonthFirst: time.March} {
		if got, err := ParseTimeInOrder("03/04/2027", time.UTC, order); err != nil || got.Month() != want {
			t.Errorf("%s gave %v, %v; want %v", order, got, err, want)
		}
	}
	if got, err := ParseTimeInOrder("03/25/2027", time.UTC, DayFirst); err == nil {
		t.Errorf("a date in the other order gave %v", got)
	}
}

func TestParseZone(t *testing.T) {
	for name, want := range map[string]string{"UTC": "+00:00", "+08:00": "+08:00", "UTC-5": "-05:00", "Asia/Kolkata": "+05:30"} {
		if got := time.Unix(1804123800, 0).In(zoneNamed(t, name)).Format("-07:00"); got != want {
			t.Errorf("%q gave %s; want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "Beijing", "+25:00"} {
		if zone, err := ParseZone(name); err == nil {
			t.Errorf("%q gave %v", name, zone)
		}
	}
}

// A time that is read with no hints means the same with any.
func FuzzParseTime(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	for text := range refusals {
		f.Add(text)
	}
	zone := zoneNamed(f, "America/New_York")
	f.Fuzz(func(t *testing.T, text string) {
		bare, err := ParseTime(text, nil)
		dayFirst, dayErr := ParseTimeInOrder(text, zone, DayFirst)
		monthFirst, monthErr := ParseTimeInOrder(text, zone, MonthFirst)
		if err == nil && (dayErr != nil && monthErr != nil || dayErr == nil && !dayFirst.Equal(bare) || monthErr == nil && !monthFirst.Equal(bare)) {
			t.Fatalf("%q is %v, or %v (%v), or %v (%v)", text, bare, dayFirst, dayErr, monthFirst, monthErr)
		}
	})
}
