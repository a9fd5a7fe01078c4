// Package web is the read-only dashboard. Pages are rendered here, and a small script keeps them fresh.
package web

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"time"

	"icetender/internal/control/state"
)

//go:embed pages assets
var files embed.FS

// contentPolicy lets a page use the dashboard's own files and nothing else.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options are the dashboard's settings.
type Options struct {
	// Token, if set, is needed for every request. Without one the dashboard answers on loopback only.
	Token string
	// Source names the state on every page: a folder or a stack.
	Source string
}

type dashboard struct {
	Options
	state     *state.State
	fleet     fleetCache
	templates *template.Template
}

// page is what a template is given.
type page struct {
	Title, Section, Source string
	Pauses                 state.Pauses
	// Live makes the page refresh sooner, since it shows an open run.
	Live bool
	Body any
}

// problem is an error with the status that it is answered with.
type problem struct {
	error
	status int
}

// New serves the dashboard at /. It only reads st.
func New(st *state.State, options Options) http.Handler {
	d := &dashboard{Options: options, state: st}
	d.templates = template.Must(template.New("").Funcs(formats(time.Time{})).ParseFS(files, "pages/*.html"))
	// Every page is one level deep and links relatively, so a proxy may serve them under any prefix.
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.serve("fleet.html", d.fleetPage))
	mux.Handle("GET /table", d.serve("table.html", d.tablePage))
	mux.Handle("GET /runs", d.serve("runs.html", d.runsPage))
	mux.Handle("GET /run", d.serve("run.html", d.runPage))
	mux.Handle("GET /assets/{file}", http.FileServerFS(files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		if admit(w, r, d.Token) {
			mux.ServeHTTP(w, r)
		}
	})
}

// serve answers with the page that read gives, or with one that says what went wrong.
func (d *dashboard) serve(file string, read func(*http.Request) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var now time.Time
		p, err := read(r)
		if err == nil {
			p.Pauses, err = d.state.Pauses(r.Context())
		}
		if err == nil {
			now, err = d.state.Now(r.Context())
		}
		if err == nil {
			d.render(w, r, http.StatusOK, file, p, now)
			return
		}
		known, _ := errors.AsType[problem](err)
		status := cmp.Or(known.status, http.StatusServiceUnavailable)
		d.render(w, r, status, "problem.html", page{Title: http.StatusText(status), Body: err.Error()}, now)
	}
}

func (d *dashboard) render(w http.ResponseWriter, r *http.Request, status int, file string, p page, now time.Time) {
	p.Source = d.Source
	var html bytes.Buffer
	templates, err := d.templates.Clone()
	if err == nil {
		err = templates.Funcs(formats(now)).ExecuteTemplate(&html, file, p)
	}
	if err != nil {
		slog.ErrorContext(r.Context(), "a page of the dashboard could not be rendered", "page", file, "error", err)
		http.Error(w, "The page could not be rendered: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // It fails only when the browser has gone.
}
