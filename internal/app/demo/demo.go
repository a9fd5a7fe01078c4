// Package demo builds a fragmented table, and the configuration that maintains it.
package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	_ "modernc.org/sqlite" // The catalog's driver.
)

// Catalog is the name of the catalog in Config.
const Catalog = "demo"

// Regions are the table's partitions. Each commit adds one small file to each.
var Regions = []string{"americas", "apac", "emea"}

// RowsPerFile is the number of rows in each small file.
const RowsPerFile = 500

var schema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "order_id", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "region", Type: iceberg.PrimitiveTypes.String},
	iceberg.NestedField{ID: 3, Name: "cents", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 4, Name: "placed_at", Type: iceberg.PrimitiveTypes.TimestampTz},
)

// Config maintains every table that Build makes in dir, an absolute path.
func Config(dir string) string {
	return fmt.Sprintf(`catalogs:
  %s: {type: sql, uri: %q, warehouse: %q}

policies:
  - {name: compact, type: compaction, attach: [%[1]s], commitTrigger: true}
  - {name: tidy-manifests, type: manifest-rewrite, attach: [%[1]s]}
  # Keeps no history, so that the demo shows files being freed. A real table wants days of it.
  - {name: expire, type: snapshot-expiry, attach: [%[1]s], options: {older-than: 1ms, retain-last: 1}}
  - {name: sweep, type: orphan-cleanup, attach: [%[1]s]}
`, Catalog, "sqlite:///"+filepath.ToSlash(filepath.Join(dir, "catalog.db")), warehouse(dir))
}

func warehouse(dir string) string {
	return "file://" + filepath.ToSlash(filepath.Join(dir, "warehouse"))
}

// Build makes a table in the namespace sales as a streaming writer would leave it: a small file
// for each region in each commit, and one file from a write that failed a week ago.
func Build(ctx context.Context, dir, tableName string, commits int) error {
	return withCatalog(dir, func(cat *sqlcatalog.Catalog) error {
		err := cat.CreateNamespace(ctx, []string{"sales"}, nil)
		if err != nil && !errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
			return err
		}
		spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "region", Transform: iceberg.IdentityTransform{}})
		// The log lists every metadata file, so that the failed write's file is the only orphan.
		properties := iceberg.Properties{table.MetadataPreviousVersionsMaxKey: "1000"}
		tbl, err := cat.CreateTable(ctx, []string{"sales", tableName}, schema, catalog.WithPartitionSpec(&spec), catalog.WithProperties(properties))
		if err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(1, 1))
		for commit := range commits {
			if tbl, err = appendOrders(ctx, tbl, commit, random); err != nil {
				return err
			}
		}
		stray, weekAgo := filepath.Join(dir, "warehouse", "sales.db", tableName, "data", "never-committed.parquet"), time.Now().AddDate(0, 0, -7)
		return errors.Join(os.WriteFile(stray, make([]byte, 32<<10), 0o600), os.Chtimes(stray, weekAgo, weekAgo))
	})
}

// Total reads every row of a table, without icetender's engine, and returns their number and their sum of cents.
func Total(ctx context.Context, dir, tableName string) (rows, cents int64, err error) {
	err = withCatalog(dir, func(cat *sqlcatalog.Catalog) error {
		tbl, err := cat.LoadTable(ctx, []string{"sales", tableName})
		if err != nil {
			return err
		}
		_, batches, err := tbl.Scan(table.WithSelectedFields("cents")).ToArrowRecords(ctx)
		if err != nil {
			return err
		}
		for batch, err := range batches {
			if err != nil {
				return err
			}
			for _, value := range batch.Column(0).(*array.Int64).Int64Values() {
				rows, cents = rows+1, cents+value
			}
			batch.Release()
		}
		return nil
	})
	return rows, cents, err
}

func withCatalog(dir string, use func(*sqlcatalog.Catalog) error) error {
	db, err := sql.Open("sqlite", filepath.Join(dir, "catalog.db")+"?_pragma=synchronous(off)&_pragma=busy_timeout(10000)")
	if err != nil {
		return err
	}
	cat, err := sqlcatalog.NewCatalog(Catalog, db, sqlcatalog.SQLite, iceberg.Properties{"warehouse": warehouse(dir)})
	if err == nil {
		err = use(cat)
	}
	return errors.Join(err, db.Close())
}

func appendOrders(ctx context.Context, tbl *table.Table, commit int, random *rand.Rand) (*table.Table, error) {
	columns, err := table.SchemaToArrowSchema(tbl.Schema(), nil, true, false)
	if err != nil {
		return nil, err
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	defer builder.Release()
	rows, now := RowsPerFile*len(Regions), time.Now().UnixMicro()
	for row := range rows {
		builder.Field(0).(*array.Int64Builder).Append(int64(commit*rows + row))
		builder.Field(1).(*array.StringBuilder).Append(Regions[row%len(Regions)])
		builder.Field(2).(*array.Int64Builder).Append(random.Int64N(200)*50 + 49)
		builder.Field(3).(*array.TimestampBuilder).Append(arrow.Timestamp(now))
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	reader, err := array.NewRecordReader(columns, []arrow.RecordBatch{batch})
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	return tbl.Append(ctx, reader, nil)
}
