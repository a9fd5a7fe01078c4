package config

import (
	"errors"
	"regexp"
	"strconv"

	"icetender/internal/model/policy"
	"icetender/internal/model/schedule"
)

const dollarsPattern = `^(?:\$|USD ?)?(\d{1,9}(?:\.\d+)?)(?: ?USD)?$`

var dollarsForm = regexp.MustCompile(dollarsPattern)

var groupFields = []field[policy.Group]{
	{key: "maxSparkJobs", doc: "The most Spark jobs that the group's policies run at once.", schema: integerSchema(1, 10_000),
		read: func(_ *loader, g *policy.Group, v value) { g.MaxSparkJobs = v.integer(1, 10_000) }},
	{key: "dailyBudget", doc: "US dollars a day. Once they are spent, no new work starts until the next day.",
		schema: object{"type": []string{"number", "string"}, "exclusiveMinimum": 0, "pattern": dollarsPattern},
		read:   func(_ *loader, g *policy.Group, v value) { g.DailyBudgetUSD, _ = parsed(v, parseDollars) }},
	{key: "window", doc: `The time of day in which work may start, such as "22:00-06:00".`, schema: object{"type": "string"}, optional: true,
		read: func(_ *loader, g *policy.Group, v value) {
			g.Window, _ = parsed(v, func(text string) (string, error) {
				_, _, err := policy.ParseWindow(text)
				return text, err
			})
		}},
	{key: "timeZone", doc: "The IANA time zone of the window and of the budget's day. The default is UTC.", schema: object{"type": "string"}, optional: true,
		read: func(_ *loader, g *policy.Group, v value) { g.TimeZone = v.zone() }},
}

func (l *loader) readGroups(c *policy.Config, v value) {
	c.Groups = map[string]policy.Group{}
	for _, m := range v.members() {
		m.checkName(m.key)
		group := policy.Group{Name: m.key}
		for _, extra := range readFields(l, groupFields, &group, m.members()) {
			extra.unknown(keysOf(groupFields))
		}
		c.Groups[m.key], l.groups = group, append(l.groups, m.key)
	}
}

func parseDollars(text string) (float64, error) {
	if m := dollarsForm.FindStringSubmatch(text); m != nil {
		if amount, err := strconv.ParseFloat(m[1], 64); err == nil && amount > 0 {
			return amount, nil
		}
	}
	return 0, errors.New("expected US dollars above zero, such as 25 or 2.50; for no limit, remove the key")
}

func (v value) zone() string {
	text, _ := parsed(v, func(text string) (string, error) {
		_, err := schedule.Zone(text)
		return text, err
	})
	return text
}
