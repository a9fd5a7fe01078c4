package acceptance

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

// Three processes share a table: PyIceberg appends, this one upserts with equality deletes as Flink does,
// and icetender runs again and again. It bin-packs at first, and then sorts.
func TestSoakLiveWriters(t *testing.T) {
	t.Parallel()
	rounds := 4
	if os.Getenv("ICETENDER_SOAK") != "" {
		rounds = 60
	}
	table := tabletest.New(t).Create("live", tabletest.Options{Partition: tabletest.ByKind})
	properties := typed("sql", table.Access.Catalog.Properties)
	stopAppending, appended := appender(t, properties)
	stopUpserting := upserter(table)
	defer stopUpserting()

	p, done := newProject(t, properties, "5s", "30s"), map[string]int{}
	for round := range rounds {
		if round == rounds/2 {
			p.compactWith(t, `strategy: sort, sort-order: "id DESC"`)
		}
		had := appended()
		testbed.Eventually(t, "five more appends", func() bool { return appended() >= had+5 || t.Failed() })
		runs, _ := p.run(t)
		for _, step := range runs[0].Steps {
			if step.Outcome == outcome.Done {
				done[step.Type]++
			} else if step.Outcome != outcome.NotNeeded {
				t.Errorf("%s", asJSON(step))
			}
		}
	}
	want, upserts := stopUpserting()
	ids := stopAppending()
	for _, id := range ids {
		want = append(want, asJSON(row(id, "appended")))
	}
	slices.Sort(want)
	if got := table.Read(); !slices.Equal(got, want) {
		t.Errorf("the table has %d rows:\n%v\nand the writers committed %d:\n%v", len(got), got, len(want), want)
	}
	files := len(table.Live(manifest.DataManifests))
	if done["compaction"] != rounds || files >= (len(ids)+upserts)/2 {
		t.Errorf("too little progress in %d runs", rounds)
	}
	t.Logf("%d appends, %d upserts and %d runs left %d rows in %d data files; done: %v", len(ids), upserts, rounds, len(want), files, done)
}

func row(id int, note string) tabletest.Row {
	return tabletest.Row{"id": id, "kind": []string{"a", "b"}[id%2], "note": note}
}

// appender starts testdata/appender.py. Stop returns the ids that it committed, and count says how many there are so far.
func appender(t *testing.T, properties map[string]string) (stop func() []int, count func() int) {
	cmd := testbed.PythonCommand(t, "testdata/appender.py", asJSON(properties), "live")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())

	var mu sync.Mutex
	var ids []int
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			id, _ := strconv.Atoi(lines.Text())
			mu.Lock()
			ids = append(ids, id)
			mu.Unlock()
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("the appender failed for good: %v\n%s", err, &stderr)
		}
	})
	t.Cleanup(reading.Wait)
	stop = func() []int {
		check(t, stdin.Close())
		reading.Wait()
		return ids
	}
	return stop, func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(ids)
	}
}

// upserter replaces seven rows in turn, and every fifth time only deletes. Stop returns the rows that should be left.
func upserter(table *tabletest.Table) (stop func() (rows []string, commits int)) {
	quit, live, commits := make(chan struct{}), map[int]string{}, 0
	var running sync.WaitGroup
	running.Go(func() {
		for ; ; commits++ {
			select {
			case <-quit:
				return
			case <-time.After(400 * time.Millisecond):
			}
			id := commits % 7
			next := row(id, fmt.Sprint("version ", commits))
			files := table.EqualityDeletes([]string{"id"}, next)
			if delete(live, id); commits%5 != 4 {
				files, live[id] = append(files, table.Write(next)...), asJSON(next)
			}
			table.Commit(files...)
		}
	})
	return sync.OnceValues(func() (rows []string, _ int) {
		close(quit)
		running.Wait()
		for _, text := range live {
			rows = append(rows, text)
		}
		return rows, commits
	})
}
