package units

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ParseZone reads a name such as Asia/Shanghai, UTC or Local, or an offset such as +08:00.
func ParseZone(text string) (*time.Location, error) {
	text = strings.TrimSpace(text)
	if zone, err := parseOffset(strings.ToLower(text)); err == nil {
		return zone, nil
	}
	if strings.EqualFold(text, "local") {
		text = "Local"
	}
	zone, err := time.LoadLocation(text)
	if err != nil || text == "" {
		return nil, errors.New("it is not a time zone such as Asia/Shanghai, UTC, Local or +08:00")
	}
	return zone, nil
}

var (
	// Go and JavaScript write the zone's name after the offset.
	offsetForm   = regexp.MustCompile(`^(?:z|utc|gmt|(?:utc|gmt)? ?([+-])(\d\d?)(?::?([0-5]\d))?(?: [a-z]{3,5}| \(.*\))?)$`)
	abbreviation = regexp.MustCompile(`^[a-z]{1,4}t$`)
)

// parseOffset reads text that is in lower case.
func parseOffset(text string) (*time.Location, error) {
	parts := offsetForm.FindStringSubmatch(text)
	if parts == nil && abbreviation.MatchString(text) {
		return nil, fmt.Errorf("an abbreviation such as %s can stand for several time zones: write an offset such as +08:00", strings.ToUpper(text))
	}
	if parts == nil || number(parts[2]) > 23 {
		return nil, errNotATime
	}
	seconds := (number(parts[2])*60 + number(parts[3])) * 60
	if parts[1] == "-" {
		seconds = -seconds
	}
	return time.FixedZone("", seconds), nil
}

// inZone finds the one instant at which a zone's clocks show what wall shows in UTC. Where there
// are two or none, time.Date would pick one.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	if zone == nil {
		return time.Time{}, ErrNoZone
	}
	// reading tries the offset that the zone has at a time nearby.
	reading := func(nearby time.Time) (t time.Time, valid bool) {
		_, offset := nearby.In(zone).Zone()
		t = wall.Add(-time.Duration(offset) * time.Second).In(zone)
		_, actual := t.Zone()
		return t, actual == offset
	}
	early, earlyValid := reading(wall.Add(-day))
	late, lateValid := reading(wall.Add(day))
	switch {
	case earlyValid && lateValid && !early.Equal(late):
		return time.Time{}, fmt.Errorf("it comes twice in %s, as the clocks go back: end it with %s for the first or %s for the second",
			zone, early.Format("-07:00"), late.Format("-07:00"))
	case earlyValid:
		return early, nil
	case lateValid:
		return late, nil
	}
	return time.Time{}, fmt.Errorf("it never comes in %s, as the clocks go forward: write another time, or end it with an offset", zone)
}
