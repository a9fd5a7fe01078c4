package simulation

import (
	"context"
	"testing"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/model/policy"
)

func TestACronFiresOnceHoweverOftenItIsTicked(t *testing.T) {
	w := newWorld(t, 1, "a", "b", "scratch")
	w.apply(with(onCron("nightly", "merge", "5 12 * * *"), func(p *policy.Policy) { p.Exclude = []string{"lake.db.scratch"} }))
	w.write("a", 3)
	w.minutes(4)
	w.wantStory("a", "")
	for range 10 {
		w.scheduled()
		w.minutes(1)
	}
	w.wantStory("a", "cron: done")
	w.wantStory("b", "cron: not-needed")
	w.wantStory("scratch", "")
}

func TestMissedFiresAreCaughtUpOnce(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCron("hourly", "merge", "@hourly"))
	w.advance(72*time.Hour + 10*time.Minute)
	w.minutes(30)
	w.wantStory("a", "cron: not-needed")
}

func TestACronFiresOnceOnTheDaysThatClocksChange(t *testing.T) {
	// In Berlin, 02:30 does not exist on the first of these days and comes twice on the second.
	for _, day := range []time.Time{time.Date(2041, 3, 31, 0, 0, 0, 0, time.UTC), time.Date(2041, 10, 27, 0, 0, 0, 0, time.UTC)} {
		w := newWorld(t, 1, "a")
		w.now = day.Add(-time.Hour)
		w.apply(with(onCron("nightly", "merge", "30 2 * * *"), func(p *policy.Policy) { p.TimeZone = "Europe/Berlin" }))
		w.minutes(5 * 60)
		w.wantStory("a", "cron: not-needed")
	}
}

func TestACronInsideMinIntervalIsPassedOver(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(with(onCron("often", "merge", "*/10 * * * *"), func(p *policy.Policy) { p.MinInterval = new(25 * time.Minute) }))
	w.minutes(35)
	w.wantStory("a", "cron: not-needed")
	equal(t, "explain", w.explain("a").LastTrigger.Code, "cooldown")
	w.minutes(7)
	w.wantStory("a", "cron: not-needed | cron: not-needed")
}

func TestOneTableInFlightAbortsItsBatchWholeAndNoneIsForgotten(t *testing.T) {
	w := newWorld(t, 1, "a", "b", "c")
	w.apply(eager(onCommit("merge", "merge"), "takes", "50s"), with(onCron("expire", "expire", "1 12 * * *"), func(p *policy.Policy) { p.BatchSize = 25 }))
	w.queues.stopped[queue.Cron] = true
	w.minutes(2)
	equal(t, "tasks for three tables", len(w.queues.held[queue.Cron]), 1)

	w.write("b", 3)
	w.claim("b", "merge")
	w.advance(time.Second)
	w.queues.open(queue.Cron)
	w.advance(time.Second)
	w.wantStory("a", "")
	w.wantStory("c", "")
	contains(t, "explain", w.explain("a").LastTrigger.Text, "the batch of 3 tables did not start because of lake.db.b")

	w.minutes(3)
	w.wantStory("a", "cron: not-needed")
	w.wantStory("b", "manual: done | cron: not-needed")
}

func TestABatchIsOneJobAndOneTablesFailureSparesTheRest(t *testing.T) {
	w := newWorld(t, 1, "a", "b", "c")
	w.apply(with(onCron("expire", "expire", "1 12 * * *"), func(p *policy.Policy) { p.BatchSize = 25 }))
	w.queues.stopped[queue.CronWork] = true
	w.minutes(2)
	w.drop("b")
	w.queues.open(queue.CronWork)
	w.minutes(5)
	w.wantStory("b", "cron: failed")
	w.wantStory("c", "cron: not-needed")
	equal(t, "job", w.runs("c")[0].JobID, w.runs("a")[0].JobID)
}

func TestAPollTreatsAMovedTableAsACommit(t *testing.T) {
	w := newWorld(t, 1, "a", "b")
	cfg := configOf(eager(onCommit("merge", "merge")))
	cfg.Catalogs["lake"] = policy.Catalog{Name: "lake", Kind: policy.REST, Poll: time.Minute}
	w.publish(cfg)
	w.minutes(5)
	w.write("a", 3)
	w.minutes(10)
	w.wantStory("a", "commit: not-needed | commit: done | commit: not-needed")
	w.wantStory("b", "commit: not-needed")
}

func TestAnExpansionWaitsForItsCatalogAndExplainSaysSo(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(onCron("nightly", "merge", "1 12 * * *"))
	w.down = true
	w.minutes(5)
	contains(t, "explain", w.explain("a").Problems[0], "cannot list all of its tables: catalog lake cannot be reached")
	w.down = false
	w.minutes(2)
	w.wantStory("a", "cron: not-needed")
}

// overdue is a context whose deadline has always just come, and that is never cancelled.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now(), true }
