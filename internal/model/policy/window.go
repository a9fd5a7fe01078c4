package policy

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"icetender/internal/model/schedule"
	"icetender/internal/model/units"
)

var windowForm = regexp.MustCompile(`^([01]?\d|2[0-3]):([0-5]\d) ?[-–] ?([01]?\d|2[0-4]):([0-5]\d)$`)

// ParseWindow reads "22:00-06:00" as two times of day. The window includes its start but not its end.
func ParseWindow(text string) (from, to time.Duration, err error) {
	m := windowForm.FindStringSubmatch(strings.Join(strings.Fields(text), " "))
	if m == nil {
		return 0, 0, errors.New(`expected two times on the 24-hour clock, such as "22:00-06:00"`)
	}
	clock := func(hour, minute string) time.Duration {
		h, _ := strconv.Atoi(hour) // the form holds only digits here
		m, _ := strconv.Atoi(minute)
		return time.Duration(h*60+m) * time.Minute
	}
	if from, to = clock(m[1], m[2]), clock(m[3], m[4]); from == to || to > units.Day {
		return 0, 0, errors.New("expected a window whose start and end differ, and that ends no later than 24:00")
	}
	return from, to, nil
}

// Opens is the first time, from now on, at which the group's window is open. With no window it is now.
func (g Group) Opens(now time.Time) time.Time {
	from, to, err := ParseWindow(g.Window)
	zone, zoneErr := schedule.Zone(g.TimeZone)
	if err != nil || zoneErr != nil {
		return now
	}
	// Stepping a minute at a time stays correct on days when the clocks change, even if they skip the whole window.
	for t := now; ; t = t.Truncate(time.Minute).Add(time.Minute) {
		hour, minute, _ := t.In(zone).Clock()
		clock := time.Duration(hour*60+minute) * time.Minute
		if from <= clock && clock < to || to < from && (from <= clock || clock < to) {
			return t
		}
	}
}

// Day is the date in the group's time zone, and when the next one starts.
func (g Group) Day(now time.Time) (string, time.Time) {
	// The configuration's zones were checked when it was read, and the database is embedded.
	if zone, err := time.LoadLocation(g.TimeZone); err == nil {
		now = now.In(zone)
	}
	y, m, d := now.Date()
	return now.Format(time.DateOnly), time.Date(y, m, d+1, 0, 0, 0, 0, now.Location()).UTC()
}
