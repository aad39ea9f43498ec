package units

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// DateOrder says how to read a date of three numbers that ends with the year.
type DateOrder string

// AnyOrder takes 25/03/2027 and 03/25/2027, and refuses 03/04/2027.
const (
	AnyOrder   DateOrder = ""
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// ParseDateOrder reads dmy or mdy.
func ParseDateOrder(text string) (DateOrder, error) {
	order := DateOrder(strings.ToLower(strings.TrimSpace(text)))
	if order != DayFirst && order != MonthFirst {
		return AnyOrder, errors.New("it must be dmy or mdy")
	}
	return order, nil
}

const weekday = `^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?`

var (
	yearFirst   = regexp.MustCompile(`^(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?: ?[日号](?: ?(?:星期|周)[一二三四五六日天])?)?`)
	yearLast    = regexp.MustCompile(weekday + `(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})`)
	dayThenName = regexp.MustCompile(weekday + `(\d\d?)(?:st|nd|rd|th|\.)?[- /]*([a-z]{3,9})\.?,?[- /]*(\d{4})`)
	nameThenDay = regexp.MustCompile(weekday + `([a-z]{3,9})\.?[- ]+(\d\d?)(?:st|nd|rd|th)?[-, ]+(\d{4})`)
	digitsOnly  = regexp.MustCompile(`^((?:19|20|21)\d\d)(\d\d)(\d\d)`)
	shortYear   = regexp.MustCompile(`^\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d?\b`)
)

// cutDate takes the date from the start of text, which is in lower case, as its midnight in UTC.
func cutDate(text string, order DateOrder) (date time.Time, rest string, err error) {
	var parts []string
	matches := func(form *regexp.Regexp) bool {
		parts = form.FindStringSubmatch(text)
		return parts != nil
	}
	var year, month, day int
	switch {
	case matches(yearFirst):
		year, month, day = number(parts[1]), number(parts[2]), number(parts[3])
	case matches(yearLast):
		year, month, day = number(parts[3]), number(parts[2]), number(parts[1])
		if order == MonthFirst || order == AnyOrder && month > 12 {
			month, day = day, month
		} else if order == AnyOrder && day <= 12 && day != month {
			return date, "", ErrDateOrder
		}
	case matches(dayThenName):
		year, month, day = number(parts[3]), monthNamed(parts[2]), number(parts[1])
	case matches(nameThenDay):
		year, month, day = number(parts[3]), monthNamed(parts[1]), number(parts[2])
	case matches(digitsOnly):
		year, month, day = number(parts[1]), number(parts[2]), number(parts[3])
	case matches(shortYear):
		return date, "", errors.New("any of its numbers could be the year: write that with four digits")
	default:
		return date, "", errNotATime
	}
	rest = text[len(parts[0]):]
	if runsOn := endsInDigit(parts[0]) && endsInDigit(rest[:min(len(rest), 1)]); runsOn && !digitsOnly.MatchString(text) {
		return date, "", errNotATime
	}
	date = time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if int(date.Month()) != month || date.Day() != day {
		return date, "", errors.New("there is no such date")
	}
	return date, rest, nil
}

// monthNamed takes an English name or its start, and gives 0 for anything else.
func monthNamed(name string) int {
	for month := time.January; month <= time.December; month++ {
		if full := month.String(); len(name) <= len(full) && strings.EqualFold(full[:len(name)], name) {
			return int(month)
		}
	}
	return 0
}

func endsInDigit(text string) bool { return strings.TrimRight(text, "0123456789") != text }
