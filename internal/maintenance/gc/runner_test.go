package gc_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/model/run"
	"icetender/internal/outcome"
)

// step is one type's turn on a table, stopped after planning.
type step struct {
	*tab
	maintenance.Recommendation[*table.Table]
	err     error
	table   *table.Table
	planned []maintenance.File
	job     maintenance.Job
	result  maintenance.Result
}

func (b *tab) plan(kind maintenance.Type[*table.Table], set options, at time.Time, leftover []maintenance.File) *step {
	b.Helper()
	s := &step{tab: b, job: maintenance.Job{
		Now:   at,
		Fence: func(context.Context) error { return nil }, Yield: func() bool { return false }, Report: func(string, run.Figure, run.Figure) {},
	}}
	var err error
	s.table, err = table.NewCatalog(b.catalog).Load(b.Context(), b.tableName())
	must(b, err)
	in := maintenance.Input[*table.Table]{Table: s.table, Now: at, Pass: b.pass(at)}
	if leftover != nil {
		in.Leftover = files(leftover)
	}
	if b.adjust != nil {
		b.adjust(&in)
	}
	in.Options, err = kind.Spec().Resolve(set, s.table.Properties())
	must(b, err)
	if s.Recommendation, s.err = kind.Recommend(b.Context(), in); s.Plan != nil {
		for file, err := range s.Plan.(maintenance.Deleter).Deletions(b.Context()) {
			must(b, err)
			s.planned = append(s.planned, file)
		}
	}
	return s
}

func files(list []maintenance.File) iter.Seq2[maintenance.File, error] {
	return func(yield func(maintenance.File, error) bool) {
		for _, file := range list {
			if !yield(file, nil) {
				return
			}
		}
	}
}

func (b *tab) planExpiry(set options) *step {
	b.Helper()
	return b.plan(expiry.New(b.index()), set, now, nil)
}
func (b *tab) planCleanup(set options) *step {
	b.Helper()
	return b.plan(orphans.New(b.index()), set, now, nil)
}
func (b *tab) expire(set options) *step { b.Helper(); return b.planExpiry(set).work().ok() }
func (b *tab) clean(set options) *step  { b.Helper(); return b.planCleanup(set).work().ok() }

// work carries out the plan, if there is one, and validates it.
func (s *step) work() *step {
	s.Helper()
	if s.err != nil || s.Plan == nil {
		return s
	}
	earlier := len(s.watch.deletes)
	if s.result, s.err = s.Plan.Work(s.Context(), s.job); s.err == nil {
		after, err := s.table.Reload(s.Context())
		must(s, err)
		s.err = s.Plan.Validate(s.Context(), after, s.result)
	}
	planned := map[string]bool{}
	for _, file := range s.planned {
		planned[file.Path] = true
	}
	for _, path := range slices.Concat(s.watch.deletes[earlier:]...) {
		if !planned[path] {
			s.Errorf("%s was deleted, and was not in the stored plan", path)
		}
	}
	return s
}

func (s *step) ok() *step {
	s.Helper()
	must(s, s.err)
	s.whole()
	return s
}

func (s *step) says(words ...string) *step {
	s.Helper()
	text := s.Reason.Text + "; " + s.result.Summary
	if s.err != nil {
		text = s.err.Error()
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Errorf("%q does not say %q", text, word)
		}
	}
	return s
}

// stops checks that the step ends in the given way, with nothing deleted.
func (s *step) stops(ended outcome.Outcome, code string) *step {
	s.Helper()
	if ending, _ := errors.AsType[*outcome.Ending](s.work().err); ending == nil || ending.Outcome != ended || ending.Code != code {
		s.Fatalf("got %v (%s), after %q; want %s with %s", s.err, outcome.CodeOf(s.err), s.Reason.Text, ended, code)
	}
	same(s, "deleted", s.deleted(""))
	return s
}
