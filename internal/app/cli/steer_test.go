package cli_test

import (
	"os"
	"strings"
	"testing"

	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
)

func TestCtrlCStopsCleanlyAndReleasesTheSlots(t *testing.T) {
	p := newProject(t, "orders", "returns")
	g := p.behindGate()
	// While another process attends, only the interrupted one can free its table at once.
	p.serve()
	first := g.catch("run", "--parallel", "1", "--json")
	p.must(first.cmd.Process.Signal(os.Interrupt))
	p.ends(first.exits(3).runs()[0], "cancelled: skipped skipped skipped skipped")
	p.mentions(first.err.String(), "1 table was not started")
	g.open()
	p.mentions(p.ok("run"), "2 maintained")
}

func TestTwoProcessesNeverBothHoldATable(t *testing.T) {
	p := newProject(t, "orders")
	g := p.behindGate()
	ended := make(chan *process, 4)
	for range cap(ended) {
		c := p.start("run", "--json")
		go func() {
			_ = c.cmd.Wait()
			ended <- c
		}()
	}
	for range cap(ended) - 1 {
		r := (<-ended).exits(3).runs()[0]
		p.ends(r, "succeeded: skipped skipped skipped skipped")
		p.mentions(*r.Steps[0].ReasonCode, "busy")
	}
	g.open()
	p.ends((<-ended).exits(0).runs()[0], maintained)
}

func TestAKilledRunBlocksNothing(t *testing.T) {
	for _, next := range []string{"run", "show --watch"} {
		t.Run(next, func(t *testing.T) {
			p := newProject(t, "orders")
			g := p.behindGate()
			killed := g.catch("run")
			id := p.history()[0].ID
			p.must(killed.cmd.Process.Kill())
			killed.exits(-1)
			g.open()
			if next == "run" {
				p.ends(p.expect(0, "run", "--json").runs()[0], maintained)
			}
			p.mentions(p.expect(1, "show", "--watch", id).out.String(), "state failed", "killed")
		})
	}
}

func TestCancelAndReleaseStopARunInAnotherProcess(t *testing.T) {
	p := newProject(t, "orders")
	g := p.behindGate()
	for _, way := range []string{"cancel", "release"} {
		running := g.catch("run", "--json")
		open := p.history()[0]
		if open.State != run.Running || open.FinishedAt != nil {
			t.Fatalf("the run in flight is %+v", open)
		}
		watcher := p.start("show", "--watch", open.ID)
		testbed.Eventually(t, "the watcher's first line", func() bool { return strings.Contains(watcher.err.String(), orders) })
		if way == "cancel" {
			p.ok("cancel", open.ID)
		} else {
			p.mentions(p.ok("release", orders, "--force"), open.ID)
		}
		p.ends(running.exits(3).runs()[0], "cancelled: skipped skipped skipped skipped")
		p.mentions(watcher.exits(3).out.String(), "state cancelled")
		p.mentions(p.expect(1, "cancel", open.ID).err.String(), "nothing is running")
	}
	if g.Commits.Load() > 0 {
		t.Error("a stopped run committed")
	}
}

func TestResumeSaysHowToLiftAPauseThatItLeaves(t *testing.T) {
	p := newProject(t, "orders")
	p.mentions(p.ok("resume", orders), "There was no pause on table "+orders)
	p.ok("pause", orders, "--policy", "sweep")
	p.mentions(p.ok("resume", orders), "Nothing was resumed", "the same table and --policy", "Still paused: policy sweep on "+orders)
	p.mentions(p.ok("resume", orders, "--policy", "compact"), "There was no pause on policy compact on "+orders)
	p.mentions(p.ok("resume", orders, "--policy", "sweep"), "Resumed policy sweep on "+orders)
}

func TestAPauseStopsARunBeforeItsCommitUntilResume(t *testing.T) {
	p := newProject(t, "orders")
	g := p.behindGate()
	running := g.catch("run", "--json")
	p.ok("pause", orders, "--note", "backfill")
	p.ok("pause", "--policy", "sweep")
	g.open()
	if p.ends(running.exits(3).runs()[0], "succeeded: skipped skipped skipped skipped"); g.Commits.Load() > 0 {
		t.Error("a paused run committed")
	}
	p.mentions(p.ok("explain", orders), "backfill")
	p.mentions(p.ok("resume", orders), "Resumed", "Still paused: policy sweep")
	p.ends(p.expect(3, "run", "--json").runs()[0], "succeeded: done not-needed done skipped")
}
