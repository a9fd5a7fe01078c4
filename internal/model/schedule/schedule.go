// Package schedule reads a timeTrigger and says when it next fires.
package schedule

import (
	"time"

	"github.com/netresearch/go-cron"
)

// Schedule is a cron in a time zone, or a rate.
type Schedule struct {
	// wall is evaluated in UTC, on the times that a clock in zone shows. That way Next handles daylight saving, and the
	// cron library never sees it.
	wall  *cron.SpecSchedule
	zone  *time.Location
	every time.Duration
}

// Next is the first fire time after the given one, in UTC. It is zero if there is none.
//
// A rate fires at multiples of its interval since 1970, so a late fire does not delay the next. A cron that names its
// hours fires once for each time that it names. If the clocks skip that time, it fires when they jump, and if they
// repeat it, it fires the first time only. A cron for every hour keeps its spacing in real time.
func (s Schedule) Next(after time.Time) time.Time {
	if s.every > 0 {
		step := int64(s.every / time.Second)
		return time.Unix((after.Unix()/step+1)*step, 0).UTC()
	}
	if s.wall == nil {
		return time.Time{}
	}
	const everyHour = 1<<24 - 1
	namesHours := s.wall.Hour&everyHour != everyHour

	// Each iteration searches one stretch of time in which the zone's offset is constant.
	from := after.Truncate(time.Second).Add(time.Second)
	for {
		start, end := s.stretch(from)
		offset := s.offset(from)
		earliest := from
		if shift := s.offset(start.Add(-time.Second)) - offset; namesHours && !start.IsZero() {
			repeatEnds := start.Add(shift)
			if shift < 0 && from.Equal(start) || shift > 0 && from.Before(repeatEnds) {
				earliest = repeatEnds // go on from the reading at which the old clock stopped
			}
		}
		reading := s.wall.Next(earliest.UTC().Add(offset - time.Second))
		if reading.IsZero() {
			return time.Time{}
		}
		fire := reading.Add(-offset)
		if fire.Before(from) {
			return from.UTC()
		}
		if end.IsZero() || fire.Before(end) {
			return fire.UTC()
		}
		from = end
	}
}

func (s Schedule) offset(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (s Schedule) stretch(t time.Time) (start, end time.Time) {
	start, end = t.In(s.zone).ZoneBounds()
	if !end.IsZero() && !end.After(t) { // on the last day of a leap year, ZoneBounds ends a day early
		end = end.Add(24 * time.Hour)
	}
	return start, end
}
