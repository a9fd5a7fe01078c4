package gctest

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/outcome"
)

// Step is one type's turn on a table, stopped after planning.
type Step struct {
	*Table
	maintenance.Recommendation[*table.Table]
	Err     error
	table   *table.Table
	Planned []maintenance.File
	Job     maintenance.Job
	Result  maintenance.Result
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

// Work carries out the plan, if there is one, and validates it.
func (s *Step) Work() *Step {
	s.Helper()
	if s.Err != nil || s.Action == nil {
		return s
	}
	earlier := len(s.Watch.Deletes)
	if s.Result, s.Err = s.Action.Work(s.Context(), s.Job); s.Err == nil {
		after, err := s.table.Reload(s.Context())
		Must(s, err)
		s.Err = s.Action.Validate(s.Context(), after, s.Result)
	}
	planned := map[string]bool{}
	for _, file := range s.Planned {
		planned[file.Path] = true
	}
	for _, path := range slices.Concat(s.Watch.Deletes[earlier:]...) {
		if !planned[path] {
			s.Errorf("%s was deleted, and was not in the stored plan", path)
		}
	}
	return s
}

func (s *Step) OK() *Step {
	s.Helper()
	Must(s, s.Err)
	s.Whole()
	return s
}

func (s *Step) Says(words ...string) *Step {
	s.Helper()
	text := s.Reason.Text + "; " + s.Result.Summary
	if s.Err != nil {
		text = s.Err.Error()
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Errorf("%q does not say %q", text, word)
		}
	}
	return s
}

// Stops checks that the step ends in the given way, with nothing deleted.
func (s *Step) Stops(ended outcome.Outcome, code string) *Step {
	s.Helper()
	if ending, _ := errors.AsType[*outcome.Ending](s.Work().Err); ending == nil || ending.Outcome != ended || ending.Code != code {
		s.Fatalf("got %v (%s), after %q; want %s with %s", s.Err, outcome.CodeOf(s.Err), s.Reason.Text, ended, code)
	}
	Same(s, "deleted", s.Deleted(""))
	return s
}
