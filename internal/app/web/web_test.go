package web_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"icetender/internal/app/web"
	"icetender/internal/control/state"
	"icetender/internal/control/store"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// get calls the handler as a browser on the same machine would. No connection is made.
func get(handler http.Handler, target string, changes ...func(*http.Request)) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, "http://localhost:8081"+target, nil)
	r.RemoteAddr = "127.0.0.1:50000"
	for _, change := range changes {
		change(r)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func wantPage(t *testing.T, w *httptest.ResponseRecorder, status int, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "") {
		if w.Code != status || !strings.Contains(w.Body.String(), text) {
			t.Fatalf("want %d with %q, got %d:\n%s", status, text, w.Code, w.Body)
		}
	}
}

var tableLink = regexp.MustCompile(`<a href="table\?name=[^"]*">lake\.([^<]*)</a>`)

func listed(w *httptest.ResponseRecorder) (names []string) {
	for _, match := range tableLink.FindAllStringSubmatch(w.Body.String(), -1) {
		names = append(names, match[1])
	}
	return names
}

func TestListeningOffLoopbackNeedsAToken(t *testing.T) {
	for address, open := range map[string]bool{
		"127.0.0.1:8081": true, "localhost:0": true, "[::1]:8081": true,
		":8081": false, "0.0.0.0:8081": false, "[::]:8081": false, "192.0.2.1:80": false, "localhost.example:80": false,
	} {
		if err := web.CheckListen(address, ""); (err == nil) != open || err != nil && !strings.Contains(err.Error(), web.TokenVariable) {
			t.Errorf("%s with no token: %v", address, err)
		}
		if err := web.CheckListen(address, "token"); err != nil {
			t.Errorf("%s with a token: %v", address, err)
		}
	}
}

func TestWithNoTokenOnlyLoopbackIsAnswered(t *testing.T) {
	handler := web.New(newFixture(t).State, web.Options{})
	for _, c := range []struct {
		peer, host string
		want       int
	}{
		{"127.0.0.1:1", "127.0.0.1:8081", 200}, {"[::1]:1", "[::1]:8081", 200}, {"127.0.0.1:1", "LOCALHOST", 200},
		{"127.0.0.1:1", "site.example:8081", 403}, {"127.0.0.1:1", "127.0.0.1.example", 403}, {"127.0.0.1:1", "", 403},
		{"192.0.2.1:1", "localhost:8081", 403},
	} {
		if w := get(handler, "/", func(r *http.Request) { r.RemoteAddr, r.Host = c.peer, c.host }); w.Code != c.want {
			t.Errorf("from %s to %q: got %d, want %d", c.peer, c.host, w.Code, c.want)
		}
	}
}

func TestATokenGuardsEveryPath(t *testing.T) {
	handler := web.New(newFixture(t).State, web.Options{Token: "open: sésame"})
	afar := func(r *http.Request) { r.RemoteAddr, r.Host = "192.0.2.1:1", "tender.example" }
	for _, path := range []string{"/", "/runs", "/assets/style.css"} {
		wantPage(t, get(handler, path, afar, func(r *http.Request) { r.Header.Set("Authorization", "bearer open: sésame") }), 200)
		wantPage(t, get(handler, path, afar, func(r *http.Request) { r.SetBasicAuth("anyone", "open: sésame") }), 200)
		wantPage(t, get(handler, path, afar, func(r *http.Request) { r.SetBasicAuth("anyone", "open") }), 401)
		wantPage(t, get(handler, path, afar), 401)
		if w := get(handler, path); w.Code != 401 || w.Header().Get("WWW-Authenticate") == "" {
			t.Errorf("%s on loopback with no token: %d %v", path, w.Code, w.Header())
		}
	}
}

// watched counts readings of the fleet, and fails every write.
type watched struct {
	store.Store
	fleets int
}

func (w *watched) Swap(context.Context, ...store.Write) error {
	return errors.New("the dashboard wrote")
}

func (w *watched) Lookup(ctx context.Context, r store.Range) ([]store.Item, error) {
	if r.In == "fleet" {
		w.fleets++
	}
	return w.Store.Lookup(ctx, r)
}

func TestTheDashboardOnlyReads(t *testing.T) {
	f := newFixture(t)
	id := f.addOrders().ID
	handler := web.New(state.New(&watched{Store: f.store}), web.Options{})
	for _, path := range []string{"/", "/runs", "/run?id=" + id, "/table?name=lake.sales.orders"} {
		wantPage(t, get(handler, path), 200, "lake.sales.orders")
		wantPage(t, get(handler, path, func(r *http.Request) { r.Method = http.MethodPost }), 405)
	}
}

func TestTheFleetIsWorstFirst(t *testing.T) {
	f := newFixture(t)
	health := func(name string, large, excess int64) state.Health {
		return f.health(table("lake", "a", name), large, excess)
	}
	parked, failing, refused, unread := health("parked", 5, 0), health("failing", 5, 1), health("refused", 5, 2), health("unread", 0, 0)
	parked.Parked, failing.LastRun.State, refused.LastRun.Trouble, unread.Sample = "records went missing", run.Failed, "gc.enabled is false", nil
	halfTarget := health("half", 100, 0)
	halfTarget.Sample.TargetFileBytes, halfTarget.Sample.ExcessFiles = 512<<20, 50
	f.add(halfTarget, health("tidy", 9, 0), health("vast", 9000, 800), health("bad", 5, 40), health("worse", 5, 700), parked, failing, refused, unread)
	handler := web.New(f.State, web.Options{})
	for target, want := range map[string]string{
		"/":                   "a.parked a.failing a.refused a.worse a.bad a.unread a.vast a.half a.tidy",
		"/?health=fragmented": "a.worse a.bad",
		"/?q=ED+lake.a&page=": "a.parked a.refused",
		"/?q=tidy&page=99":    "a.tidy",
		"/?q=%25&page=-1":     "",
	} {
		if got := strings.Join(listed(get(handler, target)), " "); got != want {
			t.Errorf("%s lists %q, want %q", target, got, want)
		}
	}
	wantPage(t, get(handler, "/"), 200, "records went missing", "gc.enabled is false", "<dd>1,593</dd>")
}

func TestPagesOfTheFleetHoldEachTableOnceAndShareAReading(t *testing.T) {
	f := newFixture(t)
	f.addFleet(120)
	store := &watched{Store: f.store}
	synctest.Test(t, func(t *testing.T) {
		handler := web.New(state.New(store), web.Options{})
		all := slices.Concat(listed(get(handler, "/")), listed(get(handler, "/?page=2")), listed(get(handler, "/?page=3")))
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(all)))); len(all) != 120 || distinct != 120 || store.fleets != 1 {
			t.Errorf("%d rows of %d tables, from %d readings", len(all), distinct, store.fleets)
		}
		time.Sleep(2 * time.Second)
		if get(handler, "/"); store.fleets != 2 {
			t.Errorf("after the reading went stale there were %d", store.fleets)
		}
	})
}

func TestAnOldOpenRunIsListedFirst(t *testing.T) {
	f := newFixture(t)
	long := f.start(table("lake", "a", "long"), 9*time.Hour)
	long.State, long.Waits = run.Waiting, "group nightly has 2 of 2 Spark jobs"
	f.hold(long)
	for i := range 205 {
		f.finish(f.start(orders, time.Duration(i)*time.Minute), run.Cancelled, outcome.Reason{})
	}
	w := get(web.New(f.State, web.Options{}), "/runs")
	wantPage(t, w, 200, long.Waits)
	if names := listed(w); len(names) != 201 || names[0] != "a.long" {
		t.Errorf("listed %d runs, starting with %v", len(names), names[:1])
	}
}

func TestPagesSayWhatIsMissing(t *testing.T) {
	f := newFixture(t)
	handler := web.New(f.State, web.Options{})
	wantPage(t, get(handler, "/"), 200, "No table has had a run yet")
	wantPage(t, get(handler, "/runs"), 200, "No runs in the history")
	wantPage(t, get(handler, "/table?name=orders"), 400, "write catalog.namespace.table")
	wantPage(t, get(handler, "/table?name=lake.sales.orders"), 404, "nothing has run on lake.sales.orders")
	wantPage(t, get(handler, "/run?id=nonsense"), 404, "no such run")

	first := f.start(orders, 0)
	f.hold(first)
	wantPage(t, get(handler, "/table?name=lake.sales.orders"), 200, "unsampled", "not read yet", first.ID)
	first.Steps[0].Before = &sample.Counts{}
	f.hold(first)
	f.add(state.Health{Table: orders, Sample: &sample.Sample{}})
	if w := get(handler, "/table?name=lake.sales.orders"); w.Code != 200 || strings.Contains(w.Body.String(), "NaN") {
		t.Errorf("an empty table's page: %d\n%s", w.Code, w.Body)
	}

	_ = f.store.Close()
	wantPage(t, get(handler, "/runs"), 503, "reading the state")
}

func TestCostsSayHowTheyAreKnown(t *testing.T) {
	f := newFixture(t)
	handler := web.New(f.State, web.Options{})
	for cost, want := range map[run.Cost][]string{
		{USD: 1234.5}:                   {"Cost, as billed", "<dd>$1,234.50</dd>"},
		{USD: 0.0123, Estimated: true}:  {"Cost, estimated", "≈ $0.0123"},
		{USD: 0.00002, Estimated: true}: {"&lt; $0.0001"},
	} {
		r := f.start(table("lake", "a", want[0]), time.Minute)
		r.Cost = cost
		wantPage(t, get(handler, "/run?id="+f.finish(r, run.Succeeded, outcome.Reason{}).ID), 200, want...)
	}
}

func TestAStepsFiguresAreInWords(t *testing.T) {
	f := newFixture(t)
	r := f.start(orders, time.Minute)
	r.Steps[0].Figures = map[string]int64{"bytesWritten": 3 << 20, "deleteFilesRemoved": 1200}
	r.Steps[0].Pruning = []sample.PruningChange{{Column: "id", Before: 0.998, After: 0.0004}}
	f.hold(r)
	wantPage(t, get(web.New(f.State, web.Options{}), "/run?id="+r.ID), 200, "bytes written</dt><dd>3 MiB", "delete files removed</dt><dd>1,200", "reads 100% → <b>under 0.1%</b>")
}

// BenchmarkFleet compares a search with the first page, which reads the whole fleet from SQLite.
func BenchmarkFleet(b *testing.B) {
	f := newFixture(b)
	f.addFleet(10_000)
	b.Run("first page", func(b *testing.B) {
		for b.Loop() {
			get(web.New(f.State, web.Options{}), "/")
		}
	})
	b.Run("search", func(b *testing.B) {
		handler := web.New(f.State, web.Options{})
		get(handler, "/")
		for b.Loop() {
			get(handler, "/?q="+url.QueryEscape("web clicks"))
		}
	})
}
