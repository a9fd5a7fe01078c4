package catalog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"icetender/internal/model/name"
)

func (r restBackend) list(ctx context.Context, namespace []string, cursor string, to listener) error {
	skip := to.skip
	to.skip = func(refused []string, err error) bool {
		// A server with one level of namespace takes a name with more for a bad request.
		return len(namespace) > 1 && slices.Equal(refused, namespace) && statusOf(err) == http.StatusBadRequest || skip(refused, err)
	}
	return walk(ctx, r, namespace, cursor, to)
}

// restPage is one answer to either kind of listing.
type restPage struct {
	Namespaces  [][]string
	Identifiers []struct{ Name string }
	Next        string `json:"next-page-token"`
}

// pages asks for the whole listing at once, because Iceberg's own server pages by offset, and would skip a table if
// another were dropped between two pages. If a server sends pages anyway, it follows them.
func (r restBackend) pages(ctx context.Context, path func(*restSession) (string, error)) (all restPage, err error) {
	for seen := map[string]bool{}; !seen[all.Next]; {
		seen[all.Next] = true
		var page restPage
		_, err := r.call(ctx, restCall{path: func(s *restSession) (string, error) {
			address, err := path(s)
			if all.Next == "" {
				return address, err
			} else if strings.Contains(address, "?") {
				return address + "&pageToken=" + escape(all.Next), err
			}
			return address + "?pageToken=" + escape(all.Next), err
		}}, &page)
		if err != nil {
			return all, err
		}
		all = restPage{append(all.Namespaces, page.Namespaces...), append(all.Identifiers, page.Identifiers...), page.Next}
	}
	if all.Next != "" {
		return all, errors.New("its listing never ends, because it returned the same page token twice")
	}
	return all, nil
}

func (r restBackend) residents(ctx context.Context, namespace []string) (tables []Resident, err error) {
	if len(namespace) == 0 {
		return nil, nil
	}
	all, err := r.pages(ctx, func(s *restSession) (string, error) { return s.path(namespace) })
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, restError(err)
	}
	var names []string
	for _, id := range all.Identifiers {
		names = append(names, id.Name)
	}
	slices.Sort(names)
	for _, n := range slices.Compact(names) {
		tables = append(tables, Resident{Name: name.Table{Namespace: namespace, Name: n}, Iceberg: true})
	}
	return tables, nil
}

func (r restBackend) namespaces(ctx context.Context, parent []string) ([][]string, error) {
	all, err := r.pages(ctx, func(s *restSession) (string, error) {
		if len(parent) == 0 {
			return "/namespaces", nil
		}
		_, separator := s.separator()
		return "/namespaces?parent=" + escape(strings.Join(parent, separator)), nil
	})
	switch status := statusOf(err); {
	case len(parent) > 0 && slices.Contains([]int{http.StatusNotFound, http.StatusBadRequest, http.StatusNotAcceptable, http.StatusNotImplemented}, status):
		// Servers with one level of namespace refuse a parent, or ignore it.
		return nil, nil
	case status == http.StatusNotFound:
		return nil, answered{err}
	case err != nil:
		return nil, restError(err)
	}
	children := slices.DeleteFunc(all.Namespaces, func(child []string) bool { return !below(child, parent) })
	slices.SortFunc(children, slices.Compare)
	return slices.CompactFunc(children, slices.Equal), nil
}
