package web_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"icetender/internal/app/web"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

var screenshots = flag.String("screenshots", "", "a `folder` to save pictures of the pages in")

func startChromium(t *testing.T) context.Context {
	path, err := exec.LookPath(cmp.Or(os.Getenv("ICETENDER_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; `make browser` installs it", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	// chromedp itself turns the sandbox off, for root alone.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("hide-scrollbars", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// tab is a browser's page, on behalf of one test.
type tab struct {
	*testing.T
	ctx context.Context
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b tab) follow(selector string) {
	b.Helper()
	if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(selector))); err != nil {
		b.Fatal(err)
	}
}

// await waits for a script's expression to hold.
func (b tab) await(format string, args ...any) {
	b.Helper()
	condition := fmt.Sprintf(format, args...)
	wait := fmt.Sprintf(`new Promise((resolve) => {
		const all = (selector) => [...document.querySelectorAll(selector)], end = Date.now() + 45000;
		const look = () => (%s) ? resolve("") : Date.now() > end ? resolve("page: " + document.body.innerText) : setTimeout(look, 50);
		look();
	})`, condition)
	if page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](wait, chromedp.EvalAwaitPromise)); err != nil || page != "" {
		b.Fatalf("waiting for %s: %v\n%s", condition, err, page)
	}
}

func (b tab) shows(texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.await(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text)
	}
}

func (b tab) shoot(name string) {
	b.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
}

// watch collects scripts' errors, breaches of the content policy, and requests to any other place than base.
func (b tab) watch(base string) (faults func() []string) {
	var mu sync.Mutex
	var seen []string
	if err := chromedp.Listen(b.ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			seen = append(seen, fmt.Sprint(e.ExceptionDetails))
		case *log.EventEntryAdded:
			seen = append(seen, e.Entry.Text)
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, base) && !strings.HasPrefix(e.Request.URL, "data:") {
				seen = append(seen, "fetched "+e.Request.URL)
			}
		}
	}); err != nil {
		b.Fatal(err)
	}
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestInChromium(t *testing.T) {
	f := newFixture(t)
	f.addFleet(9_999)
	compaction := f.addOrders()
	server := httptest.NewServer(web.New(f.State, web.Options{Source: "generated data"}))
	defer server.Close()
	ctx := startChromium(t)
	faults := tab{t, ctx}.watch(server.URL)
	at := func(path, name string, test func(tab)) {
		t.Run(name, func(t *testing.T) {
			b := tab{t, ctx}
			b.do(chromedp.Navigate(server.URL + path))
			test(b)
		})
	}

	at("/", "ten thousand tables are searched as one types", func(b tab) {
		b.shows("all 10,000", "1 to 50 of 10,000")
		b.shoot("fleet")
		b.follow("a[rel=next]")
		b.shows("51 to 100 of 10,000")
		b.do(chromedp.SendKeys(chromedp.CSS("input[name=q]"), "ORD sal"))
		b.await(`all("tbody tr").length == 1 && location.search.includes("q=ORD+sal") && document.activeElement.name == "q"`)
		b.follow("td.name a")
		b.await(`document.title == "lake.sales.orders · icetender"`)
	})
	at("/table?name=lake.sales.orders", "a table has its charts, with the runs marked", func(b tab) {
		b.shows("Worst partitions", "806 802", "customer_id 3.4%", "catalog lake did not answer in 30s")
		b.await(`all(".timeline circle").length == %d && all("circle.failed").length == 2`, 2*ordersRuns)
		b.await(`all("#histogram rect").length == 11 && all("#histogram rect.small").length == 7`)
		b.await(`Math.abs(all("rect")[3].getBBox().height / all("rect")[0].getBBox().height - 420 / 96) < 0.2`)
		b.shoot("table")
		b.follow(`.timeline a[href$="` + compaction.ID + `"] circle`)
		step := compaction.Steps[0]
		b.shows(step.Text, step.Result, "8114020933517740993 → 4071553816240019207", "≈ $0.0016",
			fmt.Sprintf("Data files %d,%03d 412 −", step.Before.DataFiles/1000, step.Before.DataFiles%1000))
		b.shoot("run")
	})
	live := f.start(orders, 20*time.Second)
	live.Steps[0].Before = &sample.Counts{DataFiles: 2400, Snapshots: 380}
	report := func(done int64) {
		live.Progress = &run.Progress{Phase: "rewriting", Files: run.Figure{Done: done, Total: 400}, Bytes: run.Figure{Done: done << 20, Total: 400 << 20, Estimated: true}}
		f.hold(live)
	}
	report(100)
	at("/runs", "progress moves with no reload", func(b tab) {
		b.shows("rewriting · 100 of 400 files · ≈ 100 MiB of 400 MiB")
		b.shoot("runs")
		b.await(`window.kept = true`)
		report(300)
		b.await(`window.kept && all("progress")[0].position == 0.75`)
		b.follow("tbody a")
		b.shows("300 of 400 files")
		b.shoot("running")
		f.finish(live, run.Failed, outcome.Because("missing-file", "a data file is missing"))
		b.await(`all("progress").length == 0 && all(".notice.failed:not([hidden])")[0]?.innerText == "a data file is missing"`)
	})
	at("/table?name=lake.sales.orders", "a phone does not scroll sideways", func(b tab) {
		b.do(chromedp.EmulateViewport(390, 800))
		b.await(`document.documentElement.scrollWidth <= 390`)
		b.shoot("phone")
		b.do(chromedp.EmulateViewport(1280, 800))
	})
	if seen := faults(); len(seen) > 0 {
		t.Errorf("the browser saw: %q", seen)
	}

	f = newFixture(t)
	failed := f.addOdd()
	f.hold(f.start(orders, 0))
	server = httptest.NewServer(web.New(f.State, web.Options{Source: markup}))
	defer server.Close()
	at("/?q="+url.QueryEscape(markup), "users' text stays text", func(b tab) {
		b.await(`all("input")[0].value == %q`, markup)
		for _, link := range []string{"td.name a", ".runs a", "header a[href=runs]", ""} {
			b.shows(odd.String(), "Paused: policy "+markup)
			b.await(`!window.injected && all("img").length == 1 && all("a[href^=javascript]").length == 0`)
			if link == "header a[href=runs]" {
				b.shows(failed.ID, failed.Logs)
				b.shoot("odd")
			}
			if link != "" {
				b.follow(link)
			}
		}
	})
	at("/runs", "a page says when it has lost its server", func(b tab) {
		b.await(`all("#stale")[0].hidden`)
		server.Close()
		b.shows("icetender is not answering", "lake.sales.orders")
	})
}
