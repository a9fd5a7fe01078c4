package document

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
)

const before = `{"format-version": 3, "last-updated-ms": 50, "last-sequence-number": 2, "next-row-id": 7, "current-snapshot-id": 2,
	"schemas": [{"fields": [{"initial-default": 0.0}]}], "x-later": {"n": 1234567890123456789},
	"refs": {"main": {"snapshot-id": 2, "type": "branch", "min-snapshots-to-keep": 3}, "old": {"snapshot-id": 1, "type": "tag"}, "v1": {"snapshot-id": 2, "type": "tag"}},
	"snapshots": [{"snapshot-id": 1}, {"snapshot-id": 2, "x": 1.50}], "statistics": [{"snapshot-id": 2, "statistics-path": "p"}],
	"snapshot-log": [{"snapshot-id": 1, "timestamp-ms": 10}, {"snapshot-id": 2, "timestamp-ms": 20}],
	"metadata-log": [{"metadata-file": "v0", "timestamp-ms": 1}, {"metadata-file": "v1", "timestamp-ms": 2}]}`

var everything = Edit{
	Snapshot:   &table.Snapshot{SnapshotID: 3, SequenceNumber: 3, TimestampMs: 60, FirstRowID: new(int64(7)), AddedRows: new(int64(5))},
	Statistics: []Carry{{TableStatistics, 2, 3}}, RemoveRefs: []string{"old"}, RemoveSnapshots: []int64{1},
}

func apply(t *testing.T) string {
	t.Helper()
	after, err := New([]byte(before)).Apply(everything, Origin{Location: "v2", LogLength: 2}, time.UnixMilli(40))
	if err != nil {
		t.Fatal(err)
	}
	return string(after.Text())
}

func TestAnEditChangesItsOwnKeysAndPassesTheRestThrough(t *testing.T) {
	want := `{"format-version":3,"last-updated-ms":60,"last-sequence-number":3,"next-row-id":12,"current-snapshot-id":3,` +
		`"schemas":[{"fields": [{"initial-default": 0.0}]}],"x-later":{"n": 1234567890123456789},` +
		`"refs":{"main":{"snapshot-id":3,"type":"branch","min-snapshots-to-keep":3},"v1":{"snapshot-id": 2, "type": "tag"}},` +
		`"snapshots":[{"snapshot-id": 2, "x": 1.50},{"snapshot-id":3,"sequence-number":3,"timestamp-ms":60,"first-row-id":7,"added-rows":5}],` +
		`"statistics":[{"snapshot-id": 2, "statistics-path": "p"},{"snapshot-id":3,"statistics-path":"p"}],` +
		`"snapshot-log":[{"snapshot-id": 2, "timestamp-ms": 20},{"snapshot-id":3,"timestamp-ms":60}],` +
		`"metadata-log":[{"metadata-file": "v1", "timestamp-ms": 2},{"metadata-file":"v2","timestamp-ms":50}]}`
	if got := apply(t); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnUnintendedDifferenceStopsTheCommit(t *testing.T) {
	after := apply(t)
	for _, c := range []struct{ key, old, spoiled string }{
		{"schemas", `0.0`, `0`},
		{"x-later", `6789`, `6800`},
		{"x-later", `"x-later"`, `"y"`},
		{"table-uuid", `{"format-version"`, `{"table-uuid":null,"format-version"`},
		{"next-row-id", `"next-row-id":12`, `"next-row-id":6`},
		{"current-snapshot-id", `"current-snapshot-id":3`, `"current-snapshot-id":1`},
		{"refs", `,"min-snapshots-to-keep":3`, ``},
		{"refs", `"v1":{`, `"v2":{`},
		{"snapshots", `1.50`, `1.5`},
		{"snapshots", `{"snapshot-id": 2, "x": 1.50},`, ``},
		{"statistics", `{"snapshot-id": 2, "statistics-path": "p"},`, ``},
		{"statistics", `{"snapshot-id":3,"stat`, `{"snapshot-id":4,"stat`},
		{"snapshot-log", `"timestamp-ms": 20`, `"timestamp-ms": 21`},
		{"metadata-log", `"metadata-file": "v1"`, `"metadata-file": "v9"`},
	} {
		err := verify(New([]byte(before)), New([]byte(strings.Replace(after, c.old, c.spoiled, 1))), everything)
		if err == nil || !strings.HasPrefix(err.Error(), "its "+c.key+" ") {
			t.Errorf("with %s for %s: got %v, want the key %s", c.spoiled, c.old, err, c.key)
		}
	}
}
