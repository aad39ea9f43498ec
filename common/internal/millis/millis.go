// Package millis converts to and from milliseconds, in which Redis holds all times.
package millis

import "time"

// Of rounds up, so that nothing is early.
func Of(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// Duration undoes Of.
func Duration(milliseconds int64) time.Duration {
	return time.Duration(milliseconds) * time.Millisecond
}

// Time is the zero time for 0.
func Time(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds)
}
