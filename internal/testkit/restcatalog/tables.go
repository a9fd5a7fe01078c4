package restcatalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog"
)

const separator = "\x1f"

type stored struct {
	location string
	metadata table.Metadata
}

func (s *Server) namespace(r *http.Request) (map[string]stored, error) {
	tables, ok := s.namespaces[r.PathValue("namespace")]
	if !ok {
		return nil, refuse(http.StatusNotFound, "NoSuchNamespaceException", "Namespace does not exist: %q", r.PathValue("namespace"))
	}
	return tables, nil
}

func (s *Server) table(r *http.Request) (stored, error) {
	current, ok := s.namespaces[r.PathValue("namespace")][r.PathValue("table")]
	if !ok {
		return stored{}, refuse(http.StatusNotFound, "NoSuchTableException", "Table does not exist: %s", r.PathValue("table"))
	}
	return current, nil
}

func (s *Server) listNamespaces(r *http.Request) (any, error) {
	var children []any
	for _, key := range slices.Sorted(maps.Keys(s.namespaces)) {
		levels := strings.Split(key, separator)
		if strings.Join(levels[:len(levels)-1], separator) == r.URL.Query().Get("parent") {
			children = append(children, levels)
		}
	}
	return page(r, "namespaces", children), nil
}

func (s *Server) createNamespace(r *http.Request) (any, error) {
	var request struct{ Namespace []string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	if s.namespaces[strings.Join(request.Namespace, separator)] != nil {
		return nil, refuse(http.StatusConflict, "AlreadyExistsException", "Namespace already exists")
	}
	s.makeNamespace(request.Namespace)
	return map[string]any{"namespace": request.Namespace, "properties": map[string]string{}}, nil
}

func (s *Server) makeNamespace(levels []string) {
	for depth := range levels {
		if key := strings.Join(levels[:depth+1], separator); s.namespaces[key] == nil {
			s.namespaces[key] = map[string]stored{}
		}
	}
}

func (s *Server) loadNamespace(r *http.Request) (any, error) {
	_, err := s.namespace(r)
	return map[string]any{"namespace": strings.Split(r.PathValue("namespace"), separator), "properties": map[string]string{}}, err
}

// listTables goes backwards, since clients may count on no order.
func (s *Server) listTables(r *http.Request) (any, error) {
	tables, err := s.namespace(r)
	var identifiers []any
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(tables))) {
		identifiers = append(identifiers, map[string]any{"namespace": strings.Split(r.PathValue("namespace"), separator), "name": name})
	}
	return page(r, "identifiers", identifiers), err
}

func (s *Server) createTable(r *http.Request) (any, error) {
	var request struct {
		Name, Location string
		Schema         *iceberg.Schema
		Spec           *iceberg.PartitionSpec `json:"partition-spec"`
		Order          *table.SortOrder       `json:"write-order"`
		Properties     iceberg.Properties
		Stage          bool `json:"stage-create"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	if request.Stage {
		return nil, refuse(http.StatusNotAcceptable, "UnsupportedOperationException", "this server does not stage tables")
	}
	folder := strings.ReplaceAll(r.PathValue("namespace"), separator, "/") + "/" + request.Name
	metadata, err := table.NewMetadata(request.Schema, request.Spec, *cmp.Or(request.Order, &table.UnsortedSortOrder),
		cmp.Or(request.Location, s.options.Warehouse+"/"+folder), request.Properties)
	if err != nil {
		return nil, err
	}
	location, err := s.write(r, metadata, "")
	if err != nil {
		return nil, err
	}
	return s.add(r, request.Name, stored{location, metadata})
}

func (s *Server) registerTable(r *http.Request) (any, error) {
	var request struct {
		Name     string
		Location string `json:"metadata-location"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	version, err := catalog.ReadVersion(r.Context(), s.files, request.Location)
	if err != nil {
		return nil, err
	}
	return s.add(r, request.Name, stored{request.Location, version.Metadata})
}

func (s *Server) write(r *http.Request, metadata table.Metadata, previous string) (string, error) {
	text, err := json.Marshal(metadata)
	if err != nil {
		return "", err
	}
	return catalog.WriteMetadata(r.Context(), s.files, metadata, text, previous)
}

// Put adds a table whose metadata file exists, and its namespaces.
func (s *Server) Put(namespace []string, name, location string, metadata table.Metadata) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.makeNamespace(namespace)
	s.namespaces[strings.Join(namespace, separator)][name] = stored{location, metadata}
}

func (s *Server) add(r *http.Request, name string, added stored) (any, error) {
	tables, err := s.namespace(r)
	if err != nil {
		return nil, err
	}
	if _, taken := tables[name]; taken {
		return nil, refuse(http.StatusConflict, "AlreadyExistsException", "Table already exists: %s", name)
	}
	tables[name] = added
	return s.describe(r, added), nil
}

func (s *Server) loadTable(r *http.Request) (any, error) {
	current, err := s.table(r)
	if err != nil {
		return nil, err
	}
	if r.URL.Query().Get("snapshots") == "refs" {
		current.metadata, err = onlyRefs(current.metadata)
	}
	return s.describe(r, current), err
}

func onlyRefs(metadata table.Metadata) (table.Metadata, error) {
	heads := map[int64]bool{}
	for _, ref := range metadata.Refs() {
		heads[ref.SnapshotID] = true
	}
	var others []int64
	for _, snapshot := range metadata.Snapshots() {
		if !heads[snapshot.SnapshotID] {
			others = append(others, snapshot.SnapshotID)
		}
	}
	return table.UpdateTableMetadata(metadata, []table.Update{table.NewRemoveSnapshotsUpdate(others, false)}, "")
}

func (s *Server) describe(r *http.Request, t stored) any {
	config := map[string]string{}
	result := map[string]any{"metadata-location": t.location, "metadata": t.metadata, "config": config}
	if s.options.Vend > 0 && strings.Contains(r.Header.Get("X-Iceberg-Access-Delegation"), "vended-credentials") {
		config["s3.endpoint"], config["s3.region"] = s.options.S3["s3.endpoint"], s.options.S3["s3.region"]
		config["s3.path-style-access"] = strconv.FormatBool(true)
		result["storage-credentials"] = []any{map[string]any{"prefix": t.metadata.Location(), "config": s.vend(t.metadata.Location())}}
	}
	return result
}

func (s *Server) commitTable(r *http.Request) (any, error) {
	var request struct {
		Requirements table.Requirements
		Updates      table.Updates
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	current, err := s.table(r)
	if err != nil {
		return nil, err
	}
	for _, requirement := range request.Requirements {
		if err := requirement.Validate(current.metadata); err != nil {
			return nil, refuse(http.StatusConflict, "CommitFailedException", "%v", err)
		}
	}
	var next stored
	if next.metadata, err = table.UpdateTableMetadata(current.metadata, request.Updates, current.location); err != nil {
		return nil, err
	}
	if next.location, err = s.write(r, next.metadata, current.location); err != nil {
		return nil, err
	}
	s.namespaces[r.PathValue("namespace")][r.PathValue("table")] = next
	if s.Commits.Add(1); s.LoseReply.Swap(false) {
		return nil, refuse(http.StatusGatewayTimeout, "CommitStateUnknownException", "the reply was lost")
	}
	return map[string]any{"metadata-location": next.location, "metadata": next.metadata}, nil
}
