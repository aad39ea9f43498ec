package units

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads an RFC 3339 time, or Unix seconds or milliseconds. A time without an offset is in
// zone, and is refused if zone is nil.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	if number, err := strconv.ParseUint(text, 10, 63); err == nil && len(text) == 10 {
		return time.Unix(int64(number), 0), nil
	} else if err == nil && len(text) == 13 {
		return time.UnixMilli(int64(number)), nil
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02"} {
		if t, err := time.Parse(layout+"Z07:00", text); err == nil {
			return t, nil
		}
		if _, err := time.Parse(layout, text); err == nil && zone == nil {
			return time.Time{}, errors.New("it has no time zone: end it with Z or an offset such as +08:00")
		} else if err == nil {
			return time.ParseInLocation(layout, text, zone)
		}
	}
	return time.Time{}, errors.New("it is not a time such as 2027-03-04T09:30:00+08:00")
}
