// Package cron finds the ticks of a cron expression in a time zone.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// A day matches if either day field does, when both are given, as in crontab.
var parser = gocron.MustNewParser(gocron.SecondOptional | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month |
	gocron.Dow | gocron.Descriptor | gocron.DowOrDom)

// Schedule is a parsed expression.
type Schedule struct {
	spec gocron.SpecSchedule
	zone *time.Location
}

// Parse reads five fields, six with seconds first, or a word such as @daily. An empty zone is UTC.
func Parse(expression, zone string) (*Schedule, error) {
	location, err := time.LoadLocation(zone)
	// Local would differ from one reaper to the next.
	if err != nil || zone == "Local" {
		return nil, fmt.Errorf("there is no time zone %q: use a name such as Asia/Shanghai", zone)
	}
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("give the time zone apart from the cron expression")
	}
	parsed, err := parser.Parse(expression)
	if err != nil {
		return nil, fmt.Errorf("the cron expression %q is wrong: %w", expression, err)
	}
	spec, ok := parsed.(*gocron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q is not a cron expression: for an interval, use every", expression)
	}
	schedule := &Schedule{spec: *spec, zone: location}
	schedule.spec.MaxSearchYears = 9 // February 29 can be eight years off.
	if schedule.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("the cron expression %q never matches", expression)
	}
	return schedule, nil
}

const everyHour = 1<<24 - 1

// Next returns the first tick after a time, or the zero time if there is none.
//
// When the clocks change, a schedule for every hour goes on by real time. One for certain hours
// ticks once: as the clocks go forward if they skip its time, and the first time if they repeat it.
func (s *Schedule) Next(after time.Time) time.Time {
	spec := s.spec
	if spec.Hour&everyHour == everyHour {
		spec.Location = s.zone
		return spec.Next(after)
	}
	spec.Location = time.UTC
	for wall := after.UTC().Add(s.offsetAt(after)); ; {
		if wall = spec.Next(wall); wall.IsZero() {
			return wall
		}
		if tick := s.firstShowing(wall); tick.After(after) {
			return tick
		}
	}
}

func (s *Schedule) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstShowing is when the zone's clocks first show, or pass, a time that is given as if in UTC.
func (s *Schedule) firstShowing(wall time.Time) time.Time {
	before, later := s.offsetAt(wall.Add(-24*time.Hour)), s.offsetAt(wall.Add(24*time.Hour))
	for _, offset := range []time.Duration{before, later} {
		if t := wall.Add(-offset); s.offsetAt(t) == offset {
			return t
		}
	}
	change, _ := wall.Add(-before).In(s.zone).ZoneBounds()
	return change
}
