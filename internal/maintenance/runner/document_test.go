package runner_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/table"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

type object = map[string]any

// defaults has, for every type that may have one, defaults as Iceberg's Java library spells them.
var defaults = map[string][]string{
	"boolean":        {`true`, `false`},
	"int":            {`0`, `-2147483648`},
	"long":           {`9223372036854775807`, `-9223372036854775808`, `1234567890123456789`},
	"float":          {`0.0`, `1.0`, `3.4028235E38`, `0.1`},
	"double":         {`0.0`, `-0.0`, `1.0E22`, `100.0`, `4.9E-324`},
	"decimal(9, 2)":  {`"0.00"`, `"-14.20"`},
	"decimal(38, 0)": {`"99999999999999999999999999999999999999"`},
	"date":           {`"1969-12-31"`, `"9999-12-31"`},
	"time":           {`"00:00:00"`, `"22:31:08.123456"`},
	"timestamp":      {`"1969-12-31T23:59:59.999999"`, `"1700-01-01T00:00:00"`},
	"timestamptz":    {`"2017-11-16T22:31:08.123456+00:00"`},
	// Java 1.10 scales these by a thousand as it reads them, so only zero is the same to every reader.
	"timestamp_ns":   {`"1970-01-01T00:00:00"`},
	"timestamptz_ns": {`"1970-01-01T00:00:00+00:00"`},
	"string":         {`""`, `"<a&b> \"é\" \u2028 😀"`, `"0.0"`},
	"uuid":           {`"f79c3e09-677c-4bbd-a479-3f349cb785e7"`},
	"fixed[3]":       {`"0001FF"`},
	"binary":         {`""`, `"00FF"`},
}

var unknownValues = []string{`null`, `1.0`, `12345678901234567890123`, `{"b":[],"a":{}}`, `"text"`}

func objects(list any) (all []object) {
	items, _ := list.([]any)
	for _, item := range items {
		all = append(all, item.(object))
	}
	return all
}

// embellish gives a table's metadata what other writers put there, and our own never would.
func embellish(m object, version int, random *rand.Rand) {
	pick := func(from []string) json.RawMessage { return json.RawMessage(from[random.IntN(len(from))]) }
	schema := objects(m["schemas"])[0]
	for i, kind := range slices.Sorted(maps.Keys(defaults)) {
		if version == 3 || !strings.HasSuffix(kind, "_ns") {
			schema["fields"] = append(schema["fields"].([]any), object{
				"id": 10 + i, "name": fmt.Sprint("c", i), "type": kind, "required": random.IntN(2) == 0,
				"initial-default": pick(defaults[kind]), "write-default": pick(defaults[kind]),
			})
		}
	}
	m["last-column-id"], m["schema"] = 99, schema
	blob := object{"type": "apache-datasketches-theta-v1", "snapshot-id": m["current-snapshot-id"], "sequence-number": 0, "fields": []int{1}}
	statistics := object{
		"snapshot-id": m["current-snapshot-id"], "statistics-path": fmt.Sprint(m["location"], "/metadata/analysed.stats"),
		"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []any{blob},
	}
	m["statistics"] = []any{statistics}
	places := []object{m, schema, blob, statistics, m["refs"].(object)["main"].(object)}
	for _, place := range slices.Concat(places, objects(schema["fields"]), objects(m["snapshots"]), objects(m["partition-specs"]), objects(m["snapshot-log"])) {
		if random.IntN(2) == 0 {
			place["x-from-a-later-format"] = pick(unknownValues)
		}
	}
	if version > 1 {
		delete(m, "schema")
		return
	}
	// The first writers of format 1 knew none of these keys.
	m["partition-spec"] = objects(m["partition-specs"])[0]["fields"]
	for _, keys := range [][]string{{"table-uuid"}, {"schemas", "current-schema-id"}, {"partition-specs", "default-spec-id"}, {"refs"}, {"sort-orders", "default-sort-order-id"}} {
		if random.IntN(2) == 0 {
			for _, key := range keys {
				delete(m, key)
			}
		}
	}
}

// epochAsZero allows for Java, which gives the default of a nanosecond timestamp as a number, and a stored one as a time.
func epochAsZero(row string) string {
	return strings.NewReplacer("1970-01-01T00:00Z", "0", "1970-01-01T00:00", "0").Replace(row)
}

// parts is a table's metadata by key, each as it is stored.
func parts(t *testing.T, current *table.Table) (byKey map[string]json.RawMessage) {
	if err := json.Unmarshal(current.Document.Text(), &byKey); err != nil {
		t.Fatal(err)
	}
	return byKey
}

func TestCommitsChangeOnlyWhatTheyMeanTo(t *testing.T) {
	t.Parallel()
	java := testbed.NewJava(t)
	for seed := range uint64(24) {
		version := int(seed%3) + 1
		t.Run(fmt.Sprintf("seed %d in format %d", seed, version), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			table := tabletest.New(t).Create("t", tabletest.Options{Version: version, Partition: tabletest.ByKind[:random.IntN(2)]})
			for id := range 6 {
				table.Append(tabletest.Rows("x", id)...)
			}
			table.Edit(func(m object) { embellish(m, version, random) })
			statistics := table.Load().Metadata.Location() + "/metadata/analysed.stats"
			if err := table.Files.Write(t.Context(), statistics, []byte("x")); err != nil {
				t.Fatal(err)
			}
			before, files := table.Load(), table.Stored()
			want := java.Read(t, before.Location)

			m := newMaintainer(t, table)
			m.ahead = 10 * units.Day
			// With one file too few for a compaction, the manifest rewrite has its turn.
			for round, inputs := range []string{"7", "6"} {
				m.options = map[string]policy.Options{"compaction": {"min-input-files": inputs}}
				m.mustRun()
				if m.steps[1-round].Outcome != outcome.Done || m.steps[2].Outcome != outcome.Done {
					t.Fatalf("round %d did not rewrite and expire: %v", round, m.steps)
				}
				if diff := cmp.Diff(want, java.Read(t, table.Load().Location), cmp.Transformer("epoch", epochAsZero)); diff != "" || len(want.Rows) != 6 {
					t.Errorf("Java reads another table after round %d (-want +got):\n%s", round, diff)
				}
			}
			checkUntouched(t, before, table.Load())
			checkSchemaInNewFiles(t, table, before, files)
			if !slices.Contains(table.Stored(), statistics) || !slices.Equal(want.Statistics, []string{statistics}) {
				t.Errorf("the statistics are gone; Java had %v", want.Statistics)
			}
		})
	}
}

func checkUntouched(t *testing.T, before, after *table.Table) {
	was, is := parts(t, before), parts(t, after)
	// The head's id is all that may differ in these.
	moved := func(text json.RawMessage) []byte {
		return bytes.ReplaceAll(text, fmt.Append(nil, after.Version().SnapshotID), fmt.Append(nil, before.Version().SnapshotID))
	}
	is["statistics"], is["current-snapshot-id"], is["refs"] = moved(is["statistics"]), moved(is["current-snapshot-id"]), moved(is["refs"])
	if was["refs"] == nil {
		delete(is, "refs")
	}
	for _, key := range []string{"snapshots", "snapshot-log", "metadata-log", "last-updated-ms", "last-sequence-number", "next-row-id"} {
		if was[key] != nil && is[key] != nil {
			is[key] = was[key]
		}
	}
	if diff := cmp.Diff(was, is, cmp.Transformer("text", func(text json.RawMessage) string { return string(text) })); diff != "" {
		t.Errorf("the metadata changed (-was +is):\n%s", diff)
	}
}

func checkSchemaInNewFiles(t *testing.T, table *tabletest.Table, before *table.Table, old []string) {
	schema := parts(t, before)["schema"]
	if schema == nil {
		schema = bytes.Trim(parts(t, before)["schemas"], "[]")
	}
	checked := 0
	for _, path := range table.Stored() {
		if slices.Contains(old, path) || !strings.HasSuffix(path, ".parquet") && !strings.Contains(path, "-m") || strings.HasSuffix(path, ".json") {
			continue
		}
		if data, err := table.Files.Read(t.Context(), path); err != nil || !bytes.Contains(data, schema) {
			t.Errorf("%s does not hold the schema as the table spells it (%v)", path, err)
		}
		checked++
	}
	if checked < 2 {
		t.Errorf("found %d new files, want a manifest and a data file", checked)
	}
}

func TestStatisticsFollowTheRowsThatTheyDescribe(t *testing.T) {
	t.Parallel()
	replace := func(summary object) func(*tabletest.Table) {
		return func(table *tabletest.Table) {
			table.Apply(tabletest.Change{Merge: true})
			table.Edit(func(m object) { maps.Copy(objects(m["snapshots"])[6]["summary"].(object), summary) })
		}
	}
	for name, c := range map[string]struct {
		since             func(*tabletest.Table)
		inputs            string
		columns, perPlace bool
	}{
		"our compaction":            {inputs: "5", columns: true},
		"our manifest rewrite":      {inputs: "9", columns: true, perPlace: true},
		"another's manifest merge":  {since: replace(object{"operation": "replace", "manifests-replaced": "6"}), inputs: "9", columns: true, perPlace: true},
		"another's compaction":      {since: replace(object{"operation": "replace", "added-data-files": "1"}), inputs: "9", columns: true},
		"an append, which outdates": {since: func(table *tabletest.Table) { table.Append(tabletest.Rows("x", 9)...) }, inputs: "5"},
	} {
		t.Run(name, func(t *testing.T) {
			table := tabletest.InMemory(t).Create("t", tabletest.Options{Partition: tabletest.ByKind})
			for id := range 6 {
				table.Append(tabletest.Rows("x", id)...)
			}
			paths := map[string]string{}
			table.Edit(func(m object) {
				for _, key := range []string{"statistics", "partition-statistics"} {
					paths[key] = fmt.Sprint(m["location"], "/metadata/", key)
					m[key] = []any{object{"snapshot-id": m["current-snapshot-id"], "statistics-path": paths[key], "file-size-in-bytes": 1}}
					if err := table.Files.Write(t.Context(), paths[key], []byte("x")); err != nil {
						t.Fatal(err)
					}
				}
			})
			if c.since != nil {
				c.since(table)
			}
			m := newMaintainer(t, table)
			m.ahead, m.options = 240*time.Hour, map[string]policy.Options{"compaction": {"min-input-files": c.inputs}}
			m.mustRun()
			after := table.Load()
			for key, want := range map[string]bool{"statistics": c.columns, "partition-statistics": c.perPlace} {
				listed := strings.Contains(string(parts(t, after)[key]), fmt.Sprint(after.Version().SnapshotID))
				if stored := slices.Contains(table.Stored(), paths[key]); listed != want || stored != want || len(after.Metadata.Snapshots()) != 1 {
					t.Errorf("%s: listed for the head %t and stored %t, want %t", key, listed, stored, want)
				}
			}
		})
	}
}
