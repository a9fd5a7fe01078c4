package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"icetender/internal/testkit/restcatalog"
	"icetender/internal/testkit/testbed"
)

// gate stands before a REST catalog, and holds every load of a table until it is opened.
// So a test can act while a run is known to hold its slots.
type gate struct {
	*restcatalog.Server
	p    *project
	held atomic.Int64
	open func()
}

// behindGate moves the project's tables to a REST catalog, whose credential the configuration spells out.
func (p *project) behindGate() *gate {
	p.Helper()
	opened := make(chan struct{})
	g := &gate{Server: restcatalog.New(p, restcatalog.Options{}), p: p, open: sync.OnceFunc(func() { close(opened) })}
	g.register()
	target, err := url.Parse(g.URL)
	p.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/tables/") {
			g.held.Add(1)
			select {
			case <-opened:
			case <-r.Context().Done():
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	p.Cleanup(front.Close)
	_, policies, _ := strings.Cut(p.read("icetender.yaml"), "policies:")
	p.write("icetender.yaml", fmt.Sprintf("catalogs:\n  demo: {type: rest, uri: %q, auth: us}\nauth:\n  us: {credential: %q}\npolicies:%s",
		front.URL, restcatalog.Credential, policies))
	return g
}

func (g *gate) register() {
	p := g.p
	id, secret, _ := strings.Cut(restcatalog.Credential, ":")
	form := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	issued := p.request(http.StatusOK, "POST", g.URL+"/v1/oauth/tokens", "client_id="+id+"&client_secret="+secret, form)
	token := bearer(decode[map[string]any](p, issued)["access_token"].(string))
	p.request(http.StatusOK, "POST", g.URL+"/v1/main/namespaces", `{"namespace": ["sales"]}`, token)
	rows, err := p.catalog().Query("SELECT table_name, metadata_location FROM iceberg_tables")
	p.must(err)
	defer rows.Close()
	for rows.Next() {
		var table, location string
		p.must(rows.Scan(&table, &location))
		p.request(http.StatusOK, "POST", g.URL+"/v1/main/namespaces/sales/register", fmt.Sprintf(`{"name": %q, "metadata-location": %q}`, table, location), token)
	}
	p.must(rows.Err())
}

// catch starts a command, and returns once one of its runs is at the gate.
func (g *gate) catch(args ...string) *process {
	g.p.Helper()
	before := g.held.Load()
	c := g.p.start(args...)
	testbed.Eventually(g.p, "a run to reach the catalog", func() bool { return g.held.Load() > before })
	return c
}
