package acceptance

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"icetender/internal/testkit/testbed"
)

// disputed are the tables of testdata/foreign.py whose files engines read differently.
var disputed = []string{
	"partition_differs", "partition_has_nulls", "foreign_ids", "some_ids", "element_without_id",
	"unsigned_past_the_sign", "nanoseconds", "int96_nanoseconds",
}

type foreignTable struct {
	Location string
	// Rows is nil if PyIceberg cannot read them.
	Rows *string
}

func foreign(t *testing.T, verb, folder string) (tables map[string]foreignTable) {
	t.Helper()
	cmd := testbed.PythonCommand(t, filepath.Join(testbed.Root(t), "test/acceptance/testdata/foreign.py"), verb, folder)
	cmd.Dir, cmd.Env = folder, append(cmd.Env, "SPARK_LOCAL_IP=127.0.0.1", "SPARK_HOME="+testbed.Tool(t, "spark/home"), "JAVA_HOME="+testbed.Tool(t, "spark/java"))
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil || json.Unmarshal(out, &tables) != nil {
		t.Fatalf("%v\n%s%s", err, out, log.String()[max(0, log.Len()-3000):])
	}
	return tables
}

// TestFilesThatOtherWritersMade has Iceberg's Java library and PyIceberg read each table before and after a compaction.
func TestFilesThatOtherWritersMade(t *testing.T) {
	t.Parallel()
	folder, java := t.TempDir(), testbed.NewJava(t)
	writeWithParquetGo(t, filepath.Join(folder, "files", "parquet_go"))
	before := foreign(t, "make", folder)
	runs, _ := newProject(t, map[string]string{"type": "sql", "uri": "sqlite:///" + folder + "/catalog.db"}, "5d", "3d").run(t, "--only", "compaction")
	if len(runs) != len(before) || len(before) < 19 {
		t.Fatalf("%d tables had %d runs", len(before), len(runs))
	}
	after := foreign(t, "read", folder)
	for _, r := range runs {
		name, step := strings.TrimPrefix(r.Table, "lake.db."), r.Steps[0]
		t.Run(name, func(t *testing.T) {
			was, is := before[name], after[name]
			if slices.Contains(disputed, name) {
				t.Logf("Java reads %v, and PyIceberg %v", java.Try(t, was.Location), spell(was.Rows))
				if spell(step.ReasonCode) != "engines-disagree" || !strings.Contains(spell(step.Reason), name+"/0.parquet") || is.Location != was.Location {
					t.Errorf("got %s: %s", step.Outcome, spell(step.Reason))
				}
				return
			}
			if step.Outcome != "done" || is.Rows == nil {
				t.Fatalf("got %s: %s, and PyIceberg reads %s", step.Outcome, spell(step.Reason), spell(is.Rows))
			}
			// PyArrow cannot read the deltas of 33 bits that DuckDB writes, nor PyIceberg a column with no id among others.
			if was.Rows == nil && name != "duckdb_v2" && name != "extra_column_without_id" || was.Rows != nil && *was.Rows != *is.Rows {
				t.Errorf("PyIceberg read %s, and reads %s", spell(was.Rows), *is.Rows)
			}
			want, got := java.Read(t, was.Location).Rows, java.Read(t, is.Location).Rows
			for i := range max(len(want), len(got)) {
				if i >= min(len(want), len(got)) || want[i] != got[i] {
					t.Fatalf("Java read %d rows and reads %d, which differ from row %d on", len(want), len(got), i)
				}
			}
		})
	}
}

func spell(rows *string) string {
	if rows == nil {
		return "nothing"
	}
	return *rows
}

func writeWithParquetGo(t *testing.T, folder string) {
	type row struct {
		Flag   bool    `parquet:"flag"`
		Maybe  *bool   `parquet:"maybe,optional"`
		Int    int32   `parquet:"int,delta"`
		Long   int64   `parquet:"long,delta"`
		Few    int64   `parquet:"few,dict"`
		Float  float32 `parquet:"float,split"`
		Double float64 `parquet:"double"`
		Text   string  `parquet:"text"`
		Prefix string  `parquet:"prefix,delta"`
		Fixed  [5]byte `parquet:"fixed"`
		List   []int32 `parquet:"list,list"`
	}
	random := rand.New(rand.NewPCG(10, 0))
	rows := make([]row, 3000)
	for i := range rows {
		rows[i] = row{
			Flag: i/100%2 == 0 || i%1000 > 900 && i%3 == 0, Int: []int32{math.MinInt32, math.MaxInt32, int32(random.Uint32())}[i%3],
			Long: []int64{math.MinInt64, math.MaxInt64, int64(random.Uint64())}[i%3], Few: math.MinInt64 + int64(i%7),
			Float: random.Float32() * math.MaxFloat32, Double: []float64{0, math.Copysign(0, -1), math.Inf(1), random.NormFloat64()}[i%4],
			Text: strings.Repeat("é", i%9), Prefix: fmt.Sprintf("%090d", i), Fixed: [5]byte{byte(i), 0xFF}, List: make([]int32, i%4),
		}
		if i%11 > 0 {
			rows[i].Maybe = &rows[i].Flag
		}
	}
	check(t, os.MkdirAll(folder, 0o755))
	for version := 1; version <= 2; version++ {
		check(t, parquet.WriteFile(filepath.Join(folder, fmt.Sprint(version, ".parquet")), rows, parquet.DataPageVersion(version), parquet.PageBufferSize(2000)))
	}
}
