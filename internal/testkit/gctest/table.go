package gctest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/testkit/tabletest"
)

func (b *Table) AvroReads() (files, most int) {
	for path, reads := range b.Watch.Reads {
		if strings.HasSuffix(path, ".avro") {
			files, most = files+1, max(most, reads)
		}
	}
	clear(b.Watch.Reads)
	return files, most
}

// RunLean keeps no copy of the plan, which would count against the memory.
func (b *Table) RunLean(kind maintenance.Type[*table.Table]) maintenance.Result {
	t, err := table.NewCatalog(b.Catalog).Load(b.Context(), b.tableName())
	Must(b, err)
	set, err := kind.Spec().Resolve(nil, nil)
	Must(b, err)
	rec, err := kind.Recommend(b.Context(), maintenance.Input[*table.Table]{Table: t, Options: set, Now: Now})
	Must(b, err)
	result, err := rec.Action.Work(b.Context(), maintenance.Job{
		Run:   "r-test",
		Fence: func(context.Context) error { return nil }, Yield: func() bool { return false }, Report: func(string, run.Figure, run.Figure) {},
	})
	Must(b, err)
	return result
}

func Statistics(id int64, path string) Object {
	return Object{"snapshot-id": id, "statistics-path": path, "file-size-in-bytes": 4, "file-footer-size-in-bytes": 1, "blob-metadata": []Object{}}
}

// Metadata is a table's metadata. It is written by hand so that snapshots can have any age.
type Metadata struct {
	Format         int                 `json:"format-version"`
	UUID           string              `json:"table-uuid"`
	Location       string              `json:"location"`
	Sequence       int64               `json:"last-sequence-number"`
	Updated        int64               `json:"last-updated-ms"`
	Column         int                 `json:"last-column-id"`
	SchemaID       int                 `json:"current-schema-id"`
	Schemas        []*iceberg.Schema   `json:"schemas"`
	SpecID         int                 `json:"default-spec-id"`
	Specs          []Object            `json:"partition-specs"`
	Partition      int                 `json:"last-partition-id"`
	OrderID        int                 `json:"default-sort-order-id"`
	Orders         []Object            `json:"sort-orders"`
	Properties     map[string]string   `json:"properties"`
	Current        *int64              `json:"current-snapshot-id,omitempty"`
	Refs           map[string]Object   `json:"refs"`
	Snapshots      []icetable.Snapshot `json:"snapshots"`
	History        []Object            `json:"metadata-log"`
	MainLog        []Object            `json:"snapshot-log,omitempty"`
	Statistics     []Object            `json:"statistics,omitempty"`
	PartitionStats []Object            `json:"partition-statistics,omitempty"`
}

var schema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})

// Table is a table being written. Its snapshots are numbered from 1.
type Table struct {
	*Site
	Metadata
	ShortName, At string
	Version       int
	// Lists and holds are each snapshot's manifests, and each manifest's live files.
	Lists map[int64][]manifest.Manifest
	Holds map[string][]string
	// Absent files are named in manifests, and not written.
	Absent bool
}

// Path is under the table's location, unless it is whole already.
func (b *Table) Path(file string) string {
	if strings.HasPrefix(file, "/") || strings.Contains(file, ":/") {
		return file
	}
	return b.Location + "/" + file
}

// Plant writes files that no manifest names.
func (b *Table) Plant(files ...string) {
	for _, file := range files {
		b.Write(b.Path(file), []byte("rows"))
	}
}

// Commit is a snapshot to write.
type Commit struct {
	// Age is in days before the clock's time, so it is 10 days more at a run.
	Age int
	// Branch is main if empty, and no branch at all if "-".
	Branch      string
	Parent      int64
	Add, Remove []string
	Deletes     bool
	Summary     map[string]string
}

func (b *Table) Manifest(path string, id int64, kind manifest.Kind, entries map[manifest.Status][]string) manifest.Manifest {
	w, err := manifest.NewWriter(2, manifest.NewSpec(*iceberg.UnpartitionedSpec, b.Schemas, map[int]json.RawMessage{0: []byte(`{"type":"struct","fields":[]}`)}), kind, id, 64<<10)
	Must(b, err)
	for status, files := range entries {
		for _, file := range files {
			entry := manifest.Entry{File: manifest.File{Content: manifest.Content(kind), Path: b.Path(file), Format: "PARQUET", Records: 1, Size: 4}, SnapshotID: id, Sequence: id, FileSequence: id}
			Must(b, w.Add(status, &entry))
		}
	}
	data, m := w.Finish(b.Path(path))
	b.Write(m.Path, data)
	b.Holds[m.Path] = slices.Concat(entries[manifest.Added], entries[manifest.Existing])
	return m
}

func (b *Table) Commit(c Commit) int64 {
	b.Sequence++
	id, branch := b.Sequence, c.Branch
	if branch == "" {
		branch = "main"
	}
	if head, has := b.Refs[branch]["snapshot-id"].(int64); has && c.Parent == 0 {
		c.Parent = head
	}
	var list []manifest.Manifest
	for i, m := range b.Lists[c.Parent] {
		held := b.Holds[m.Path]
		if stay := slices.DeleteFunc(slices.Clone(held), func(f string) bool { return slices.Contains(c.Remove, f) }); len(stay) < len(held) {
			gone := slices.DeleteFunc(slices.Clone(held), func(f string) bool { return !slices.Contains(c.Remove, f) })
			m = b.Manifest(fmt.Sprintf("metadata/%s-m%d-%d.avro", b.ShortName, id, i), id, m.Kind, map[manifest.Status][]string{manifest.Existing: stay, manifest.Deleted: gone})
		}
		list = append(list, m)
	}
	if len(c.Add) > 0 {
		kind := manifest.DataManifests
		if c.Deletes {
			kind = manifest.DeleteManifests
		}
		if !b.Absent {
			b.Plant(c.Add...)
		}
		list = append(list, b.Manifest(fmt.Sprintf("metadata/%s-m%d.avro", b.ShortName, id), id, kind, map[manifest.Status][]string{manifest.Added: c.Add}))
	}
	s := icetable.Snapshot{
		SnapshotID: id, SequenceNumber: id, TimestampMs: Now.Add(-time.Duration(10+c.Age)*Day).UnixMilli() - 3600_000,
		ManifestList: b.Path(fmt.Sprintf("metadata/%s-snap%d.avro", b.ShortName, id)), Summary: &icetable.Summary{Operation: icetable.OpOverwrite, Properties: tabletest.Totals(list)},
	}
	maps.Copy(s.Summary.Properties, c.Summary)
	if c.Parent != 0 {
		s.ParentSnapshotID = &c.Parent
	}
	data, _ := manifest.WriteList(manifest.ListHeader{Version: 2, SnapshotID: id, ParentID: s.ParentSnapshotID, Sequence: id}, list)
	b.Write(s.ManifestList, data)
	b.Lists[id], b.Snapshots = list, append(b.Snapshots, s)
	if branch != "-" {
		b.Ref(branch, "branch", id, b.Refs[branch])
	}
	return id
}

// Replace commits n snapshots on main, each of which replaces the file of the one before.
func (b *Table) Replace(n int) *Table {
	for range n {
		b.Commit(Commit{Add: []string{fmt.Sprintf("data/%d", b.Sequence+1)}, Remove: []string{fmt.Sprintf("data/%d", b.Sequence)}})
	}
	return b
}

func (b *Table) Ref(name, kind string, id int64, settings Object) {
	b.Refs[name] = Object{}
	maps.Copy(b.Refs[name], settings)
	b.Refs[name]["snapshot-id"], b.Refs[name]["type"] = id, kind
	if name == "main" {
		b.Current = &id
	}
}

// Draft writes the next metadata file, and does not tell the catalog.
func (b *Table) Draft() []byte {
	if b.At != "" {
		b.History = append(b.History, Object{"metadata-file": b.At, "timestamp-ms": b.Updated})
	}
	b.Version, b.Updated = b.Version+1, max(time.Now().UnixMilli(), b.Updated+1)
	b.At = b.Path(fmt.Sprintf("metadata/%05d-%s.metadata.json", b.Version, uuid.New()))
	text, err := json.Marshal(b.Metadata)
	Must(b, err)
	b.Write(b.At, text)
	return text
}

// Save commits all that was done since the last time.
func (b *Table) Save() *Table {
	text := b.Draft()
	b.Point(b.ShortName, b.At, text)
	return b
}

// CopyAs is the same table, free to go its own way.
func (b *Table) CopyAs(name string) *Table {
	c := *b
	c.ShortName, c.Refs, c.Lists = name, maps.Clone(b.Refs), maps.Clone(b.Lists)
	c.Snapshots, c.History = slices.Clone(b.Snapshots), slices.Clone(b.History)
	return &c
}

// In is the same table, with its name in another site's catalog.
func (b *Table) In(other *Site) *Table {
	c := b.CopyAs(b.ShortName)
	c.Site = other
	return c
}

// Register points the catalog at the table's metadata file as it is.
func (b *Table) Register() *Table {
	text, err := b.Files.Read(b.Context(), b.At)
	Must(b, err)
	b.Point(b.ShortName, b.At, text)
	return b
}

func (b *Table) tableName() name.Table {
	return name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: b.ShortName}
}

func (b *Table) Stored() catalog.Loaded {
	loaded, err := b.Catalog.Load(b.Context(), b.tableName())
	Must(b, err)
	return loaded
}

func (b *Table) SnapshotIDs() (ids []int64) {
	for _, s := range b.Stored().Metadata.Snapshots() {
		ids = append(ids, s.SnapshotID)
	}
	return ids
}

func (b *Table) RefNames() []string {
	return slices.Collect(maps.Keys(maps.Collect(b.Stored().Metadata.Refs())))
}

// Deleted is what has been deleted in folders that start with prefix, relative to the table.
func (b *Table) Deleted(prefix string) (files []string) {
	for _, path := range slices.Concat(b.Watch.Deletes...) {
		if b.Exists(path) {
			b.Errorf("%s is still there", path)
		}
		if file := strings.TrimPrefix(path, b.Location+"/"); strings.HasPrefix(file, prefix) {
			files = append(files, file)
		}
	}
	return files
}

// Whole checks, from what the fixture wrote, that every snapshot that is left has all its files.
func (b *Table) Whole() {
	b.Helper()
	loaded := b.Stored()
	need := map[string]bool{loaded.Location: true}
	for _, s := range loaded.Metadata.Snapshots() {
		need[s.ManifestList] = true
		for _, m := range b.Lists[s.SnapshotID] {
			need[m.Path] = true
			for _, file := range b.Holds[m.Path] {
				need[b.Path(file)] = !b.Absent
			}
		}
	}
	for path, needed := range need {
		if needed && !b.Exists(path) {
			b.Errorf("%s needs %s, which is gone", b.ShortName, path)
		}
	}
}

func Added(files ...string) map[manifest.Status][]string {
	return map[manifest.Status][]string{manifest.Added: files}
}

// OthersRead counts, and forgets, the reads of files outside the table.
func (b *Table) OthersRead() (reads int) {
	for path, n := range b.Watch.Reads {
		if !strings.HasPrefix(path, b.Location+"/") {
			reads += n
		}
	}
	clear(b.Watch.Reads)
	return reads
}

func (b *Table) PlanAt(at time.Time) *Step {
	b.Helper()
	return b.Plan(expiry.New(b.Index()), nil, at, nil)
}

func Numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func Ms(days int) int64 { return (time.Duration(days) * Day).Milliseconds() }

func Flink(job string, checkpoint int) map[string]string {
	return map[string]string{"flink.job-id": job, "flink.operator-id": Operator, "flink.max-committed-checkpoint-id": fmt.Sprint(checkpoint)}
}

func (b *Table) Plan(kind maintenance.Type[*table.Table], set policy.Options, at time.Time, leftover []maintenance.File) *Step {
	b.Helper()
	s := &Step{Table: b, Job: maintenance.Job{
		Run: "r-test", Now: at,
		Fence: func(context.Context) error { return nil }, Yield: func() bool { return false }, Report: func(string, run.Figure, run.Figure) {},
	}}
	var err error
	s.table, err = table.NewCatalog(b.Catalog).Load(b.Context(), b.tableName())
	Must(b, err)
	in := maintenance.Input[*table.Table]{Table: s.table, Now: at, Pass: b.pass(at)}
	if leftover != nil {
		in.Leftover = files(leftover)
	}
	if b.Adjust != nil {
		b.Adjust(&in)
	}
	in.Options, err = kind.Spec().Resolve(set, s.table.Properties())
	Must(b, err)
	if s.Recommendation, s.Err = kind.Recommend(b.Context(), in); s.Action != nil {
		for file, err := range s.Action.(maintenance.Deleter).Deletions(b.Context()) {
			Must(b, err)
			s.Planned = append(s.Planned, file)
		}
	}
	return s
}

func (b *Table) PlanExpiry(set policy.Options) *Step {
	b.Helper()
	return b.Plan(expiry.New(b.Index()), set, Now, nil)
}
func (b *Table) PlanCleanup(set policy.Options) *Step {
	b.Helper()
	return b.Plan(orphans.New(b.Index()), set, Now, nil)
}
func (b *Table) Expire(set policy.Options) *Step { b.Helper(); return b.PlanExpiry(set).Work().OK() }
func (b *Table) Clean(set policy.Options) *Step  { b.Helper(); return b.PlanCleanup(set).Work().OK() }

// Later moves the table's clock on, for its next metadata file.
func (b *Table) Later(by time.Duration) *Table {
	b.Updated += by.Milliseconds()
	return b
}

// Churn commits n versions with no snapshot, and keeps the log as short as a table's default.
func (b *Table) Churn(n int) *Table {
	for range n {
		b.History = b.History[max(len(b.History)-4, 0):]
		b.Save()
	}
	return b
}

// ChurnUnseen commits n versions through a catalog that is not configured.
func (b *Table) ChurnUnseen(n int) *Table {
	for range n {
		b.Draft()
	}
	return b
}

func (b *Table) Listed(prefix string) (paths []string) {
	for object, err := range b.Files.List(b.Context(), b.Location) {
		if Must(b, err); strings.HasPrefix(object.Path, b.Path(prefix)) {
			paths = append(paths, object.Path)
		}
	}
	return paths
}
