package wheel

import "time"

// Alarms is a wheel whose ticks are milliseconds of this process's clock.
type Alarms[K comparable] struct {
	start time.Time
	wheel Wheel[K]
}

// NewAlarms starts the clock.
func NewAlarms[K comparable]() *Alarms[K] { return &Alarms[K]{start: time.Now()} }

func (a *Alarms[K]) tick(t time.Time) uint64 { return uint64(max(t.Sub(a.start).Milliseconds(), 0)) }

// Set makes a key due at the first tick after a time, in place of any that it had.
func (a *Alarms[K]) Set(key K, at time.Time) { a.wheel.Set(key, a.tick(at)+1) }

// Remove forgets a key, if it is set.
func (a *Alarms[K]) Remove(key K) { a.wheel.Remove(key) }

// Due removes and returns the keys that are due, earliest first.
func (a *Alarms[K]) Due(now time.Time) []K { return a.wheel.Advance(a.tick(now)) }

// Next is when to call Due again. With nothing set, that is in an hour.
func (a *Alarms[K]) Next() time.Time {
	tick, ok := a.wheel.Next()
	if !ok {
		return time.Now().Add(time.Hour)
	}
	return a.start.Add(time.Duration(tick) * time.Millisecond) //nolint:gosec // Ticks count from the start.
}
