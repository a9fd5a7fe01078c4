package control

import (
	"context"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

// pauseCheck is how long a paused mark is left before it is looked at again.
const pauseCheck = 5 * time.Minute

// gate knows what keeps triggered work from starting: pauses, closed windows and spent budgets.
// Held work keeps its mark and holds no slot.
type gate struct {
	pauses state.Pauses
	// spent is today's spending of each group with a budget.
	spent map[string]float64
}

func (c *Control) gate(ctx context.Context, groups []policy.Group) (g gate, err error) {
	if g.pauses, err = c.State.Pauses(ctx); err != nil {
		return g, err
	}
	now, err := c.State.Now(ctx)
	if err != nil {
		return g, err
	}
	g.spent = map[string]float64{}
	for _, group := range groups {
		if group.DailyBudgetUSD > 0 {
			today, _ := day(group, now)
			if g.spent[group.Name], err = c.State.Spent(ctx, group.Name, today); err != nil {
				return g, err
			}
		}
	}
	return g, nil
}

// holds says until when, and why, a policy may not start on a table. The time is zero if it may.
func (g gate) holds(table name.Table, policyName string, group policy.Group, now time.Time) (time.Time, outcome.Reason) {
	if pause := g.pauses.Stopping(table, policyName); pause != nil {
		return now.Add(pauseCheck), paused(*pause)
	}
	if g.overBudget(group) {
		_, tomorrow := day(group, now)
		return tomorrow, outcome.Because("budget-spent", "group %s has spent $%.2f of its $%.2f for the day, which ends at %s",
			group.Name, g.spent[group.Name], group.DailyBudgetUSD, ledger.Stamp(tomorrow))
	}
	if opens := group.Opens(now); opens.After(now) {
		return opens.UTC(), outcome.Because("window-closed", "the window of group %s, %s, opens at %s", group.Name, group.Window, ledger.Stamp(opens))
	}
	return time.Time{}, outcome.Reason{}
}

func (g gate) overBudget(group policy.Group) bool {
	return group.DailyBudgetUSD > 0 && g.spent[group.Name] >= group.DailyBudgetUSD
}

func paused(p state.Pause) outcome.Reason {
	note := ""
	if p.Note != "" {
		note = " (" + p.Note + ")"
	}
	return outcome.Because("paused", "%s is paused since %s%s; `icetender resume` lifts it", p.Target, ledger.Stamp(p.At), note)
}

// day is the date in a group's time zone, and when the next one starts.
func day(group policy.Group, now time.Time) (string, time.Time) {
	// The configuration's zones were checked when it was read, and the database is embedded.
	if zone, err := time.LoadLocation(group.TimeZone); err == nil {
		now = now.In(zone)
	}
	y, m, d := now.Date()
	return now.Format(time.DateOnly), time.Date(y, m, d+1, 0, 0, 0, 0, now.Location()).UTC()
}
