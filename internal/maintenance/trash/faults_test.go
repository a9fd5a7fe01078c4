package trash_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"icetender/internal/maintenance/trash"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

var errInjected = errors.New("injected fault")

// safe checks that each file is at its path, or that the trash has it byte for byte.
func (l littered) safe(files map[string]string, when string) {
	l.t.Helper()
	ctx, copies := l.t.Context(), map[string]trash.Copy{}
	for _, bin := range l.trash().Bins {
		items, err := bin.Items(ctx)
		must(l.t, err)
		for _, item := range items {
			if file, err := item.Copy().Open(ctx); err == nil && file.Close() == nil {
				copies[item.Path] = item.Copy()
			}
		}
	}
	for path, want := range files {
		data, err := l.Files.Read(ctx, path)
		if c, kept := copies[path]; err != nil && kept {
			file, _ := c.Open(ctx)
			data, err = io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
			must(l.t, file.Close())
		}
		if err != nil || string(data) != want {
			l.t.Errorf("%s, %s is neither at its path nor in the trash: %v", when, path, err)
		}
	}
}

// A phase is one thing that is done to the trash.
type phase struct {
	name string
	// prepare returns the files that must be safe throughout.
	prepare func(littered) map[string]string
	act     func(littered) error
	// ended checks what is left once the act has succeeded.
	ended func(l littered, files map[string]string)
}

var phases = []phase{
	{"trashing", littered.Contents, func(l littered) error { return l.both(10 * day) }, func(l littered, files map[string]string) {
		for path := range l.Contents() {
			if strings.Contains(path, "/exports/") {
				l.t.Errorf("%s is still there", path)
			}
		}
		must(l.t, l.undo())
		l.has(files)
	}},
	{"emptying", func(l littered) map[string]string {
		must(l.t, l.both(10*day))
		l.plant("data/younger", []byte("not due yet"))
		files := l.Contents()
		_, err := l.clean(15*day, nil)
		must(l.t, err)
		return files
	}, func(l littered) error { return l.both(18 * day) }, func(l littered, _ map[string]string) {
		young := l.trash().Bins
		if len(young) != 1 || len(l.inTrash(fmt.Sprint(young[0].At.UnixMilli()))) != len(l.inTrash("")) {
			l.t.Errorf("the trash has %q", l.inTrash(""))
		}
	}},
	{"undoing", func(l littered) map[string]string {
		files := l.Contents()
		must(l.t, l.both(10*day))
		return files
	}, littered.undo, func(l littered, files map[string]string) {
		if l.has(files); len(l.Load().Metadata.Snapshots()) != 2 || len(l.trash().Holds) == 0 {
			l.t.Errorf("there are %d snapshots and %d holds", len(l.Load().Metadata.Snapshots()), len(l.trash().Holds))
		}
	}},
}

var changes = []string{"write", "delete", "rename", "clone", "commit"}

// Each phase runs once with the files checked after every call that changes anything, which is all that a crash can
// leave. Then each call in turn fails, or lands and loses its reply. On the real server, outside the soak, only the
// calls that change something do.
func TestSoakAFaultAtEveryCallLosesNoFile(t *testing.T) {
	server := testbed.NewMinIO(t)
	plain, versioned := server.Bucket(t, "plain", false), server.Bucket(t, "versioned", true)
	for store, newSite := range map[string]func(*testing.T) *tabletest.Site{
		"disk":             func(t *testing.T) *tabletest.Site { return tabletest.New(t) },
		"bucket in memory": func(t *testing.T) *tabletest.Site { return tabletest.InMemory(t) },
		"MinIO":            func(t *testing.T) *tabletest.Site { return tabletest.OnS3(t, plain, server.Properties()) },
		"versioned MinIO":  func(t *testing.T) *tabletest.Site { return tabletest.OnS3(t, versioned, server.Properties()) },
	} {
		for _, p := range phases {
			t.Run(store+"/"+p.name, func(t *testing.T) {
				t.Parallel()
				site, trials := newSite(t), 0
				trial := func(strike func(op string, do func() error) error, watched bool) {
					trials++
					l := litter(t, site, fmt.Sprint(p.name, trials))
					if store == "MinIO" {
						l.plant("exports/large", bytes.Repeat([]byte("large"), 1<<20))
					}
					files := p.prepare(l)
					var mu sync.Mutex
					site.Intercept(func(call tabletest.Call, do func() error) error {
						if call.Op == "commit" || call.Op == "load" || call.Op == "list" {
							return strike(call.Op, do) // Other calls happen inside these.
						}
						mu.Lock()
						defer mu.Unlock()
						err := strike(call.Op, do)
						if watched && slices.Contains(changes, call.Op) {
							l.safe(files, "after the "+call.Op+" of "+call.Path)
						}
						return err
					})
					_ = p.act(l)
					site.Intercept(nil)
					l.safe(files, "after the fault")
					must(t, p.act(l))
					p.ended(l, files)
				}

				var mu sync.Mutex
				calls := map[string]int{}
				trial(func(op string, do func() error) error {
					mu.Lock()
					calls[op]++
					mu.Unlock()
					return do()
				}, true)
				for op, total := range calls {
					changing := slices.Contains(changes, op)
					if !changing && strings.Contains(store, "MinIO") && os.Getenv("ICETENDER_SOAK") == "" {
						continue
					}
					for nth := range total {
						for _, lands := range []bool{false, true} {
							if lands && !changing {
								continue
							}
							seen := 0
							trial(func(called string, do func() error) error {
								mu.Lock()
								if called == op {
									seen++
								}
								struck := called == op && seen == nth+1
								mu.Unlock()
								if !struck {
									return do()
								} else if lands {
									_ = do()
								}
								return errInjected
							}, false)
							if t.Failed() {
								t.Fatalf("%s %d failed; it landed: %t", op, nth+1, lands)
							}
						}
					}
				}
				t.Logf("%d faults over the calls %v", trials-1, calls)
			})
		}
	}
}
