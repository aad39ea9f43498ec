package units

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// The doubts about a time that a caller may have an option for.
var (
	ErrNoZone    = errors.New("it has no time zone: end it with Z or an offset such as +08:00")
	ErrDateOrder = errors.New("either the day or the month could be first: start with the year, as in 2027-03-04")
)

var errNotATime = errors.New("it is not a time such as 2027-03-04T09:30:00+08:00")

// ParseTime reads a time in RFC 3339 or another usual spelling, or Unix seconds or milliseconds. A
// time without an offset is in zone, and is refused if zone is nil. So is whatever has two readings.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	return ParseTimeInOrder(text, zone, AnyOrder)
}

// ParseTimeInOrder is [ParseTime] for a caller that knows how to read 03/04/2027.
func ParseTimeInOrder(text string, zone *time.Location, order DateOrder) (time.Time, error) {
	text = strings.TrimSpace(text)
	// What programs write comes by the million, and is spared the patterns.
	if len(text) == len(time.DateTime) {
		if wall, err := time.Parse(time.DateTime, strings.Replace(text, "T", " ", 1)); err == nil {
			return inZone(wall, zone)
		}
	} else if t, ok := parseUnix(text); ok {
		return t, nil
	} else if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}

	text = strings.ToLower(norm.NFKC.String(text)) // Full-width digits and no-break spaces become plain.
	if serialNumber.MatchString(text) {
		return time.Time{}, errors.New("it looks like a spreadsheet's serial number: format the cell as a date, such as 2027-03-04 09:30")
	}
	date, rest, err := cutDate(text, order)
	if err != nil {
		return time.Time{}, err
	}
	clock, rest, err := cutClock(rest)
	if err != nil {
		return time.Time{}, err
	}
	rest = strings.TrimSpace(rest)
	if rest != "" {
		zone, err = parseOffset(rest)
		if err != nil {
			return time.Time{}, err
		}
	}
	return inZone(date.Add(clock), zone)
}

var serialNumber = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)

func parseUnix(text string) (time.Time, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	if len(whole) != 10 && len(text) != 13 || strings.Trim(fraction, "0123456789") != "" {
		return time.Time{}, false
	}
	count, err := strconv.ParseUint(whole, 10, 63)
	if len(whole) == 13 {
		return time.UnixMilli(int64(count)), err == nil
	}
	return time.Unix(int64(count), int64(nanoseconds(fraction))), err == nil && len(whole) == 10
}

// nanoseconds reads the digits after a decimal point.
func nanoseconds(fraction string) int { return number((fraction + "000000000")[:9]) }

// number reads digits that a pattern has matched. None are 0.
func number(digits string) (n int) {
	for _, digit := range digits {
		n = 10*n + int(digit-'0')
	}
	return n
}

const (
	clockStart = `^(?:t|,? *(?:at )?)(上午|下午)? *`
	clockEnd   = `(?: *([ap])\.?m\b\.?)?`
)

// Each form has the same groups: a half of the day, hour, minute, second, fraction, a half of the day.
var clockForms = []*regexp.Regexp{
	regexp.MustCompile(clockStart + `(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?` + clockEnd),
	regexp.MustCompile(clockStart + `(\d\d?)[时時点點](?:(\d\d?)分?(?:(\d\d?)秒)?)?()()`),
	regexp.MustCompile(clockStart + `(\d\d?)()()() *([ap])\.?m\b\.?`),
	regexp.MustCompile(`^t?()(\d\d)(\d\d)(\d\d)(?:[.,](\d+))?()`),
}

// cutClock takes the time of day from the start of text. With none there, it is midnight.
func cutClock(text string) (clock time.Duration, rest string, err error) {
	for _, form := range clockForms {
		parts := form.FindStringSubmatch(text)
		if parts == nil {
			continue
		}
		hour, minute, second, half := number(parts[2]), number(parts[3]), number(parts[4]), parts[1]+parts[6]
		switch {
		case half == "":
		case hour > 12 || parts[1] != "" && parts[6] != "":
			return 0, "", errors.New("it mixes the 12-hour and the 24-hour clock")
		case half == "p" || half == "下午":
			hour = hour%12 + 12
		default:
			hour %= 12
		}
		if hour > 23 || minute > 59 || second > 59 {
			return 0, "", errors.New("there is no such time of day")
		}
		clock = time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nanoseconds(parts[5]))
		return clock, text[len(parts[0]):], nil
	}
	return 0, text, nil
}
