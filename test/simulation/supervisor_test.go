package simulation

import (
	"testing"
	"time"

	"icetender/internal/control/queue"
	"icetender/internal/control/supervisor"
	"icetender/internal/model/run"
)

// behindAJob has a Spark job running on table first, a triggered run waiting on triggered, and a manual one on ordered.
func behindAJob(t *testing.T) *world {
	w := withSpark(t, "first", "triggered", "ordered")
	w.settings.MaxSparkJobs, w.cluster.startsIn = 1, 5*time.Minute
	w.apply(onSpark(onCommit("merge", "merge")))
	for _, short := range []string{"first", "triggered"} {
		w.event(short)
		w.advance(time.Second)
	}
	w.claim("ordered")
	w.advance(time.Second)
	return w
}

func TestTheWaitingRunsOfADeadProcessEndAndOnlyTheirTriggersComeBack(t *testing.T) {
	w := behindAJob(t)
	for _, short := range []string{"first", "triggered", "ordered"} {
		must(0, w.supervisor().Abandon(t.Context(), tableName(short)))
	}
	w.minutes(20)
	w.wantStory("first", "commit: done")
	w.wantStory("triggered", "commit: skipped | commit: done")
	equal(t, "the manual run's end", w.runs("ordered")[0].Steps[0].Code, "interrupted")
	equal(t, "its state", w.runs("ordered")[0].State, run.Cancelled)
	equal(t, "jobs", len(w.cluster.jobs), 2)
}

func TestRunsEndWhenSparkIsTakenAway(t *testing.T) {
	w := behindAJob(t)
	w.cluster.jobs[0].process.dead, w.cluster.silent, w.spark = true, true, supervisor.NoSpark{}
	w.minutes(5)
	for short, want := range map[string]string{"first": "spark-failed", "triggered": "no-spark", "ordered": "no-spark"} {
		equal(t, short, w.runs(short)[0].Failure().Code, want)
	}
}

func TestResubmittingStartsNoRunThatIsOnlyClaimed(t *testing.T) {
	w := newWorld(t, 1, "a")
	w.apply(manual("merge", "merge"))
	w.queues.stopped[queue.CronWork] = true
	w.claim("a")
	must(0, w.supervisor().Resubmit(t.Context(), w.queues.held[queue.CronWork][0]))
	w.advance(time.Minute)
	equal(t, "state", w.runs("a")[0].State, run.Claimed)
}
