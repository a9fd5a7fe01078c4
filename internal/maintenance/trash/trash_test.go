package trash_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/maintenance/orphans"
	"icetender/internal/maintenance/ownership"
	"icetender/internal/maintenance/trash"
	"icetender/internal/maintenance/undo"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
	"icetender/internal/testkit/tabletest"
	"icetender/internal/testkit/testbed"
)

const day = units.Day

var must = gctest.Must

// littered is a table with an old snapshot, a file that only that snapshot has, and an orphan.
type littered struct {
	*tabletest.Table
	t *testing.T
	// id is that of its runs.
	id string
}

func litter(t *testing.T, site *tabletest.Site, name string) littered {
	tb := site.Create(name, tabletest.Options{})
	old := tb.Append(tabletest.Rows("x", 1)...)
	tb.Apply(tabletest.Change{Remove: old, Add: tb.Write(tabletest.Rows("x", 2)...)})
	l := littered{tb, t, run.ID(run.Task{ID: "t", TriggeredAt: time.Now()}, tb.Name)}
	l.plant("exports/report é+%2F.csv", []byte("someone's export"))
	return l
}

func (l littered) plant(file string, data []byte) string {
	path := l.Load().Metadata.Location() + "/" + file
	must(l.t, l.Files.Write(l.t.Context(), path, data))
	return path
}

func (l littered) expire(after time.Duration, options policy.Options) (maintenance.Result, error) {
	return l.RunAs(l.id, expiry.New(ownership.NewIndex(nil, nil)), options, tabletest.After(after))
}

func (l littered) clean(after time.Duration, options policy.Options) (maintenance.Result, error) {
	return l.RunAs(l.id, orphans.New(ownership.NewIndex(nil, nil)), options, tabletest.After(after))
}

func (l littered) both(after time.Duration) error {
	if _, err := l.expire(after, nil); err != nil {
		return err
	}
	_, err := l.clean(after, nil)
	return err
}

func (l littered) undo() error {
	said, left, err := l.Cure(undo.New(), policy.Options{undo.Run: l.id})
	if err == nil && left != "" {
		err = fmt.Errorf("%s: %s", left, said)
	}
	return err
}

func (l littered) trash() *trash.Trash {
	listed, err := trash.List(l.t.Context(), l.Files, l.Load().Metadata.Location())
	must(l.t, err)
	return listed
}

// inTrash are the paths in the table's trash that contain some text.
func (l littered) inTrash(text string) []string {
	return slices.DeleteFunc(l.Stored(), func(path string) bool { return !strings.Contains(path, trash.Folder) || !strings.Contains(path, text) })
}

func (l littered) has(want map[string]string) {
	l.t.Helper()
	got := l.Contents()
	for _, path := range slices.Sorted(maps.Keys(want)) {
		if content, there := got[path]; !there || content != want[path] {
			l.t.Errorf("%s is there: %t, and is not as it was", path, there)
		}
	}
}

func TestEachStoreKeepsFilesInItsCheapestWay(t *testing.T) {
	server := testbed.NewMinIO(t)
	on := func(bucket string, versioned bool) *tabletest.Site {
		return tabletest.OnS3(t, server.Bucket(t, bucket, versioned), server.Properties())
	}
	brief := on("brief", true)
	server.ExpireVersions(t, "brief", "", 1)
	for _, c := range []struct {
		store string
		site  *tabletest.Site
		// stored counts the files that hold the two small orphans and the large one.
		stored int
	}{{"disk", tabletest.New(t), 3}, {"bucket", on("plain", false), 2}, {"versions", on("kept", true), 0}, {"versions that expire too soon", brief, 2}} {
		t.Run(c.store, func(t *testing.T) {
			l := litter(t, c.site, "t")
			l.plant("data/empty", nil)
			l.plant("data/large", bytes.Repeat([]byte("large"), 1<<20))
			before := l.Contents()
			result, err := l.clean(10*day, nil)
			must(t, err)
			if stored, bin := l.inTrash("/files/"), l.trash().Bins[0]; len(stored) != c.stored || bin.Files != 3 || bin.Bytes != 5<<20+16 || len(l.Contents()) != len(before)-3 {
				t.Errorf("%s; the bin is %+v, in %q", result.Summary, bin, stored)
			}
			must(t, l.undo())
			if diff := cmp.Diff(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(l.Contents()))); diff != "" {
				t.Error(diff)
			}
			l.has(before)
		})
	}
}

func TestTenThousandSmallFilesTakeAReadEachAndFewWrites(t *testing.T) {
	const files = 10_000
	s3 := testbed.NewS3(t, "lake")
	l := litter(t, tabletest.OnS3(t, "s3://lake/wh", s3.Properties()), "t")
	for i := range files - 1 {
		data := bytes.Repeat([]byte{byte(i)}, 8000)
		_, err := s3.Backend.PutObject("lake", fmt.Sprintf("wh/db/t/data/%d.parquet", i), map[string]string{}, bytes.NewReader(data), int64(len(data)), nil)
		must(t, err)
	}
	s3.TakeCounts()
	result, err := l.clean(10*day, policy.Options{"max-delete-ratio": "1"})
	must(t, err)
	reads, writes, counts := 0, 0, s3.TakeCounts()
	for operation, n := range counts {
		if strings.HasPrefix(operation, "Get") || strings.HasPrefix(operation, "Head") || strings.HasPrefix(operation, "List") {
			reads += n
		} else {
			writes += n
		}
	}
	if t.Log(counts); result.Figures["filesDeleted"] != files || reads > files*11/10 || writes > 50 {
		t.Errorf("%s, with the requests %v", result.Summary, counts)
	}
	must(t, l.undo())
	if data, err := l.Files.Read(t.Context(), "s3://lake/wh/db/t/data/9998.parquet"); err != nil || !bytes.Equal(data, bytes.Repeat([]byte{9998 % 256}, 8000)) {
		t.Errorf("the last file came back wrong: %v", err)
	}
}

func TestTrashIsEmptiedAtItsTimeByTheTypeThatFilledIt(t *testing.T) {
	l := litter(t, tabletest.New(t), "t")
	must(t, l.both(10*day))
	filled := l.inTrash("")

	must(t, l.both(17*day-time.Minute))
	gctest.Same(t, "the trash, which orphan cleanup must pass over", l.inTrash(""), filled...)
	r, err := l.Plan(expiry.New(ownership.NewIndex(nil, nil)), nil, tabletest.After(11*day))
	if until := l.trash().Bins[0].Until; err != nil || r.Action != nil || !r.ValidUntil.Equal(until) || !r.Wake.Equal(until.Add(day)) {
		t.Errorf("an idle table's answer is valid until %s and wakes at %s, but its trash is due at %s: %v", r.ValidUntil, r.Wake, until, err)
	}

	result, err := l.expire(17*day+time.Minute, nil)
	if bins := l.trash().Bins; err != nil || result.Figures["trashFilesEmptied"] != 3 || len(bins) != 1 || bins[0].Type != orphans.Name {
		t.Errorf("%s, %v; the bins are %+v", result.Summary, err, bins)
	}
	_, err = l.clean(17*day+time.Minute, nil)
	must(t, err)
	gctest.Same(t, "the trash", l.inTrash(""))
	if err := l.undo(); err == nil || !strings.Contains(err.Error(), outcome.CodeNotUndoable) {
		t.Errorf("an undo from an empty trash gave %v", err)
	}
}

func TestWithTheTrashOffFilesGoForGoodAndSoDoesTheOldTrash(t *testing.T) {
	l, off := litter(t, tabletest.New(t), "t"), policy.Options{"trash": "0s"}
	_, err := l.clean(10*day, nil)
	must(t, err)
	l.plant("data/later", []byte("later"))
	result, err := l.clean(11*day, off)
	if must(t, err); result.Figures["filesDeleted"] != 1 || strings.Contains(result.Summary, "undo") {
		t.Error(result.Summary)
	}
	gctest.Same(t, "the trash", l.inTrash(""))

	// Another table in the same folder may have been promised longer.
	l.id = "r-other"
	l.plant("data/theirs", nil)
	_, err = l.clean(10*day, nil)
	must(t, err)
	if _, err = l.clean(11*day, off); err != nil || len(l.trash().Bins) != 1 {
		t.Errorf("%v, with the bins %+v", err, l.trash().Bins)
	}
}

func TestTrashStaysWhileTheTableLacksAFileThatMayBeInIt(t *testing.T) {
	l := litter(t, tabletest.New(t), "t")
	slow := l.Write(tabletest.Rows("x", 3)...)
	_, err := l.clean(10*day, nil)
	must(t, err)
	l.Commit(slow...)
	if _, err := l.clean(30*day, nil); outcome.CodeOf(err) != outcome.CodePathMismatch || !strings.Contains(err.Error(), "`icetender repair lake.db.t`") || len(l.trash().Bins) != 1 {
		t.Errorf("got %v, with the bins %+v", err, l.trash().Bins)
	}
}

func TestAnUndoStopsDeletingAndEmptyingUntilTheTableIsResumed(t *testing.T) {
	l := litter(t, tabletest.New(t), "t")
	before := l.Contents()
	must(t, l.both(10*day))
	must(t, l.undo())
	for _, step := range []func(time.Duration, policy.Options) (maintenance.Result, error){l.expire, l.clean} {
		if _, err := step(100*day, nil); outcome.CodeOf(err) != outcome.CodeUndone || !strings.Contains(err.Error(), "`icetender resume lake.db.t`") {
			t.Errorf("got %v", err)
		}
	}
	if l.has(before); len(l.trash().Bins) != 2 {
		t.Errorf("the bins are %+v", l.trash().Bins)
	}

	resumed := func(in *tabletest.Input) { in.Resumed = in.Now.Add(time.Second) }
	if _, err := l.RunAs(l.id, expiry.New(ownership.NewIndex(nil, nil)), nil, resumed); err != nil || len(l.trash().Holds) != 0 {
		t.Errorf("%v, with the holds %+v", err, l.trash().Holds)
	}
	must(t, l.both(10*day))
}

func TestAnAlteredCopyIsNotPutBackAndALaterFormatIsNotGuessedAt(t *testing.T) {
	l := litter(t, tabletest.InMemory(t), "t")
	_, err := l.clean(10*day, nil)
	must(t, err)
	after := l.Contents()
	l.Alter(l.inTrash("/files/")[0], func(data []byte) []byte { return bytes.Replace(data, []byte("someone's"), []byte("nobody's!"), 1) })
	if err := l.undo(); err == nil || !strings.Contains(err.Error(), "1 file is no longer in the trash") || len(l.Contents()) != len(after) {
		t.Errorf("got %v", err)
	}

	l.Alter(l.inTrash("1-1-")[0], func([]byte) []byte { return gzipped(t, `{"format": 2, "value": []}`) })
	if err := l.undo(); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}

func gzipped(t *testing.T, text string) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, err := w.Write([]byte(text))
	must(t, errors.Join(err, w.Close()))
	return data.Bytes()
}

// These names and contents are format 1, which every later release must read.
func TestFormatOneOpens(t *testing.T) {
	const bin = "r-1.orphan-cleanup.1700000000000.1700604800000.abcdef"
	l := litter(t, tabletest.InMemory(t), "t")
	l.id = "r-1"
	folder := l.Load().Metadata.Location()
	l.plant("_icetender_trash/v1/receipts/"+bin+".cover.json.gz", gzipped(t, `{"format":1,"value":{"table":"lake.db.t","uuid":"u","metadataLocation":"m"}}`))
	l.plant("_icetender_trash/v1/receipts/"+bin+".1-2-8.json.gz", gzipped(t, `{"format":1,"value":[
		{"path":"`+folder+`/whole","size":5,"kind":"orphan","number":1},
		{"path":"`+folder+`/packed","size":3,"kind":"orphan","number":2,"offset":2,"crc":891568578}]}`))
	l.plant("_icetender_trash/v1/files/"+bin+"/1", []byte("whole"))
	l.plant("_icetender_trash/v1/files/"+bin+"/2", []byte("..abc.."))
	if b := l.trash().Bins[0]; b.Run != "r-1" || b.Files != 2 || b.Bytes != 8 || b.Until.Sub(b.At) != 7*day {
		t.Errorf("the bin is %+v", b)
	}
	must(t, l.undo())
	l.has(map[string]string{folder + "/whole": "whole", folder + "/packed": "abc"})
}
