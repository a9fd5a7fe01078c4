package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"icetender/internal/control/state"
	"icetender/internal/control/store"
	"icetender/internal/control/worker"
	"icetender/internal/maintenance/runner"
	"icetender/internal/model/ledger"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to simulate")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to simulate; the default is 1,000, or 100,000 in a soak")
)

const (
	stormMinutes = 6
	// calmLimit is past the retry of a parked table.
	calmLimit = 30 * time.Hour
)

// storm is one seed: some minutes of writers, operators and faults, then calm until the system is quiet.
type storm struct {
	*world
	policies []policy.Policy
	// targets are the tables that writers and operators choose from.
	targets []string
	// owed is the newest accepted commit of each table, by name.
	owed map[string]table
	// senders counts the events and operator commands under way.
	senders int
	commits int
}

func simulate(t testing.TB, seed uint64, sabotage func(*world)) *storm {
	s := &storm{world: newWorld(t, seed, "a", "b"), owed: map[string]table{}, targets: []string{"a", "a", "b"}}
	if s.chance(0.25) {
		s.create("bad")
		s.targets = append(s.targets, "bad")
	}
	s.configure()
	s.store.written = s.excuseCancelled
	s.committed = s.announce
	if sabotage != nil {
		sabotage(s.world)
	}
	rate := func(most float64) float64 { return most * s.rng.Float64() * s.rng.Float64() }
	s.faults = faults{crash: rate(0.04), throttle: rate(0.08), stall: rate(0.03), noReply: rate(0.15), double: rate(0.5), delay: rate(0.5), lose: rate(0.4)}
	for range 3 + s.rng.IntN(6) {
		s.after(s.upTo(stormMinutes*time.Minute), s.act)
	}
	for range stormMinutes {
		s.scheduled()
		if s.chance(s.faults.double) {
			s.scheduled()
		}
		s.advance(time.Minute)
	}

	s.faults, s.sampling = faults{}, nil
	// Minutes in which nothing happens are skipped, by ever longer steps.
	for calm, wait := s.now, time.Minute; s.unsettled() != ""; wait = min(wait*3/2, 4*time.Hour) {
		if s.now.Sub(calm) > calmLimit {
			s.breaks("never settled: %s", s.unsettled())
			break
		}
		commits := s.commits
		s.scheduled()
		if s.advance(wait); s.commits > commits {
			wait = time.Minute
		}
	}
	s.checkOwed()
	s.checkQuiet()
	s.advance(time.Hour) // Lets every process end.
	return s
}

func (s *storm) configure() {
	interval := []time.Duration{0, time.Minute, 4 * time.Minute}[s.rng.IntN(3)]
	merging, expiring := onCommit("merge", "merge"), onCron("expire", "expire", "3 12 * * *")
	merging.MinInterval, merging.Options = &interval, policy.Options{"takes": s.upTo(40 * time.Second).String()}
	expiring.BatchSize, expiring.CommitTrigger = 1+2*s.rng.IntN(2), s.chance(0.3)
	expiring.Options = policy.Options{"older-than": "1m0s"}
	if s.chance(0.4) {
		s.spark, s.settings.MaxSparkJobs = s.cluster, 1
		merging.Engine = []policy.Engine{policy.Auto, policy.Spark}[s.rng.IntN(2)]
		expiring.Engine = []policy.Engine{policy.Auto, policy.Spark}[s.rng.IntN(2)]
	}
	s.settings.NativeMaxBytes = (2 + s.rng.Int64N(4)) * fileBytes
	s.policies = []policy.Policy{merging, expiring}
	s.apply(s.policies...)
}

// act is one thing that a writer or an operator does.
func (s *storm) act() {
	short := s.targets[s.rng.IntN(len(s.targets))]
	t := s.tables[short]
	switch n := s.rng.IntN(24); {
	case t == nil:
		s.create(short)
	case n == 0:
		s.drop(short)
	case n == 1:
		s.create(short)
	case n == 2 && short != "bad":
		s.create("renamed")
		t.name, s.tables["renamed"] = tableName("renamed"), t
		s.drop(short)
		s.write("renamed", 1)
	case n == 3:
		s.policies = slices.Clone(s.policies)
		s.policies[0].Options = policy.Options{"takes": s.upTo(40 * time.Second).String()}
		cfg := configOf(s.policies...)
		s.retry(func(ctx context.Context) error {
			base, err := s.configs.Applied(ctx)
			if err == nil {
				_, err = s.operator().Apply(ctx, cfg, base)
			}
			return err
		}, nil)
	case n == 4:
		target := state.Target{Table: t.name.String()}
		s.write(short, 2)
		s.retry(func(ctx context.Context) error {
			s.sleep(ctx, s.upTo(10*time.Second))
			return s.operator().Pause(ctx, target, "")
		}, func() {
			s.retry(func(ctx context.Context) error {
				s.sleep(ctx, s.upTo(2*time.Minute))
				_, err := s.operator().Resume(ctx, target)
				return err
			}, nil)
		})
	case n == 5 || n == 6:
		s.write(short, 2)
		s.spawn(func(ctx context.Context) (err error) {
			s.sleep(ctx, s.upTo(20*time.Second))
			if open := s.ledger(short).Open; open != nil && n == 5 {
				_, err = s.operator().Cancel(ctx, open.Run.ID)
			} else {
				_, err = s.operator().Release(ctx, tableName(short))
			}
			return err
		}, nil)
	case n < 10:
		// The second commit lands between a sample and its work.
		s.write(short, 1)
		s.sampling = func(sampled table) {
			if s.sampling = nil; s.tables[sampled.name.Name] != nil {
				s.write(sampled.name.Name, 1)
			}
		}
	default:
		s.write(short, 1)
	}
}

// retry repeats a call until it succeeds, as a webhook's sender or an operator does.
func (s *storm) retry(call func(context.Context) error, then func()) {
	s.senders++
	s.spawn(call, func(err error) {
		if s.senders--; err != nil {
			s.retry(call, then)
		} else if then != nil {
			then()
		}
	})
}

// announce raises the event for a commit, ours or a writer's.
func (s *storm) announce(t table) {
	s.commits++
	if s.chance(s.faults.lose) {
		return
	}
	s.retry(func(ctx context.Context) error { _, err := s.scheduler().Commit(ctx, t.name); return err }, func() {
		foreign := len(t.snapshots) > 0 && !t.snapshots[len(t.snapshots)-1].ours
		if foreign && t.head() > s.owed[t.name.Name].head() {
			s.owed[t.name.Name] = t
		}
	})
}

// excuseCancelled lets a user's cancel forget the commits that came before its end.
func (s *storm) excuseCancelled(item *store.Item) {
	if strings.HasPrefix(item.Sort, "run#") && strings.Contains(string(item.Body), `"cancelling":true`) {
		var r run.Run
		if err := state.Decode(item.Body, &r); err == nil && s.tables[r.Table.Name] != nil {
			s.looked("merge", *s.tables[r.Table.Name])
		}
	}
}

// unsettled names something that is still under way. The failing table's marks may stay: it backs off.
func (s *storm) unsettled() string {
	if n := s.senders + s.queues.inFlight + s.cluster.live(); n > 0 {
		return fmt.Sprintf("%d events, messages and jobs are under way", n)
	}
	for _, short := range []string{"a", "b", "bad", "renamed"} {
		l := s.ledger(short)
		due := func(m ledger.Mark) bool { return short != "bad" || !l.RetryAt.After(s.now) && !m.RetryAt.After(s.now) }
		if l.Open != nil || len(l.Pending) > 0 || slices.ContainsFunc(l.Marks, due) {
			return fmt.Sprintf("%s has marks %v, pending %v and open run %+v", short, l.Marks, l.Pending, l.Open)
		}
	}
	published := must(s.configs.Applied(context.Background()))
	fired := map[state.TimerKind]time.Time{}
	for _, timer := range must(s.state.Timers(context.Background())) {
		if fired[timer.Kind] = timer.Fired; timer.Expansion != nil {
			return "the expansion of " + timer.Name + " is open"
		}
	}
	if fired[state.CronTimer].IsZero() || published.Changed["merge"].After(fired[state.ChangeTimer]) {
		return "a timer has not fired"
	}
	return ""
}

// checkOwed sees that every accepted commit was followed by a sample that includes it, on every sound table.
func (s *storm) checkOwed() {
	for _, short := range slices.Sorted(maps.Keys(s.owed)) {
		owed, t := s.owed[short], s.tables[short]
		if t != nil && t.uuid == owed.uuid && short != "bad" && s.seen["merge"+t.uuid] < owed.head() {
			s.breaks("commit %d on %s was accepted, but the last sample was of %d", owed.head(), short, s.seen["merge"+t.uuid])
		}
	}
	if held := s.capacity(); len(held) > 0 {
		s.breaks("capacity is reserved for %v, and nothing runs", held)
	}
}

// checkQuiet sees that, with nothing new, there are no more runs and no more commits on the sound tables.
func (s *storm) checkQuiet() {
	runs := func() int64 { return s.ledger("a").Runs + s.ledger("b").Runs }
	before, commits := runs(), s.commits
	if s.now.Sub(epoch) > 23*time.Hour {
		return // The cron is due again.
	}
	s.advance(10 * time.Minute)
	s.minutes(1)
	if runs() != before || s.commits != commits && s.tables["bad"] == nil {
		s.breaks("it did not go quiet: %d more runs, %d more commits", runs()-before, s.commits-commits)
	}
}

func TestSoakControlPlaneUnderFaults(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	count := *seedCount
	if count == 0 {
		if count = 1_000; os.Getenv("ICETENDER_SOAK") != "" {
			count = 100_000
		}
	}
	var next atomic.Uint64
	var workers sync.WaitGroup
	var mu sync.Mutex
	endings := map[string]int{}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= count && !t.Failed(); n = next.Add(1) {
				seed := *firstSeed + n - 1
				s := simulate(t, seed, nil)
				if len(s.broken) > 0 {
					t.Errorf("seed %d (repeat it with -seed %d -seeds 1):\n%s", seed, seed, strings.Join(s.broken, "\n"))
				}
				runs := must(s.state.Recent(context.Background(), 0))
				mu.Lock()
				endings["seeds"]++
				for _, r := range runs {
					endings["runs"]++
					endings[string(r.Steps[0].Outcome)]++
					endings["("+r.Steps[0].Code+")"]++
				}
				endings["Spark jobs"] += len(s.cluster.jobs)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Log(endings)
	for _, ending := range []string{"done", "drifted", "partial", "(worker-died)", "(cancelled)", "(released)", "(paused)", "(table-missing)", "(spark-failed)"} {
		if count >= 1000 && endings[ending] == 0 && !t.Failed() {
			t.Errorf("no seed had a run that ended as %s, so the faults do not reach it", ending)
		}
	}
}

func TestASeedRepeatsItself(t *testing.T) {
	for seed := range uint64(20) {
		one, other := simulate(t, seed, nil), simulate(t, seed, nil)
		equal(t, "calls", fmt.Sprint(one.calls, one.story("a")), fmt.Sprint(other.calls, other.story("a")))
	}
}

// unfenced is a runner whose jobs never check their fence before a commit.
type unfenced struct{ worker.Runner }

func (u unfenced) Run(ctx context.Context, a runner.Assignment) error {
	a.Journal = trusting{a.Journal}
	return u.Runner.Run(ctx, a)
}

type trusting struct{ runner.Journal }

func (trusting) Fence(context.Context, int) error { return nil }

func TestTheChecksCatchSabotage(t *testing.T) {
	for want, sabotage := range map[string]func(*world){
		"whose slots it does not hold": func(w *world) { w.steps = unfenced{w.runner} },
		"was accepted, but the last sample": func(w *world) {
			observe := w.store.written
			w.store.written = func(item *store.Item) {
				observe(item)
				var l ledger.Ledger
				if strings.HasPrefix(item.Sort, "ledger#") && state.Decode(item.Body, &l) == nil {
					l.Marks = nil
					item.Body = must(state.Encode(l))
				}
			}
		},
	} {
		caught := false
		for seed := uint64(1); seed <= 200 && !caught; seed++ {
			caught = strings.Contains(strings.Join(simulate(t, seed, sabotage).broken, "\n"), want)
		}
		if !caught {
			t.Errorf("200 seeds never reported %q", want)
		}
	}
}
