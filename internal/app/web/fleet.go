package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"icetender/internal/control/state"
)

const fleetPageSize = 50

// The list of tables is kept for freshFactor (30) times as long as it took to read, and for at least minFresh, so that
// searching and paging read nothing again. A short list is therefore always current, and a long one costs the store
// little, however many people search it.
const (
	minFresh    = time.Second
	freshFactor = 30
)

type fleetCache struct {
	mu     sync.Mutex
	tables []tableHealth
	until  time.Time
}

// read returns every table's health, worst first. Callers share the slice, and must not change it.
func (c *fleetCache) read(ctx context.Context, st *state.State) ([]tableHealth, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := time.Now()
	if start.Before(c.until) {
		return c.tables, nil
	}
	// Each keystroke in the search box cancels the request before it. The read carries on, so that the next request can
	// use its result.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	fleet, err := st.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]tableHealth, len(fleet))
	for i, h := range fleet {
		tables[i] = judge(h)
	}
	slices.SortFunc(tables, func(a, b tableHealth) int {
		return cmp.Or(slices.Index(grades, a.Grade)-slices.Index(grades, b.Grade), cmp.Compare(b.Excess, a.Excess), cmp.Compare(a.Name, b.Name))
	})
	c.tables, c.until = tables, time.Now().Add(max(minFresh, freshFactor*time.Since(start)))
	return tables, nil
}

// fleetView is one page of a search.
type fleetView struct {
	Query string
	Grade grade
	// Grades counts the tables that match Query, by grade. The totals below cover the same tables.
	Grades                       []gradeCount
	Tables, Files, Bytes, Excess int64
	Rows                         []tableHealth
	// Rows are numbers From to To of Matches.
	From, To, Matches int64
	Previous, Next    string
	Running           map[string]bool
}

type gradeCount struct {
	Grade grade
	Count int64
}

func (d *dashboard) fleetPage(r *http.Request) (page, error) {
	tables, err := d.fleet.read(r.Context(), d.state)
	if err != nil {
		return page{}, err
	}
	number, _ := strconv.Atoi(r.FormValue("page"))
	view := search(tables, r.FormValue("q"), grade(r.FormValue("health")), number)
	open, err := d.state.OpenRuns(r.Context())
	for _, o := range open {
		view.Running[o.Table.String()] = true
	}
	return page{Title: "Tables", Section: "fleet", Body: view}, err
}

// search keeps the tables whose name holds every word of the query, in any case.
func search(tables []tableHealth, query string, only grade, number int) fleetView {
	v := fleetView{Query: query, Grade: only, Running: map[string]bool{}}
	words := strings.Fields(strings.ToLower(query))
	slices.Sort(words)
	words = slices.Compact(words)
	var matches []int
	for i, t := range tables {
		folded := strings.ToLower(t.Name)
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(folded, word) }) {
			continue
		}
		v.count(t)
		if only == "" || t.Grade == only {
			matches = append(matches, i)
		}
	}
	last := max(1, (len(matches)+fleetPageSize-1)/fleetPageSize)
	number = min(max(number, 1), last)
	from, to := (number-1)*fleetPageSize, min(number*fleetPageSize, len(matches))
	v.From, v.To, v.Matches = int64(from+1), int64(to), int64(len(matches))
	for _, i := range matches[from:to] {
		v.Rows = append(v.Rows, tables[i])
	}
	link := func(number int) string {
		return "?" + url.Values{"q": {query}, "health": {string(only)}, "page": {strconv.Itoa(number)}}.Encode()
	}
	if number > 1 {
		v.Previous = link(number - 1)
	}
	if number < last {
		v.Next = link(number + 1)
	}
	return v
}

// count adds a table to the totals. Tables come in the order of their grades.
func (v *fleetView) count(t tableHealth) {
	if n := len(v.Grades); n == 0 || v.Grades[n-1].Grade != t.Grade {
		v.Grades = append(v.Grades, gradeCount{Grade: t.Grade})
	}
	v.Grades[len(v.Grades)-1].Count++
	v.Tables++
	if t.Sample != nil {
		v.Files, v.Bytes, v.Excess = v.Files+t.Sample.DataFiles, v.Bytes+t.Sample.Bytes, v.Excess+t.Excess
	}
}
