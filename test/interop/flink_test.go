package interop

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"icetender/internal/testkit/testbed"
)

// While the job is down, the table gets no commit but ours, so expiry would take the snapshot that it restarts from.
const streaming = `
  - {name: compact, type: compaction, attach: [lake], commitTrigger: true, minInterval: 2s, options: {min-input-files: 2}}
  - {name: manifests, type: manifest-rewrite, attach: [lake], commitTrigger: true, minInterval: 2s, options: {min-manifests: 2}}
  - {name: expire, type: snapshot-expiry, attach: [lake], commitTrigger: true, minInterval: 2s, options: {older-than: 3s}}`

const events, keys = 30_000, 1009

// upserted is the rows that the job leaves.
func upserted() []string {
	versions := map[int]int{}
	for n := range events {
		if versions[n*31%keys] = n; n%11 == 0 {
			delete(versions, n*31%keys)
		}
	}
	var want []string
	for key, version := range versions {
		want = append(want, fmt.Sprintf("[%d, %d]", key, version))
	}
	slices.Sort(want)
	return want
}

func TestPyIcebergReadsWhatFlinkUpsertedAfterOneDefaultRun(t *testing.T) {
	if !full {
		t.Skip("`make test-interop` runs this")
	}
	s := newSite(t, map[string]string{"uri": testbed.IcebergREST(t)})
	testbed.FlinkUpserts(t, s.properties["uri"], fmt.Sprint(events), fmt.Sprint(keys))()
	if got := ask[[]string](s, "rows", "db.upserts"); len(got) != 1 || !strings.Contains(got[0], "equality deletes") {
		t.Fatalf("before the run, PyIceberg reads %d rows", len(got))
	}
	s.expect(s.command(nil, " [{name: compact, type: compaction, attach: [lake]}]", "run"), 0)
	if got, want := ask[[]string](s, "rows", "db.upserts"), upserted(); !slices.Equal(got, want) {
		t.Errorf("PyIceberg reads %d rows, want %d: %.200q", len(got), len(want), got)
	}
}

func TestFlinkUpsertsCrashesAndRestartsWhileServeMaintainsItsTable(t *testing.T) {
	if !full {
		t.Skip("`make test-interop` runs this")
	}
	s := newSite(t, map[string]string{"uri": testbed.IcebergREST(t)})
	wait := testbed.FlinkUpserts(t, s.properties["uri"], fmt.Sprint(events), fmt.Sprint(keys))
	var log bytes.Buffer
	serve := s.command(map[string]string{"poll": "1s"}, streaming, "serve", "--listen", "127.0.0.1:0")
	serve.Stdout, serve.Stderr = &log, &log
	must(t, serve.Start())
	halfway := wait()
	must(t, serve.Process.Signal(os.Interrupt))
	_ = serve.Wait()

	history := s.expect(s.command(nil, streaming, "runs", "--json", "--limit", "200"), 0)
	rewrites, expiries := strings.Count(history, `"rewrote `), strings.Count(history, `"expired `)
	t.Logf("%d rewrites and %d expiries", rewrites, expiries)
	if halfway != "2" || rewrites < 3 || expiries < 3 || strings.Contains(history, `"failed"`) {
		t.Errorf("the job came halfway %s times, with %d rewrites and %d expiries:\n%s", halfway, rewrites, expiries, &log)
	}

	want := upserted()
	java := testbed.NewJava(t)
	for _, when := range []string{"as serve left it", "after a last run"} {
		if got := java.Read(t, s.append("db.upserts", 1, 0)).Rows; !slices.Equal(got, want) {
			t.Fatalf("%s, Java reads %d rows, want %d", when, len(got), len(want))
		}
		s.expect(s.command(nil, everything, "run"), 0)
	}
	s.expect(s.command(nil, everything, "verify", "lake", "--deep"), 0)
}
