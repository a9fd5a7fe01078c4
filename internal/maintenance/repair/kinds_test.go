package repair_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/manifests"
	"icetender/internal/maintenance/repair"
	"icetender/internal/maintenance/verify"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
	"icetender/internal/testkit/tabletest"
)

var (
	must     = gctest.Must
	rows     = tabletest.Rows
	dropping = policy.Options{repair.DropMissing: "true"}
)

// patient is a partitioned table with three appends of one file and two rows each.
type patient struct {
	*tabletest.Table
	t         *testing.T
	files     []manifest.File
	snapshots []int64
	// want has the rows of each snapshot, as they were before the damage.
	want map[int64][]string
}

func newPatient(t *testing.T, site *tabletest.Site, version int) *patient {
	p := &patient{Table: site.Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind}), t: t}
	for i := range 3 {
		p.add(p.Write(rows("x", 2*i+1, 2*i+2)...)[0])
	}
	return p.remember()
}

func (p *patient) add(f manifest.File) {
	p.files, p.snapshots = append(p.files, f), append(p.snapshots, p.Commit(f))
}

// remember takes the table's present rows for the right ones.
func (p *patient) remember() *patient {
	p.want, p.snapshots = p.ReadAll(), nil
	for _, s := range p.Load().Metadata.Snapshots() {
		p.snapshots = append(p.snapshots, s.SnapshotID)
	}
	return p
}

// misdescribe appends the ids 7 and 8 under a wrong entry, and another file after them.
func (p *patient) misdescribe(change func(manifest.File) manifest.File) string {
	p.add(change(p.Write(rows("x", 7, 8)...)[0]))
	p.add(p.Write(rows("y", 9)...)[0])
	p.want = nil
	return p.files[3].Path
}

func (p *patient) list(i int) string {
	return p.Load().Metadata.SnapshotByID(p.snapshots[i]).ManifestList
}

// manifest is the path of the first one that a snapshot added.
func (p *patient) manifest(i int) string { return p.ListOf(p.snapshots[i])[0].Path }

func (p *patient) merge() {
	p.Run(manifests.New(), policy.Options{"min-manifests": "2"})
	p.remember()
}

func (p *patient) lose(path string) string {
	p.Lose(path)
	return path
}

func (p *patient) alter(path string, change func([]byte) []byte) string {
	p.Alter(path, change)
	return path
}

// damage is what verify finds, as "kind path".
func (p *patient) damage(depth verify.Depth) (found []string) {
	p.t.Helper()
	loaded, err := p.Open().Load(p.t.Context(), p.Name)
	must(p.t, err)
	report, err := verify.Current(p.t.Context(), loaded, depth, nil)
	must(p.t, err)
	for _, d := range report.Damage() {
		found = append(found, string(d.Kind)+" "+d.Path)
	}
	return found
}

func (p *patient) repair(options policy.Options, wantLeft string, words ...string) {
	p.t.Helper()
	said, left, err := p.Cure(repair.New(new(catalog.Pool)), options)
	if must(p.t, err); left != wantLeft || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
		p.t.Fatalf("the repair leaves %q, want %q and the words %q in: %s", left, wantLeft, words, said)
	}
	if left == "" {
		gctest.Same(p.t, "the damage afterwards", p.damage(verify.Pages))
	}
}

// readsAsBefore holds each snapshot to its old rows. One that the repair added must read as the last one did.
func (p *patient) readsAsBefore() {
	p.t.Helper()
	now := p.ReadAll()
	for id, got := range now {
		want, old := p.want[id]
		if !old {
			want = p.want[p.snapshots[len(p.snapshots)-1]]
		}
		if diff := cmp.Diff(want, got); diff != "" {
			p.t.Errorf("snapshot %d (-want +got):\n%s", id, diff)
		}
	}
	if len(now) < len(p.want) {
		p.t.Errorf("%d of %d snapshots are left", len(now), len(p.want))
	}
}

func long(n int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }

// mendable is damage that is repaired without the loss of a row. Each returns the path that verify must name.
var mendable = []struct {
	name   string
	kind   verify.Kind
	deep   bool
	damage func(p *patient) string
}{
	{"a wrong size", verify.WrongSize, false, func(p *patient) string {
		return p.misdescribe(func(f manifest.File) manifest.File { f.Size += 100; return f })
	}},
	{"a wrong row count", verify.WrongCounts, true, func(p *patient) string {
		return p.misdescribe(func(f manifest.File) manifest.File { f.Records = 3; return f })
	}},
	{"a wrong null count", verify.WrongCounts, true, func(p *patient) string {
		return p.misdescribe(func(f manifest.File) manifest.File {
			return tabletest.WithStats(f, func(s manifest.Stats) { s.NullCounts[1] = 2 })
		})
	}},
	{"a lower bound that hides a row", verify.WrongBounds, true, func(p *patient) string {
		return p.misdescribe(func(f manifest.File) manifest.File {
			return tabletest.WithStats(f, func(s manifest.Stats) { s.Lower[1] = long(8) })
		})
	}},
	{"an upper bound that hides a string", verify.WrongBounds, true, func(p *patient) string {
		return p.misdescribe(func(f manifest.File) manifest.File {
			return tabletest.WithStats(f, func(s manifest.Stats) { s.Upper[2] = []byte("w") })
		})
	}},
	{"a wrong length in a list", verify.WrongSize, false, func(p *patient) string {
		p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { list[1].Length += 9; return list })
		return p.manifest(1)
	}},
	{"partition bounds that hide a manifest", verify.WrongBounds, false, func(p *patient) string {
		p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { list[1].Partitions[0].Lower = []byte("y"); return list })
		return p.manifest(1)
	}},
	{"wrong totals", verify.WrongTotals, false, func(p *patient) string {
		p.SetSummary(p.snapshots[1], "total-records", "999")
		return p.list(1)
	}},
	{"totals that count too many files", verify.WrongTotals, false, func(p *patient) string {
		p.SetSummary(p.snapshots[2], "total-records", "8")
		p.SetSummary(p.snapshots[2], "total-data-files", "4")
		return p.list(2)
	}},
	{"a lost list with a child", verify.Missing, false, func(p *patient) string { return p.lose(p.list(1)) }},
	{"the first list", verify.Missing, false, func(p *patient) string { return p.lose(p.list(0)) }},
	{"the current list", verify.Missing, false, func(p *patient) string { return p.lose(p.list(2)) }},
	{"every list", verify.Missing, false, func(p *patient) string { p.Lose(p.list(0), p.list(1)); return p.lose(p.list(2)) }},
	{"a list before a compaction", verify.Missing, false, func(p *patient) string {
		p.Run(compaction.New(), policy.Options{"min-input-files": "2"})
		p.remember().Edit(func(m map[string]any) {
			m["snapshots"], m["snapshot-log"] = m["snapshots"].([]any)[2:], m["snapshot-log"].([]any)[2:]
		})
		return p.lose(p.remember().list(0))
	}},
	{"the list of a delete", verify.Missing, false, func(p *patient) string {
		p.merge()
		p.Apply(tabletest.Change{Remove: p.files[:1]})
		return p.lose(p.remember().list(4))
	}},
	{"a list that is cut in a block", verify.Undecodable, false, func(p *patient) string {
		return p.alter(p.list(2), func(data []byte) []byte { return data[:len(data)-20] })
	}},
	{"a list that is cut between blocks", verify.CutShort, false, func(p *patient) string {
		p.Relist(p.snapshots[2], func(list []table.Manifest) []table.Manifest { return list[:1] })
		return p.list(2)
	}},
	{"a lost manifest that was merged later", verify.Missing, false, func(p *patient) string { p.merge(); return p.lose(p.manifest(1)) }},
	{"two of them", verify.Missing, false, func(p *patient) string { p.merge(); p.Lose(p.manifest(0)); return p.lose(p.manifest(1)) }},
	{"a lost manifest whose files were compacted", verify.Missing, false, func(p *patient) string {
		p.Run(compaction.New(), policy.Options{"min-input-files": "2"})
		return p.lose(p.remember().manifest(1))
	}},
	{"a lost merged manifest", verify.Missing, false, func(p *patient) string {
		p.merge()
		p.add(p.Write(rows("y", 9)...)[0])
		return p.lose(p.remember().manifest(3))
	}},
	{"a cut manifest", verify.CutShort, false, func(p *patient) string { p.merge(); return p.alter(p.manifest(3), tabletest.HeaderOnly) }},
	{"an overwritten manifest", verify.Undecodable, false, func(p *patient) string {
		p.merge()
		return p.alter(p.manifest(3), func(data []byte) []byte { return make([]byte, len(data)) })
	}},
	{"a lost statistics file", verify.Missing, false, func(p *patient) string { return p.lose(p.Analyse(map[string]string{"ndv": "6"})) }},
	{"statistics with null properties", verify.BadStatistics, false, func(p *patient) string { p.Analyse(nil); return p.Load().Location }},
	{"statistics that a rewrite left behind", verify.BadStatistics, false, func(p *patient) string {
		p.Analyse(map[string]string{"ndv": "6"})
		p.merge()
		p.Edit(func(m map[string]any) {
			m["statistics"], m["snapshots"], m["snapshot-log"] = []any{}, m["snapshots"].([]any)[3:], m["snapshot-log"].([]any)[3:]
		})
		return p.remember().Load().Location
	}},
}

func TestEachKindOfDamageIsNamedAndMended(t *testing.T) {
	for _, c := range mendable {
		for version := 1; version <= 3; version++ {
			t.Run(fmt.Sprint(c.name, " in format ", version), func(t *testing.T) {
				p := newPatient(t, tabletest.InMemory(t), version)
				gctest.Same(t, "the damage of a sound table", p.damage(verify.Pages))
				finding := string(c.kind) + " " + c.damage(p)
				if shallow, deep := p.damage(verify.Shallow), p.damage(verify.Pages); slices.Contains(shallow, finding) == c.deep || !slices.Contains(deep, finding) {
					t.Fatalf("verify finds %q, and with --deep %q; want %q", shallow, deep, finding)
				}
				stored := p.Stored()
				_, err := p.PlanCure(repair.New(new(catalog.Pool)), nil)
				must(t, err)
				gctest.Same(t, "the files after a dry run", p.Stored(), stored...)

				if p.repair(nil, ""); p.want != nil {
					p.readsAsBefore()
				} else {
					gctest.Same(t, "rows", p.IDs(), 1, 2, 3, 4, 5, 6, 7, 8, 9)
					gctest.Same(t, "filtered rows", p.IDs(icetable.WithRowFilter(iceberg.NewAnd(
						iceberg.EqualTo(iceberg.Reference("id"), int64(7)), iceberg.EqualTo(iceberg.Reference("kind"), "x")))), 7)
				}
				p.repair(nil, "", "no damage was found")
			})
		}
	}
}

func TestDamageThatNoRepairCanMendIsLeftAsItIs(t *testing.T) {
	for _, c := range []struct {
		name   string
		kind   verify.Kind
		damage func(p *patient) string
	}{
		{"a damaged page", verify.Undecodable, func(p *patient) string { return p.alter(p.files[1].Path, tabletest.FirstPageSpoiled) }},
		{"rows of another partition", verify.WrongPartition, func(p *patient) string {
			return p.misdescribe(func(f manifest.File) manifest.File {
				f.Partition = manifest.NewPartition(iceberg.StringLiteral("z"))
				return f
			})
		}},
		{"another file in its place", verify.WrongSize, func(p *patient) string {
			other, err := p.Files.Read(t.Context(), p.Write(rows("x", 20, 21, 22, 23, 24)...)[0].Path)
			must(t, err)
			return p.alter(p.files[1].Path, func([]byte) []byte { return other })
		}},
		{"a damaged deletion vector", verify.Undecodable, func(p *patient) string {
			vector := p.Vectors(tabletest.In(p.files[0], 0))[0]
			p.Commit(vector)
			return p.alter(vector.Path, func(data []byte) []byte { data[vector.ContentOffset+vector.ContentSize-6]++; return data })
		}},
		{"a delete manifest whose commit replaced a file by one with as many rows", verify.Missing, func(p *patient) string {
			p.Commit(p.EqualityDeletes([]string{"id"}, rows("x", 1)...)...)
			id := p.Commit(p.EqualityDeletes([]string{"id"}, rows("x", 2)...)...)
			// Some writers drop a manifest without marking its files as deleted.
			p.Relist(id, func(list []table.Manifest) []table.Manifest { return slices.Delete(list, 1, 2) })
			p.SetSummary(id, "total-delete-files", "1")
			return p.lose(p.ListOf(id)[0].Path)
		}},
		{"a list whose commit has left no trace", verify.Missing, func(p *patient) string {
			p.Apply(tabletest.Change{Remove: p.files[:1], Add: p.Write(rows("x", 7, 8)...), Summary: map[string]string{"added-data-files": "1"}})
			for _, m := range p.ListOf(0)[:2] {
				p.Lose(m.Path)
			}
			return p.lose(p.Load().Metadata.CurrentSnapshot().ManifestList)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newPatient(t, tabletest.InMemory(t), 3)
			path := c.damage(p)
			at := p.Load().Location
			if found := p.damage(verify.Pages); !slices.Contains(found, string(c.kind)+" "+path) {
				t.Errorf("verify finds %q", found)
			}
			if p.repair(dropping, outcome.CodeDamageRemains, "cannot mend "+path); p.Load().Location != at {
				t.Error("the repair committed")
			}
		})
	}
}

func TestDefaultsComeBackAsTheyWereWritten(t *testing.T) {
	p := newPatient(t, tabletest.InMemory(t), 3)
	define := func(ratio, id string) {
		p.Edit(func(m map[string]any) {
			schema := m["schemas"].([]any)[0].(map[string]any)
			m["last-column-id"], schema["fields"] = 6, append(schema["fields"].([]any)[:3],
				map[string]any{"id": 4, "name": "ratio", "type": "double", "required": false, "initial-default": json.Number(ratio), "write-default": json.Number("0.5")},
				map[string]any{"id": 5, "name": "owner", "type": "long", "required": false, "initial-default": json.Number(id)},
				map[string]any{"id": 6, "name": "round", "type": "long", "required": false, "initial-default": json.Number("1000000000000000000")})
		})
	}
	define("0.0", "1234567890123456789")
	right, err := p.Load().Document.Defaults()
	must(t, err)
	gctest.Same(t, "damage", p.damage(verify.Shallow))

	// This commit goes through iceberg-go's types, as those of the first release did.
	p.Tag("spoiled", p.snapshots[0])
	p.Append(rows("x", 7)...)
	finding := "bad-default " + p.Load().Location
	gctest.Same(t, "damage", p.damage(verify.Shallow), finding, finding, "bad-default "+p.ListOf(0)[0].Path)
	p.repair(nil, "", "but was 1234567890123456789")
	got, err := p.Load().Document.Defaults()
	must(t, err)
	gctest.Same(t, "the defaults", got, right...)
}
