package document

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
)

const history = `{"format-version": 3, "table-uuid": "00000000-0000-0000-0000-000000000001", "location": "/t", "last-updated-ms": 900000,
	"last-sequence-number": 4, "next-row-id": 7, "last-column-id": 1, "current-schema-id": 0, "default-spec-id": 0, "last-partition-id": 999,
	"schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "long", "required": false}]}],
	"partition-specs": [{"spec-id": 0, "fields": []}], "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
	"current-snapshot-id": 3, "refs": {"main": {"snapshot-id": 3, "type": "branch"}, "old": {"snapshot-id": 1, "type": "tag"}},
	"snapshots": [ {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": 100000, "manifests": ["/m"]},
		{"snapshot-id": 2, "parent-snapshot-id": 1, "sequence-number": 2, "timestamp-ms": 200000, "manifest-list": "/2", "first-row-id": 0, "summary": {"operation": "append", "k": "v"}},
		{"snapshot-id": 4, "parent-snapshot-id": 2, "sequence-number": 4, "timestamp-ms": 250000, "manifest-list": "/4", "summary": {}},
		{"snapshot-id": 3, "parent-snapshot-id": 2, "sequence-number": 3, "timestamp-ms": 300000, "manifest-list": "/3", "added-rows": 7, "schema-id": 0, "summary": {"operation": "delete"}} ],
	"snapshot-log": [{"snapshot-id": 1, "timestamp-ms": 100001}, {"snapshot-id": 2, "timestamp-ms": 200001}, {"snapshot-id": 3, "timestamp-ms": 300001}]}`

// agreeWithLibrary fails unless iceberg-go, given all of the text, comes to the same history or also refuses it.
func agreeWithLibrary(t *testing.T, text []byte, earlier table.Metadata) (refused bool) {
	t.Helper()
	want, theirs := table.ParseMetadataBytes(text)
	got, ours := New(text).Metadata(earlier)
	if ours != nil || theirs != nil {
		if (ours == nil) != (theirs == nil) || errors.Is(theirs, table.ErrInvalidMetadata) && !errors.Is(ours, table.ErrInvalidMetadata) {
			t.Errorf("got %v, and the library %v", ours, theirs)
		}
		return true
	}
	parts := func(m table.Metadata) string {
		text, err := json.MarshalIndent([]any{
			append([]table.Snapshot{}, m.Snapshots()...), slices.Collect(m.SnapshotLogs()), m.CurrentSnapshot(), m.SnapshotByName("old"), m.SnapshotByID(2), m.SnapshotByID(9),
		}, "", " ")
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if diff := cmp.Diff(parts(want), parts(got)); diff != "" {
		t.Error(diff)
	}
	return false
}

func TestHistoryIsReadAsTheLibraryReadsIt(t *testing.T) {
	for _, c := range []struct {
		from, to string
		refused  bool
	}{
		{"", "", false},
		{`"operation": "append", `, "", false},
		{`"k": "v"`, `"k": null, "é": "\ud83d", "k": "again"`, false},
		{`"manifest-list": "/2"`, `"manifest-list": "/2", "manifests": ["/x"], "later": [1]`, false},
		{"200001", "99999", false},
		{`"summary": {}`, `"summary": null`, false},
		{"200001", "1", true},
		{"300001", "2000000", true},
		{`"append"`, `""`, true},
		{`"k": "v"`, `"k": 1`, true},
		{`"snapshot-id": 4,`, `"snapshot-id": 2,`, true},
		{`"snapshot-id": 4,`, "", true},
		{`"timestamp-ms": 250000,`, "", true},
		{`"sequence-number": 2,`, `"sequence-number": 5,`, true},
		{`"first-row-id": 0`, `"first-row-id": -1`, true},
		{`"snapshot-id": 1, "type"`, `"snapshot-id": 8, "type"`, true},
		{`"current-snapshot-id": 3`, `"current-snapshot-id": 2`, true},
		{`300001}]}`, `300001}]} x`, true},
		{`300001}]}`, `300001}]`, true},
	} {
		t.Run(c.to, func(t *testing.T) {
			if refused := agreeWithLibrary(t, []byte(strings.Replace(history, c.from, c.to, 1)), nil); refused != c.refused {
				t.Errorf("refused: %v", refused)
			}
		})
	}
}

func TestAnEarlierVersionChangesNothingInHowTheNextIsRead(t *testing.T) {
	base := New([]byte(history))
	earlier, err := base.Metadata(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range []Edit{
		{Snapshot: &table.Snapshot{SnapshotID: 9, ParentSnapshotID: new(int64(3)), SequenceNumber: 5, TimestampMs: 950000, ManifestList: "/9"}},
		{RemoveSnapshots: []int64{4}},
		{RemoveRefs: []string{"old"}},
	} {
		next, err := base.Apply(e, Origin{Location: "/v1", LogLength: 5}, time.UnixMilli(960000))
		if err != nil || agreeWithLibrary(t, next.Text(), earlier) || len(earlier.Snapshots()) != 4 {
			t.Errorf("after %+v: %v", e, err)
		}
	}
}
