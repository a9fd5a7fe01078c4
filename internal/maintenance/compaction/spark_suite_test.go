package compaction_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"icetender/internal/engine/spark/draft"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/maintenance/compaction"
	"icetender/internal/maintenance/manifests"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
)

func TestSparkSuiteRewrites(t *testing.T) {
	l := startSparkLab(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, *sparkLab)
	}{
		{"tasks take the Parquet files, and the procedure the others", sharesTheWork},
		{"every strategy keeps row ids", keepsRowIDs},
		{"rows of an upgraded table get ids of their own", numbersUpgradedRows},
		{"a position delete during the rewrite holds", positionDeleteLands},
		{"equality deletes before and during the rewrite hold", equalityDeletesHold},
		{"a delete file that is shared with another file stays", sharedDeleteStays},
		{"position deletes are merged", mergesPositionDeletes},
		{"only partitions with new data are sorted", sortsNewData},
		{"files of every spec, format and schema are packed", packsOldAndForeignFiles},
		{"equality deletes on files that only Java reads are counted", countsDeletesInORC},
		{"one group's failure leaves the others committed", commitsPartialProgress},
		{"outputs with the wrong rows are not committed", checksOutputs},
		{"manifests are rewritten", rewritesManifests},
		{"Spark reads row groups that were copied natively", readsCopiedRowGroups},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, l) })
	}
}

var packTwo = policy.Options{"min-input-files": "2"}

// create makes a table with the ids 0 to 9 in one file, 10 to 19 in the next, and so on.
func (l *sparkLab) create(t *testing.T, table, partitioning string, version, files int) {
	t.Helper()
	l.sql(t, fmt.Sprintf(`CREATE TABLE %s (id int, kind string, n bigint) %s TBLPROPERTIES ('format-version' = '%d', 'write.distribution-mode' = 'none',
		'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read', 'write.delete.granularity' = 'partition')`, table, partitioning, version))
	for i := range files {
		l.sql(t, fmt.Sprintf("INSERT INTO %s SELECT id, if(id %% 2 = 0, 'even', 'odd'), nullif(-id %% 7, 0) FROM range(%d, %d)", table, 10*i, 10*i+10))
	}
}

func sharesTheWork(t *testing.T, l *sparkLab) {
	const rows = "SELECT *, _row_id, _last_updated_sequence_number FROM split"
	l.create(t, "split", "PARTITIONED BY (kind)", 3, 2)
	before := l.sql(t, "ALTER TABLE split SET TBLPROPERTIES ('write.format.default' = 'orc')", "INSERT INTO split VALUES (20, 'even', 1)",
		"ALTER TABLE split SET TBLPROPERTIES ('write.format.default' = 'parquet')", "DELETE FROM split WHERE id IN (2, 3)",
		"INSERT INTO split SELECT id, 'large', xxhash64(id) FROM range(100, 20100)", rows)
	options := policy.Options{"strategy": "sort", "sort-order": "n", "target-file-size-bytes": "32768"}
	if result, err := l.maintain(t, withTasks{l.session}, compaction.New(), "split", options); err != nil || result.Left != nil || result.Figures["rowsDeleted"] != 2 {
		t.Fatalf("%+v, %v", result, err)
	}
	l.want(t, rows, before...)
	l.want(t, "SELECT partition.kind, count(*) > 4, every(file_path LIKE '%icetender-run1-%') FROM db.split.data_files GROUP BY 1", "even False False", "odd False True", "large True True")
	l.wantNoStrays(t, "split")
}

func keepsRowIDs(t *testing.T, l *sparkLab) {
	const rows = "SELECT *, _row_id, _last_updated_sequence_number FROM lineage"
	l.create(t, "lineage", "", 3, 2)
	l.sql(t, "UPDATE lineage SET n = 99 WHERE id = 12")
	for i, options := range []policy.Options{packTwo, {"strategy": "sort", "sort-order": "n DESC"}, {"strategy": "zorder", "sort-order": "n, kind"}} {
		before := l.sql(t, fmt.Sprint("DELETE FROM lineage WHERE id = ", i+1), rows)
		if result := l.settle(t, compaction.New(), "lineage", options); result.Figures["rowsDeleted"] == 0 {
			t.Errorf("%v: %+v", options, result)
		}
		l.want(t, rows, before...)
		l.want(t, "SELECT content FROM db.lineage.files", "0")
	}
}

func numbersUpgradedRows(t *testing.T, l *sparkLab) {
	l.create(t, "upgraded", "PARTITIONED BY (kind)", 2, 2)
	l.sql(t, "DELETE FROM upgraded WHERE id = 3", "ALTER TABLE upgraded SET TBLPROPERTIES ('format-version' = '3')")
	l.settle(t, compaction.New(), "upgraded", packTwo)
	l.sql(t, "INSERT INTO upgraded VALUES (20, 'even', 1)")
	l.want(t, "SELECT count(*), count(DISTINCT _row_id) FROM upgraded", "20 20")
}

func positionDeleteLands(t *testing.T, l *sparkLab) {
	l.create(t, "raced", "", 2, 2)
	sort := policy.Options{"strategy": "sort", "sort-order": "n"}
	result, err := l.maintain(t, l.meanwhile(t, "DELETE FROM raced WHERE id = 2"), compaction.New(), "raced", sort)
	// A lost group is planned again in the same run.
	if err != nil || result.Left != nil || result.Figures["rowsDeleted"] != 1 {
		t.Errorf("a sort that lost to a delete: %+v, %v", result, err)
	}
	l.sql(t, "INSERT INTO raced SELECT /*+ COALESCE(1) */ id, 'late', 0 FROM range(20, 30)", "INSERT INTO raced VALUES (30, 'late', 0)")
	result, err = l.maintain(t, l.meanwhile(t, "DELETE FROM raced WHERE id = 23"), compaction.New(), "raced", packTwo)
	if err != nil || result.Left != nil || result.Figures["rowsDeleted"] != 1 {
		t.Errorf("a bin-pack that lost to a delete: %+v, %v", result, err)
	}
	l.want(t, "SELECT count(*), count_if(id IN (2, 23)) FROM raced", "29 0")
	l.wantNoStrays(t, "raced")
}

func equalityDeletesHold(t *testing.T, l *sparkLab) {
	l.create(t, "upserted", "", 2, 2)
	l.sql(t, "EQUALITY DELETE lake.db.upserted 1", "INSERT INTO upserted VALUES (1, 'again', 0)")
	racing := l.meanwhile(t, "EQUALITY DELETE lake.db.upserted 2", "INSERT INTO upserted VALUES (3, 'late', 0)")
	result, err := l.maintain(t, racing, compaction.New(), "upserted", policy.Options{"strategy": "sort", "sort-order": "id"})
	if err != nil || result.Left != nil || result.Figures["rowsDeleted"] != 1 {
		t.Errorf("a sort beside an upserting writer: %+v, %v", result, err)
	}
	l.want(t, "SELECT id, kind FROM upserted WHERE id < 4", "0 even", "1 again", "3 odd", "3 late")
	l.want(t, "SELECT count(*) FROM db.upserted.delete_files", "1")
}

func sharedDeleteStays(t *testing.T, l *sparkLab) {
	l.create(t, "shared", "", 2, 3)
	before := l.sql(t, "DELETE FROM shared WHERE id IN (1, 21)", "SELECT * FROM shared")
	l.settle(t, compaction.New(), "shared", policy.Options{"min-input-files": "2", "where": "id < 20"})
	l.want(t, "SELECT * FROM shared", before...)
	l.want(t, "SELECT content, record_count FROM db.shared.files", "0 19", "0 10", "1 2")
}

func mergesPositionDeletes(t *testing.T, l *sparkLab) {
	l.create(t, "piled", "PARTITIONED BY (kind)", 2, 2)
	before := l.sql(t, "DELETE FROM piled WHERE id IN (0, 10)", "DELETE FROM piled WHERE id = 2", "DELETE FROM piled WHERE id IN (4, 1)", "SELECT * FROM piled")
	// The file of the ids from 10 does not match, and must keep its delete all the same.
	options := policy.Options{"min-input-files": "3", "delete-ratio-threshold": "1", "where": "id < 10"}
	if result := l.settle(t, compaction.New(), "piled", options); result.Figures["deleteFilesWritten"] != 2 || result.Figures["deleteFilesRemoved"] != 3 {
		t.Errorf("the merge: %+v", result)
	}
	l.want(t, "SELECT * FROM piled", before...)
	l.want(t, "SELECT partition.kind, record_count FROM db.piled.delete_files", "even 1", "even 3", "odd 1")
}

func sortsNewData(t *testing.T, l *sparkLab) {
	const stamps = "SELECT partition.kind, sort_order_id FROM db.daily.files"
	l.create(t, "daily", "PARTITIONED BY (kind)", 2, 2)
	l.sql(t, "ALTER TABLE daily WRITE LOCALLY ORDERED BY bucket(2, n), id DESC")
	sort := policy.Options{"strategy": "sort"}
	l.settle(t, compaction.New(), "daily", sort)
	l.want(t, stamps, "even 1", "odd 1")

	l.sql(t, "INSERT INTO daily VALUES (20, 'even', 1)")
	if result := l.settle(t, compaction.New(), "daily", sort); result.Figures["filesRewritten"] != 1 {
		t.Errorf("after a write to one partition: %+v", result)
	}
	l.settle(t, compaction.New(), "daily", policy.Options{"strategy": "sort", "sort-order": "id DESC"})
	l.want(t, stamps, "even None", "odd None")
	l.want(t, "SELECT id FROM daily WHERE _pos = 0", "20", "19")
	l.settle(t, compaction.New(), "daily", policy.Options{"strategy": "zorder", "sort-order": "kind"})
	l.want(t, stamps, "even None", "odd None")
}

func packsOldAndForeignFiles(t *testing.T, l *sparkLab) {
	l.create(t, "mixed", "", 1, 1)
	before := l.sql(t, "ALTER TABLE mixed SET TBLPROPERTIES ('write.format.default' = 'orc')", "INSERT INTO mixed VALUES (10, 'orc', 1)",
		"ALTER TABLE mixed SET TBLPROPERTIES ('write.format.default' = 'parquet', 'write.object-storage.enabled' = 'true')",
		"ALTER TABLE mixed ADD COLUMN `a.b c;` date", "ALTER TABLE mixed ADD PARTITION FIELD kind",
		"INSERT INTO mixed VALUES (11, 'a/b', 1, date '1500-03-01')", "INSERT INTO mixed VALUES (12, 'a/b', 1, NULL)", "SELECT * FROM mixed")
	for _, options := range []policy.Options{packTwo, {"strategy": "sort", "sort-order": "`a.b c;`"}} {
		l.settle(t, compaction.New(), "mixed", options)
		l.want(t, "SELECT * FROM mixed", before...)
		l.want(t, "SELECT spec_id, file_format, record_count FROM db.mixed.files", "0 PARQUET 11", "1 PARQUET 2")
	}
}

func countsDeletesInORC(t *testing.T, l *sparkLab) {
	l.create(t, "orc", "", 2, 1)
	l.sql(t, "ALTER TABLE orc SET TBLPROPERTIES ('write.format.default' = 'orc')", "INSERT INTO orc VALUES (10, 'orc', 1), (11, 'orc', 2)",
		"DELETE FROM orc WHERE id = 3", "EQUALITY DELETE orc 10", "EQUALITY DELETE orc 4")
	if result := l.settle(t, compaction.New(), "orc", packTwo); result.Figures["rowsDeleted"] != 3 {
		t.Errorf("got %+v", result)
	}
	l.want(t, "SELECT count(*), sum(id) FROM orc", "9 49")
}

func commitsPartialProgress(t *testing.T, l *sparkLab) {
	l.create(t, "damaged", "PARTITIONED BY (kind)", 2, 2)
	path := l.sql(t, "SELECT file_path FROM db.damaged.files WHERE partition.kind = 'odd'")[0]
	noError(t, os.Truncate(strings.TrimPrefix(path, "file:"), 20))
	result, err := l.maintain(t, l.session, compaction.New(), "damaged", packTwo)
	if left := result.Left; err != nil || left == nil || left.Code != outcome.CodeBadFiles || !strings.Contains(left.Text, path) || len(result.Snapshots) != 1 {
		t.Errorf("with one file cut short: %+v, %v", result, err)
	}
	l.want(t, "SELECT partition.kind, record_count FROM db.damaged.files", "even 10", "odd 5", "odd 5")
	l.wantNoStrays(t, "damaged")
}

// checksOutputs hides the delete files from Spark, which then brings a row back.
func checksOutputs(t *testing.T, l *sparkLab) {
	l.create(t, "checked", "", 2, 2)
	l.sql(t, "DELETE FROM checked WHERE id = 1")
	blind := sparkFunc(func(ctx context.Context, access policy.Access, p draft.Procedure) (string, error) {
		var draft struct {
			Snapshots []struct {
				List string `json:"manifest-list"`
			}
		}
		noError(t, json.Unmarshal([]byte(p.Draft), &draft))
		path := strings.TrimPrefix(draft.Snapshots[0].List, "file:")
		data, err := os.ReadFile(path)
		noError(t, err)
		list, err := manifest.ReadList(data)
		noError(t, err)
		data, _ = manifest.WriteList(manifest.ListHeader{Version: 2}, slices.DeleteFunc(list, func(m manifest.Manifest) bool { return m.Kind == manifest.DeleteManifests }))
		noError(t, os.WriteFile(path, data, 0o600))
		return l.session.Rewrite(ctx, access, p)
	})
	result, err := l.maintain(t, blind, compaction.New(), "checked", packTwo)
	if outcome.CodeOf(err) != outcome.CodeRewriteCheckFailed || !strings.Contains(err.Error(), "wrote 20 rows where the manifests and delete files leave 19") || len(result.Snapshots) > 0 {
		t.Errorf("%+v, %v", result, err)
	}
	l.wantNoStrays(t, "checked")
}

func rewritesManifests(t *testing.T, l *sparkLab) {
	for version := 1; version <= 3; version++ {
		table := fmt.Sprint("listed", version)
		l.create(t, table, "PARTITIONED BY (kind)", version, 3)
		entries := "SELECT snapshot_id, sequence_number, file_sequence_number, data_file.file_path FROM db." + table + ".entries WHERE status < 2"
		rows := "SELECT *, _pos FROM " + table
		if version > 1 {
			l.sql(t, "DELETE FROM "+table+" WHERE id = 1", "DELETE FROM "+table+" WHERE id = 12")
		}
		if version > 2 {
			rows = "SELECT *, _row_id FROM " + table
		}
		entriesBefore, rowsBefore, procedures := l.sql(t, entries), l.sql(t, rows), 0
		counting := sparkFunc(func(ctx context.Context, access policy.Access, p draft.Procedure) (string, error) {
			procedures++
			return l.session.Rewrite(ctx, access, p)
		})
		result, err := l.maintain(t, counting, manifests.New(), table, policy.Options{"min-manifests": "2"})
		if err != nil || len(result.Snapshots) != 1 || (procedures > 0) != (version < 3) {
			t.Fatalf("format %d, after %d of Spark's procedures: %+v, %v", version, procedures, result, err)
		}
		l.want(t, entries, entriesBefore...)
		l.want(t, rows, rowsBefore...)
		l.want(t, "SELECT count(*) FROM db."+table+".manifests", fmt.Sprint(min(version, 2)))
		l.wantNoStrays(t, table)
	}
}

func readsCopiedRowGroups(t *testing.T, l *sparkLab) {
	const digest = "SELECT count(*), sum(hash(*)), sum(hash(_row_id, id)) FROM copied"
	l.sql(t, "CREATE TABLE copied (id bigint, word string, amount decimal(20, 2), tags array<string>) TBLPROPERTIES ('format-version' = '3')")
	// Only a row group of megabytes is copied.
	for i := range 2 {
		l.sql(t, fmt.Sprintf("INSERT INTO copied SELECT id, if(id %% 9 = 0, NULL, sha2(string(id), 512)), id / 7, array(string(id %% 5)) FROM range(%d, %d)", 100_000*i, 100_000*(i+1)))
	}
	before := l.sql(t, digest)
	result, err := l.maintain(t, nil, compaction.New(), "copied", packTwo)
	if err != nil || result.Figures["bytesCopied"] < result.Figures["bytesWritten"]/2 || result.Figures["filesWritten"] != 1 {
		t.Fatalf("the native rewrite: %+v, %v", result, err)
	}
	l.want(t, digest, before...)
	l.want(t, "SELECT count(*), sum(id) FROM copied WHERE id BETWEEN 99999 AND 100000 OR word = sha2('7', 512)", "3 200006")
}
