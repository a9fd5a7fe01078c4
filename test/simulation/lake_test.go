package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/sample"
	"icetender/internal/outcome"
)

// table is one version of a modelled table.
type table struct {
	lake      *lake
	name      name.Table
	uuid      string
	version   int
	snapshots []snapshot
	// files are small ones, each of fileBytes. Garbage is what expiry has freed and not yet deleted.
	files   int64
	garbage []string
}

const fileBytes = 64 << 20

type snapshot struct {
	id, parent int64
	ours       bool
	at         time.Time
}

func (t table) head() int64 {
	if len(t.snapshots) == 0 {
		return 0
	}
	return t.snapshots[len(t.snapshots)-1].id
}

func (t table) Version() sample.Version {
	return sample.Version{UUID: t.uuid, MetadataLocation: fmt.Sprint(t.uuid, "/", t.version), SnapshotID: t.head()}
}

func (table) Properties() map[string]string { return map[string]string{"model.keep-ms": "300000"} }

func (t table) Sample(ctx context.Context, _ sample.FileSizes) (sample.Sample, error) {
	if t.lake.sampling != nil {
		t.lake.sampling(t)
	}
	counts := sample.Counts{DataFiles: t.files, Bytes: t.files * fileBytes, Snapshots: int64(len(t.snapshots))}
	return sample.Sample{Version: t.Version(), Counts: counts}, t.lake.call(ctx, "sample")
}

func (t table) OnlyOursSince(id int64) bool {
	for _, s := range slices.Backward(t.snapshots) {
		if s.id == id || s.ours && s.parent == id {
			return true
		}
		if !s.ours {
			break
		}
	}
	return false
}

// lake is the catalog and its tables.
type lake struct {
	// refused is a namespace that the catalog will not list.
	refused string
	*clock
	tables map[string]*table
	ids    int64
	// committed hears of every commit, ours too. Sampling hears of every sample.
	committed func(table)
	sampling  func(table)
	down      bool
	sorted    []string
}

func tableName(short string) name.Table {
	return name.Table{Catalog: "lake", Namespace: []string{"db"}, Name: short}
}

func (l *lake) create(short string) {
	l.ids++
	l.tables[short], l.sorted = &table{lake: l, name: tableName(short), uuid: fmt.Sprint("uuid-", l.ids)}, nil
}

func (l *lake) drop(short string) {
	delete(l.tables, short)
	l.sorted = nil
}

// commit changes a table's metadata, and adds a snapshot unless it only removes some.
func (l *lake) commit(t *table, files int64, ours bool) {
	if t.version++; files != 0 {
		l.ids++
		t.files += files
		t.snapshots = append(slices.Clip(t.snapshots), snapshot{id: l.ids, parent: t.head(), ours: ours, at: l.now})
	}
	if l.committed != nil {
		l.committed(*t)
	}
}

func (l *lake) Load(ctx context.Context, n name.Table) (table, error) {
	if err := l.call(ctx, "catalog"); err != nil {
		return table{}, err
	}
	if l.down {
		return table{}, outcome.Fail(outcome.CodeCatalogUnreachable, "catalog lake cannot be reached")
	}
	if l.tables[n.Name] == nil {
		return table{}, outcome.Fail(outcome.CodeTableMissing, "%s does not exist", n)
	}
	return *l.tables[n.Name], nil
}

func (l *lake) Locate(ctx context.Context, n name.Table) (string, error) {
	t, err := l.Load(ctx, n)
	return t.Version().MetadataLocation, err
}

// lister is the lake as a control.Lister.
type lister struct{ *lake }

func (lister) LacksNamespace(context.Context, policy.Access, []string) bool { return false }

func (l lister) Locate(ctx context.Context, _ policy.Access, n name.Table) (string, error) {
	return l.lake.Locate(ctx, n)
}

func (l lister) Tables(ctx context.Context, access policy.Access, namespace []string, cursor string) iter.Seq2[name.Listed, error] {
	return func(yield func(name.Listed, error) bool) {
		if access.Catalog.Name != "lake" || l.down {
			yield(name.Listed{}, outcome.Fail(outcome.CodeCatalogUnreachable, "catalog %s cannot be reached", access.Catalog.Name))
			return
		}
		if len(namespace) > 0 && strings.Join(namespace, ".") != "db" {
			return
		}
		if l.refused != "" && !yield(name.Listed{}, &name.Unlisted{Parts: []string{"lake", l.refused}, Err: errors.New("denied")}) {
			return
		}
		if l.sorted == nil {
			l.sorted = slices.Sorted(maps.Keys(l.tables))
		}
		from, _ := slices.BinarySearch(l.sorted, cursor+"\x00")
		for page := range slices.Chunk(l.sorted[from:], 100) {
			if err := l.call(ctx, "catalog"); err != nil {
				yield(name.Listed{}, err)
				return
			}
			for _, short := range page {
				if !yield(name.Listed{Table: tableName(short), Cursor: short}, nil) {
					return
				}
			}
		}
	}
}
