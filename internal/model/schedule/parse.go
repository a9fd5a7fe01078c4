package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Lambda's runtime and small containers have no zone files

	"github.com/netresearch/go-cron"
)

const forms = `a five-field cron such as "0 2 * * *", @daily, cron(0 2 * * ? *) or rate(6 hours)`

var (
	unixCron = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom | cron.Extended).
			WithMaxSearchYears(30)
	awsCron = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Year | cron.Extended).
		WithMaxSearchYears(230)

	shorthands = map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}
	callForm    = regexp.MustCompile(`^(cron|rate) ?\( ?(.*?) ?\)$`)
	rateForm    = regexp.MustCompile(`^([1-9]\d{0,4}) ?(minute|hour|day)s?$`)
	rateUnits   = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}
	yearForm    = regexp.MustCompile(`^(\*|(19|20|21)\d\d(-(19|20|21)\d\d)?(/\d\d?)?(,(19|20|21)\d\d(-(19|20|21)\d\d)?)*)$`)
	weekdayForm = regexp.MustCompile(`^(\*|\?|[1-7]|[a-z]{3})(-([1-7]|[a-z]{3}))?(/[1-7]|#[1-5]|l)?$`)

	zones sync.Map
)

// Zone finds an IANA time zone. An empty name is UTC.
func Zone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local || name == "localtime" { // these would differ between a laptop and a stack
		return nil, errors.New("expected an IANA time zone, such as Europe/Berlin, America/New_York or UTC")
	}
	zones.Store(name, zone)
	return zone, nil
}

// Parse reads a timeTrigger in the named time zone.
func Parse(expr, zoneName string) (Schedule, error) {
	zone, err := Zone(zoneName)
	if err != nil {
		return Schedule{}, err
	}
	expr = strings.ToLower(strings.Join(strings.Fields(expr), " "))
	if long, ok := shorthands[expr]; ok {
		expr = long
	}
	parser := unixCron
	switch call := callForm.FindStringSubmatch(expr); {
	case call != nil && call[1] == "rate":
		return parseRate(call[2])
	case call != nil:
		parser = awsCron
		if expr, err = fromAWS(call[2]); err != nil {
			return Schedule{}, err
		}
	case len(strings.Fields(expr)) != 5 || strings.ContainsAny(expr, "=@"):
		return Schedule{}, errors.New("expected " + forms)
	}
	parsed, err := parser.Parse("TZ=UTC " + expr)
	if err != nil {
		return Schedule{}, fmt.Errorf("expected a cron's minute, hour, day, month and weekday: %w", err)
	}
	wall, ok := parsed.(*cron.SpecSchedule)
	if !ok || wall.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Schedule{}, errors.New("expected a cron that fires, but this one names a day that does not exist")
	}
	return Schedule{wall: wall, zone: zone}, nil
}

func parseRate(text string) (Schedule, error) {
	m := rateForm.FindStringSubmatch(text)
	if m == nil {
		return Schedule{}, errors.New("expected a whole number of minutes, hours or days, as in rate(6 hours)")
	}
	n, err := strconv.Atoi(m[1])
	return Schedule{every: time.Duration(n) * rateUnits[m[2]]}, err
}

// fromAWS rewrites the fields of EventBridge's cron(), whose weekdays run from 1 for Sunday to 7, in Unix's terms.
func fromAWS(text string) (string, error) {
	fields := strings.Fields(text)
	if len(fields) != 6 || !yearForm.MatchString(fields[5]) {
		return "", errors.New("expected six fields in cron(), the last a year or *, as in cron(0 2 * * ? *)")
	}
	if open := func(field string) bool { return field == "?" || field == "*" }; !open(fields[2]) && !open(fields[4]) {
		return "", errors.New("expected ? for the day of the month or for the weekday: cron() cannot name both")
	}
	names := strings.NewReplacer("1", "sun", "2", "mon", "3", "tue", "4", "wed", "5", "thu", "6", "fri", "7", "sat")
	days := strings.Split(fields[4], ",")
	for i, day := range days {
		if day == "l" {
			day = "sat"
		}
		m := weekdayForm.FindStringSubmatch(day)
		if m == nil {
			return "", errors.New("expected a weekday in cron() from 1 (Sunday) to 7 (Saturday), or SUN to SAT")
		}
		span, suffix := names.Replace(m[1]+m[2]), m[4]
		switch {
		case suffix == "l":
			suffix = "#L"
		case strings.HasPrefix(suffix, "/") && m[2] == "" && span != "*": // an open range would run on into Unix's second Sunday
			span += "-sat"
		}
		days[i] = span + suffix
	}
	fields[4] = strings.Join(days, ",")
	return strings.Join(fields, " "), nil
}
