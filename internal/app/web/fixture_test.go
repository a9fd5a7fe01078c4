package web_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/control/store"
	"icetender/internal/control/store/sqlite"
	"icetender/internal/model/ledger"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// markup is what a user's text would do to a page that did not keep it as text.
const markup = `<img src=x onerror="injected=1"></title></script>&amp;'#?`

var (
	orders = table("lake", "sales", "orders")
	odd    = table("lake", "odd", markup)
)

func table(parts ...string) name.Table {
	return name.Table{Catalog: parts[0], Namespace: parts[1:2], Name: parts[2]}
}

// fixture is a state on SQLite, filled with generated records.
type fixture struct {
	*state.State
	t     testing.TB
	store *sqlite.Store
	now   time.Time
}

func newFixture(t testing.TB) *fixture {
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return &fixture{State: state.New(store), t: t, store: store, now: time.Now()}
}

func (f *fixture) update(change func(*state.Tx)) {
	f.t.Helper()
	if err := f.Update(f.t.Context(), func(tx *state.Tx) error { change(tx); return nil }); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) add(tables ...state.Health) {
	for batch := range slices.Chunk(tables, store.MaxWrites) {
		f.update(func(tx *state.Tx) {
			for _, h := range batch {
				*tx.Health(h.Table) = h
			}
		})
	}
}

// health is a table with some files of the target's size, and some small ones too many.
func (f *fixture) health(t name.Table, large, excess int64) state.Health {
	s := &sample.Sample{FormatVersion: 2, Partitions: large, SmallFiles: excess, ExcessFiles: excess, FileSizes: sample.FileSizes{TargetFileBytes: 256 << 20}}
	s.Histogram[2], s.Histogram[7] = excess, large
	s.Counts = sample.Counts{DataFiles: large + excess, Manifests: 4 + excess/40, Snapshots: 10 + excess/30, Bytes: large*240<<20 + excess<<20, Records: large * 2_104_331}
	return state.Health{Table: t, Sample: s, SampledAt: f.now.Add(-4 * time.Minute),
		LastRun: state.LastRun{ID: f.start(t, time.Hour).ID, State: run.Succeeded, FinishedAt: f.now.Add(-time.Duration(3+large%300) * time.Minute)}}
}

// addFleet adds n tables, of which one in eight is fragmented.
func (f *fixture) addFleet(n int) {
	random := rand.New(rand.NewPCG(1, 2))
	namespaces, subjects := []string{"web", "billing", "logs", "ads", "stock"}, []string{"clicks", "invoices", "sessions", "events", "visits", "items", "alerts"}
	tables := make([]state.Health, n)
	for i := range tables {
		large, excess := 20+random.Int64N(400), random.Int64N(6)
		if i%8 == 0 {
			excess = large + random.Int64N(1+random.Int64N(9000))
		}
		tables[i] = f.health(table("lake", namespaces[i%5], fmt.Sprintf("%s_%05d", subjects[i%7], i)), large, excess)
	}
	f.add(tables...)
}

func (f *fixture) start(t name.Table, ago time.Duration) run.Run {
	at := f.now.Add(-ago)
	steps := []run.TaskStep{{Policy: "compact-on-commit", Type: "compaction"}, {Policy: "expire", Type: "snapshot-expiry"}}
	r := run.New(run.Task{ID: at.String(), Trigger: run.OnCommit, TriggeredAt: at, Steps: steps}, t, at)
	r.State, r.Attempt, r.JobID = run.Running, 1, "worker-1"
	return r
}

func (f *fixture) hold(r run.Run) {
	f.update(func(tx *state.Tx) {
		tx.Ledger(r.Table).Open = &ledger.Open{Run: r, Since: r.StartedAt, Check: f.now.Add(time.Minute)}
	})
}

func (f *fixture) finish(r run.Run, as run.State, why outcome.Reason) run.Run {
	r.Close(as, why, r.StartedAt.Add(41*time.Second))
	f.update(func(tx *state.Tx) {
		tx.Ledger(r.Table).Open = nil
		tx.SaveRun(r)
	})
	return r
}

// maintain fills in a run's two steps, and gives the counts that they leave.
func maintain(r *run.Run, before sample.Counts, files, snapshots int64) sample.Counts {
	compacted := before
	r.Steps[0].Outcome, r.Steps[0].Reason = outcome.NotNeeded, outcome.Because("few-small-files", "no partition has enough small files")
	if files < before.DataFiles {
		compacted.DataFiles, compacted.DeleteFiles, compacted.Snapshots, compacted.Bytes = files, 0, before.Snapshots+1, before.Bytes/100*99
		r.Steps[0].Outcome, r.Steps[0].Reason = outcome.Done, outcome.Because("small-files", "%d of %d files are under 192 MiB", before.DataFiles-files+9, before.DataFiles)
		r.Steps[0].Result = fmt.Sprintf("rewrote %d files as 9", before.DataFiles-files+9)
		r.Steps[0].BeforeSnapshotID, r.Steps[0].AfterSnapshotID = 8114020933517740993, 4071553816240019207
		r.Cost = run.Cost{USD: 0.0016, Estimated: true}
	}
	expired := compacted
	r.Steps[1].Outcome, r.Steps[1].Reason = outcome.NotNeeded, outcome.Because("nothing-old", "no snapshot is older than 2d")
	if snapshots < before.Snapshots {
		expired.Snapshots = snapshots
		r.Steps[1].Outcome, r.Steps[1].Reason = outcome.Done, outcome.Because("old-snapshots", "%d snapshots are older than 2d", compacted.Snapshots-snapshots)
		r.Steps[1].Deletions = &run.Deletions{Files: 2310, Bytes: 5 << 30}
	}
	r.Steps[0].Engine, r.Steps[0].Before, r.Steps[0].After = policy.Native, &before, &compacted
	r.Steps[1].Engine, r.Steps[1].Before, r.Steps[1].After = policy.Native, &compacted, &expired
	return expired
}

const ordersRuns = 28

// addOrders adds a streaming table with a week of runs, one of which failed. It returns the last that compacted.
func (f *fixture) addOrders() (compaction run.Run) {
	h := f.health(orders, 412, 1830)
	counts := sample.Counts{DataFiles: 900, Manifests: 40, Snapshots: 120, Bytes: h.Sample.Bytes, Records: h.Sample.Records}
	for i := range int64(ordersRuns) {
		counts.DataFiles, counts.Snapshots = counts.DataFiles+470+i*37%290, counts.Snapshots+36
		r := f.start(orders, time.Duration(ordersRuns-1-i)*6*time.Hour+4*time.Minute)
		files, snapshots := counts.DataFiles, counts.Snapshots
		if i%4 == 0 {
			files = 340 + 3*i
		}
		if i%8 == 4 {
			snapshots = 96
		}
		if i == 16 {
			f.finish(r, run.Failed, outcome.Because(outcome.CodeCatalogUnreachable, "catalog lake did not answer in 30s"))
			continue
		}
		counts = maintain(&r, counts, files, snapshots)
		if r = f.finish(r, run.Succeeded, outcome.Reason{}); i%4 == 0 {
			compaction = r
		}
		h.LastRun.ID = r.ID
	}
	s := h.Sample
	s.Counts, s.Partitions, s.SmallFiles, s.ExcessFiles = counts, 96, counts.DataFiles-412, counts.DataFiles-421
	s.Histogram = [...]int64{96, 310, s.SmallFiles - 1061, 420, 170, 47, 18, 371, 41, 0, 0}
	s.Pruning = []sample.Pruning{{Column: "customer_id", Share: 0.034}}
	for day, small := range []int64{802, 511, 240, 96, 41, 12} {
		s.Worst = append(s.Worst, sample.Partition{Path: "day=" + f.now.AddDate(0, 0, -day).Format(time.DateOnly), DataFiles: small + 4, SmallFiles: small, Bytes: (960 + small) << 20})
	}
	f.add(h)
	return compaction
}

// addOdd adds a table and a failed run with markup in every text that a user or a catalog supplies.
func (f *fixture) addOdd() run.Run {
	r := f.start(odd, time.Minute)
	r.Steps[0].Policy, r.Steps[0].Result, r.Logs, r.JobID = markup, markup, "javascript:injected=1", markup
	r.Steps[0].Pruning = []sample.PruningChange{{Column: markup}}
	r.Steps[0].Before, r.Steps[0].Figures = &sample.Counts{DataFiles: 3}, map[string]int64{markup: 1}
	r = f.finish(r, run.Failed, outcome.Reason{Code: markup, Text: markup})
	h := f.health(odd, 1, 2)
	h.Sample.Pruning = []sample.Pruning{{Column: markup}}
	h.Sample.Worst, h.LastRun = []sample.Partition{{Path: markup}}, state.LastRun{ID: r.ID, State: r.State, FinishedAt: r.FinishedAt, Trouble: markup}
	f.add(h)
	f.update(func(tx *state.Tx) {
		*tx.Pauses() = state.Pauses{{Target: state.Target{Policy: markup}, At: f.now, Note: markup}}
	})
	return r
}
