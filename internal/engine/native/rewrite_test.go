package native

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

// testCase is a case.json of testdata/cases.py.
type testCase struct {
	Schema          []iceberg.NestedField
	History         [][]iceberg.NestedField
	Properties      map[string]string
	Partition       string
	Inputs, Deletes []testFile
	Target          int64
	KeyBytes        int
	Lineage         bool
	Reencode        bool

	// What is expected. Copied is none, some or all.
	Error, Copied string
	// Says is part of the error's text.
	Says              string
	Files             *int
	RowGroups, Blooms int
	InBand            bool
	MostBytes         int64
	// Kept is, for each column, whether the last input's last page is in the output as it was stored.
	Kept []bool
}

type testFile struct {
	manifest.File
	Sequence int64
	Nulls    map[int]int64
	NoNaNs   []int
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func entries(files []testFile) (all []*manifest.Entry) {
	for _, f := range files {
		nans := map[int]int64{}
		for _, id := range f.NoNaNs {
			nans[id] = 0
		}
		f.Format, f.Metrics = parquetFormat, manifest.Stats{NullCounts: f.Nulls, NaNCounts: nans}.Pack()
		if info, err := os.Stat(f.Path); err == nil && f.Size == 0 {
			f.Size = info.Size()
		}
		all = append(all, &manifest.Entry{File: f.File, Sequence: f.Sequence})
	}
	return all
}

func readCase(folder string) (c testCase) {
	must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "case.json"))), &c))
	return c
}

func (c testCase) sizes() engine.Sizes {
	target := cmp.Or(c.Target, 512<<20)
	return engine.Sizes{Min: target * 3 / 4, Target: target, Max: target * 9 / 5}
}

func (c testCase) inputs(files storage.FS, folder string) (Table, Group) {
	table := Table{Files: files, Location: folder, Properties: c.Properties, Schema: iceberg.NewSchema(9, c.Schema...), Lineage: c.Lineage}
	table.Written = map[int]json.RawMessage{9: must(json.Marshal(table.Schema))}
	for i, fields := range c.History {
		table.History = append(table.History, iceberg.NewSchema(i, fields...))
	}
	group := Group{Spec: &manifest.Spec{}, Inputs: entries(c.Inputs), Deletes: entries(c.Deletes)}
	if c.Partition != "" {
		field := iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}}
		group.Spec.Fields = []manifest.PartitionField{{PartitionField: field, Type: iceberg.PrimitiveTypes.String}}
		group.Partition = manifest.NewPartition(iceberg.StringLiteral(c.Partition))
	}
	return table, group
}

// checkAudit sees that Spark would be refused the files that engines read differently, and no others.
func (c testCase) checkAudit(t *testing.T, folder string) {
	table, group := c.inputs(drivers.New(nil), folder)
	_, err := NewAudit(t.Context(), table, group)
	if c.Error == outcome.CodeEnginesDisagree {
		c.checkError(t, err)
	} else if err != nil && (c.Error == "" || c.Error == outcome.CodeUnsupportedType) {
		t.Errorf("the audit for Spark: %v", err)
	}
}

func (c testCase) checkError(t *testing.T, err error) {
	t.Helper()
	if outcome.CodeOf(err) != c.Error || c.Error == "" && err != nil || err != nil && !strings.Contains(err.Error(), c.Says) {
		t.Fatalf("got %v, want the code %q and the words %q", err, c.Error, c.Says)
	}
	if c.Error == outcome.CodeEnginesDisagree && strings.Count(err.Error(), ".parquet") != 1 {
		t.Errorf("the refusal does not name the file once: %v", err)
	}
}

func (c testCase) rewrite(t *testing.T, files storage.FS, folder string) (engine.Result, error) {
	table, group := c.inputs(files, folder)
	if c.KeyBytes > 0 {
		table.Resources = NewResources(int64(c.KeyBytes), 2, &spill.Space{Folder: t.TempDir()})
	}
	r, err := New(table, engine.Plan{Sizes: c.sizes(), Reencode: c.Reencode})
	if err != nil {
		return engine.Result{}, err
	}
	return r.Rewrite(t.Context(), group, func(int64, int64) {})
}

// TestOtherEnginesReadTheSameRows rewrites what PyArrow and DuckDB wrote, and has both read the result.
func TestOtherEnginesReadTheSameRows(t *testing.T) {
	root := t.TempDir()
	writeTwoLevelLists(t, filepath.Join(root, "two-level.parquet"))
	testbed.Python(t, "testdata/cases.py", root)
	paths := must(filepath.Glob(filepath.Join(root, "*", "case.json")))
	if len(paths) < 30 {
		t.Fatalf("only %d cases were written", len(paths))
	}
	for _, path := range paths {
		folder := filepath.Dir(path)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			c := readCase(folder)
			result, err := c.rewrite(t, drivers.New(nil), folder)
			c.checkError(t, err)
			c.checkAudit(t, folder)
			if err == nil {
				c.check(t, folder, result)
			} else if left := must(filepath.Glob(filepath.Join(folder, "data", "*"))); len(left) > 0 {
				t.Errorf("the failed rewrite left %v", left)
			}
			c.checkSort(t, folder)
		})
	}
	t.Run("damaged files", func(t *testing.T) { testDamage(t, filepath.Join(root, "pages that are not compressed")) })
	var faults map[string]string
	if err := json.Unmarshal(testbed.Python(t, "testdata/check.py", root), &faults); err != nil {
		t.Fatal(err)
	}
	for name, fault := range faults {
		t.Errorf("%s: %s", name, fault)
	}
}

func (c testCase) check(t *testing.T, folder string, result engine.Result) {
	if c.Files != nil && len(result.Files) != *c.Files || c.InBand && len(result.Files) < 3 {
		t.Errorf("wrote %d files", len(result.Files))
	}
	outputs := []map[string]any{}
	var stored int64
	for _, f := range result.Files {
		if sizes := c.sizes(); c.InBand && (f.Size < sizes.Min || f.Size > sizes.Max) {
			t.Errorf("wrote a file of %d bytes, outside %+v", f.Size, sizes)
		}
		if c.MostBytes > 0 && f.Size > c.MostBytes {
			t.Errorf("wrote %d bytes, want at most %d", f.Size, c.MostBytes)
		}
		if c.RowGroups > 0 && len(f.SplitOffsets) != c.RowGroups || f.SortOrderID != nil {
			t.Errorf("wrote %d row groups, with sort order %v", len(f.SplitOffsets), f.SortOrderID)
		}
		checkIndexes(t, f, c.Blooms)
		for i, want := range c.Kept {
			if got := bytes.Contains(must(os.ReadFile(f.Path)), endOfChunk(c.Inputs[len(c.Inputs)-1].Path, i)); got != want {
				t.Errorf("column %d kept its last page: %t, want %t", i, got, want)
			}
		}
		stats := f.Metrics.Decode()
		for _, size := range stats.ColumnSizes {
			stored += size
		}
		outputs = append(outputs, map[string]any{"path": f.Path, "stats": stats})
	}
	copied := "some"
	switch result.BytesCopied {
	case 0:
		copied = "none"
	case stored:
		copied = "all"
	}
	if c.Copied != "" && copied != c.Copied {
		t.Errorf("copied %d of %d bytes, want %s", result.BytesCopied, stored, c.Copied)
	}
	if err := os.WriteFile(filepath.Join(folder, "outputs.json"), must(json.Marshal(outputs)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func endOfChunk(path string, i int) []byte {
	data := must(os.ReadFile(path))
	meta := must(parquet.Load(data)).RowGroups[0].Chunks[i].Meta
	return data[meta.Start():][:meta.StoredSize][meta.StoredSize/2:]
}

// writeTwoLevelLists writes what no current library will: a list whose repeated field is its element,
// and a repeated field with no list around it.
func writeTwoLevelLists(t *testing.T, path string) {
	one, ints, repeated := thrift.New[int32](1), thrift.New(format.Int32), thrift.New(format.Repeated)
	schema := []parquet.Element{
		{Name: "table", Children: thrift.New[int32](2)},
		{Name: "a", Children: one, Repetition: thrift.New(format.Optional), Converted: thrift.New(deprecated.List)},
		{Name: "array", Type: ints, Repetition: repeated},
		{Name: "b", Type: ints, Repetition: repeated},
	}
	encode := func(maxDef byte, rep, def []byte, numbers ...uint32) *parquet.Encoded {
		values := parquet.Values{Width: 4}
		for _, n := range numbers {
			values.Add(le.AppendUint32(nil, n))
		}
		var w parquet.Writer
		w.Reset(parquet.Settings{Leaf: parquet.Leaf{Type: format.Int32, Width: 4, MaxDef: maxDef, MaxRep: 1},
			Codec: must(parquet.NewCodec("none", 0)), PageBytes: 1000, PageRows: 1000})
		if err := w.Write(&parquet.Page{Rep: rep, Def: def, Values: &values}); err != nil {
			t.Fatal(err)
		}
		chunk, _, err := w.Finish()
		return must(chunk, err)
	}
	var file bytes.Buffer
	out := parquet.NewOutput(&file, schema, [][]string{{"a", "array"}, {"b"}}, "test", nil)
	must(out.Add(3, []*parquet.Encoded{
		encode(2, []byte{0, 1, 0, 0}, []byte{2, 2, 0, 1}, 1, 2),
		encode(1, []byte{0, 0, 0, 1}, []byte{0, 1, 1, 1}, 3, 4, 5),
	}))
	must(out.Close())
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
}
