package schedule

import (
	"strings"
	"testing"
	"time"
)

func at(t testing.TB, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestNextFires(t *testing.T) {
	for _, c := range []struct{ name, expr, zone, after, want string }{
		{"five fields", "0 2 * * *", "", "2026-03-02T02:00Z", "2026-03-03T02:00Z 2026-03-04T02:00Z"},
		{"zone", "0 2 * * *", "Europe/Berlin", "2026-07-01T12:00Z", "2026-07-02T00:00Z"},
		{"shorthand", " @Daily ", "Asia/Kolkata", "2026-07-01T12:00Z", "2026-07-01T18:30Z"},
		{"Unix weekday 1 is Monday", "0 0 * * 1", "", "2026-03-01T00:00Z", "2026-03-02T00:00Z"},
		{"Unix weekday 7 is Sunday", "0 0 * * 7", "", "2026-03-02T00:00Z", "2026-03-08T00:00Z"},
		{"day or weekday", "0 0 3 * MON", "", "2026-03-01T00:00Z", "2026-03-02T00:00Z 2026-03-03T00:00Z 2026-03-09T00:00Z"},
		{"AWS", "cron(0 2 * * ? *)", "", "2026-03-02T02:00Z", "2026-03-03T02:00Z"},
		{"AWS weekday 1 is Sunday", "cron(0 0 ? * 1 *)", "", "2026-03-02T00:00Z", "2026-03-08T00:00Z"},
		{"AWS weekday 7 is Saturday", "cron(0 0 ? * 7 *)", "", "2026-03-02T00:00Z", "2026-03-07T00:00Z"},
		{"AWS working days", "cron(0 0 ? * 2-6 *)", "", "2026-03-05T00:00Z", "2026-03-06T00:00Z 2026-03-09T00:00Z"},
		{"AWS weekday step", "cron(0 0 ? * 2/2 *)", "", "2026-03-05T00:00Z", "2026-03-06T00:00Z 2026-03-09T00:00Z"},
		{"AWS second Tuesday", "cron(0 0 ? * 3#2 *)", "", "2026-03-01T00:00Z", "2026-03-10T00:00Z"},
		{"AWS last Friday", "cron(15 10 ? * 6L 2026-2027)", "", "2026-03-01T00:00Z", "2026-03-27T10:15Z"},
		{"AWS last day", "cron(0 0 L * ? *)", "", "2026-02-01T00:00Z", "2026-02-28T00:00Z"},
		{"rate", "rate(6 hours)", "", "2026-03-02T07:10Z", "2026-03-02T12:00Z 2026-03-02T18:00Z"},
		{"leap day", "0 0 29 2 *", "Europe/Berlin", "2026-03-02T00:00Z", "2028-02-28T23:00Z"},
		{"end of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-31T10:00Z", "2040-12-31T11:00Z 2041-01-01T11:00Z"},
		{"skipped time", "30 2 * * *", "America/Los_Angeles", "2025-03-08T12:00Z", "2025-03-09T03:00-07:00 2025-03-10T02:30-07:00"},
		{"skipped midnight", "@daily", "America/Santiago", "2025-09-06T12:00Z", "2025-09-07T01:00-03:00 2025-09-08T00:00-03:00"},
		{"repeated time", "0 1 * * *", "America/Los_Angeles", "2025-11-01T12:00Z", "2025-11-02T01:00-07:00 2025-11-03T01:00-08:00"},
		{"asked in the repeat", "30 1 * * *", "America/Los_Angeles", "2025-11-02T01:10-08:00", "2025-11-03T01:30-08:00"},
		{"hourly through the repeat", "@hourly", "America/Los_Angeles", "2025-11-02T00:30-07:00",
			"2025-11-02T01:00-07:00 2025-11-02T01:00-08:00 2025-11-02T02:00-08:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, err := Parse(c.expr, c.zone)
			if err != nil {
				t.Fatal(err)
			}
			now := at(t, c.after)
			for want := range strings.FieldsSeq(c.want) {
				if now = s.Next(now); !now.Equal(at(t, want)) {
					t.Fatalf("fired at %v, want %s", now, want)
				}
			}
		})
	}
}

func TestDailyCronFiresOnceEveryDayAcrossDaylightSaving(t *testing.T) {
	for _, zoneName := range []string{"America/Los_Angeles", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "Africa/Casablanca"} {
		for _, expr := range []string{"0 0 * * *", "0 1 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *", "59 23 * * *"} {
			s, err := Parse(expr, zoneName)
			if err != nil {
				t.Fatal(err)
			}
			fire := time.Date(2025, 1, 1, 0, 0, 0, 0, s.zone).Add(-time.Second)
			for day := 1; day <= 365; day++ {
				if fire = s.Next(fire); fire.In(s.zone).YearDay() != day {
					t.Fatalf("%q in %s: fire %d was at %v", expr, zoneName, day, fire.In(s.zone))
				}
			}
		}
	}
}

func TestCronForPastYearsNeverFires(t *testing.T) {
	s, err := Parse("cron(0 2 * * ? 2020)", "Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	if fire := s.Next(at(t, "2026-03-02T00:00Z")); !fire.IsZero() {
		t.Errorf("fired at %v", fire)
	}
}

func TestWrongTriggersSayWhatWasExpected(t *testing.T) {
	for _, c := range []struct{ expr, zone, want string }{
		{"", "", "five-field"},
		{"0 0 2 * * *", "", "five-field"},
		{"@every 1s", "", "five-field"},
		{"TZ=Asia/Tokyo 0 2 * *", "", "five-field"},
		{"0 25 * * *", "", "25"},
		{"0 0 30 2 *", "", "does not exist"},
		{"cron(0 2 * * *)", "", "six fields"},
		{"cron(0 2 ? * 0 *)", "", "1 (Sunday)"},
		{"cron(0 2 1 * MON *)", "", "both"},
		{"rate(0 hours)", "", "whole number"},
		{"rate(30 seconds)", "", "minutes"},
		{"@daily", "Berlin", "IANA"},
		{"@daily", "Local", "IANA"},
	} {
		if _, err := Parse(c.expr, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%q, %q) = %v, want it to mention %q", c.expr, c.zone, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0 2 * * *", "*/5 1-3 L * *", "cron(15 10 ? * 6L 2026-2027)", "rate(6 hours)", "@weekly"} {
		f.Add(seed)
	}
	after := at(f, "2026-03-29T00:59Z")
	f.Fuzz(func(t *testing.T, expr string) {
		if s, err := Parse(expr, "Europe/Berlin"); err == nil {
			if fire := s.Next(after); !fire.IsZero() && !fire.After(after) {
				t.Errorf("%q fires at %v, which is not after %v", expr, fire, after)
			}
		}
	})
}
