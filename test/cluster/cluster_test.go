package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"icetender/internal/engine/spark/submit"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

// The executor dies with a range half written, and with its part of the shuffle, so Spark repeats tasks of both stages.
func TestASortOnAClusterOutlivesAnExecutor(t *testing.T) {
	l := newLake(t, startSpark(t), sorting)
	stalled, resume := l.holdUploads(func(number int) bool { return number > 2 })
	r := l.start("--spark-conf", "spark.icetender.test=a b")
	r.await(stalled)
	var attempts []attempt
	testbed.Eventually(t, "a task on each executor", func() bool {
		attempts = l.attempts(t)
		return len(attempts) == 2
	})
	must(t, syscall.Kill(attempts[0].executor, syscall.SIGKILL))
	awaitEnd(t, attempts[0])
	// The tasks that are still to come must get new credentials by themselves.
	l.catalog.ExpireVended()
	resume()
	if _, after := r.want(outcome.Done); after.Overlap || len(after.Files) < 8 {
		t.Errorf("the table is not one sorted run: %+v", after)
	}
	l.wantEvents("ExecutorLostFailure", "scatter 6 files of lake.db.t", `"spark.icetender.test":"a b"`, `"spark.executor.memory":"600m"`, `"spark.executor.memoryOverhead":"1664m"`)
}

func TestSparkSuiteClusterFaults(t *testing.T) {
	if os.Getenv("ICETENDER_SPARK_SUITE") == "" {
		t.Skip("`make test-spark` runs this")
	}
	s := startSpark(t)
	for _, c := range []struct {
		name, options string
		run           func(*testing.T, *lake)
	}{
		{"a task whose process is killed is tried again", packing, processIsKilled},
		{"a speculative attempt wins, and the loser is stopped", sorting, speculationWins},
		{"a cancel stops the tasks and commits nothing", sorting, runIsCancelled},
		{"an executable for other machines is explained", packing, executableIsForeign},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, newLake(t, s, c.options)) })
	}
}

func processIsKilled(t *testing.T, l *lake) {
	stalled, resume := l.holdUploads(func(number int) bool { return number == 1 })
	r := l.start("--spark-master", submit.FromDefaults)
	r.await(stalled)
	must(t, syscall.Kill(l.attempts(t)[0].pid, syscall.SIGKILL))
	resume()
	if _, after := r.want(outcome.Done); len(after.Files) != 1 {
		t.Errorf("the table has the files %v", after.Files)
	}
	l.wantEvents("task ended with status -9")
}

func speculationWins(t *testing.T, l *lake) {
	// One range's first attempt never gets an answer to its upload.
	stalled, _ := l.holdUploads(func(number int) bool { return number == 1 })
	r := l.start("--spark-conf", "spark.speculation=true", "--spark-conf", "spark.speculation.quantile=0.5", "--spark-conf", "spark.speculation.efficiency.enabled=false")
	r.await(stalled)
	attempts := l.attempts(t)
	if _, after := r.want(outcome.Done); after.Overlap {
		t.Errorf("the table is not one sorted run: %+v", after)
	}
	awaitEnd(t, attempts...)
	l.wantEvents(`"Speculative":true`)
}

func runIsCancelled(t *testing.T, l *lake) {
	stalled, _ := l.holdUploads(func(number int) bool { return number > 1 })
	r := l.start()
	r.await(stalled)
	attempts := l.attempts(t)
	must(t, r.cmd.Process.Signal(os.Interrupt))
	r.want(outcome.Skipped)
	awaitEnd(t, attempts...)
	l.s3.Intercept(nil)
	for file, err := range drivers.New(l.s3.Properties()).List(t.Context(), "s3://lake/wh") {
		if must(t, err); strings.Contains(file.Path, "icetender-run") {
			t.Errorf("%s was left behind", file.Path)
		}
	}
}

func executableIsForeign(t *testing.T, l *lake) {
	foreign := filepath.Join(t.TempDir(), "foreign")
	must(t, os.WriteFile(foreign, []byte("\x00 is no program of this machine's"), 0o700))
	if reason, _ := l.start("--spark-conf", "spark.icetender.executable="+foreign).want(outcome.Failed); !strings.Contains(reason, "does not run on the executors, which are ") {
		t.Errorf("the step failed because %s", reason)
	}
}
