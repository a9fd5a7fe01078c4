package ownership_test

import (
	"net/http"
	"strings"
	"testing"

	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

func TestATwinIsFoundAmongAnyNumberOfTables(t *testing.T) {
	t.Parallel()
	for _, open := range []func(testing.TB) *gctest.Site{gctest.OnDisk, gctest.OnREST} {
		b := open(t).Table("t").Replace(1).Save()
		twin := b.CopyAs("twin").Register()
		b.Crowd(1100)
		b.Replace(2).Save().Expire(nil).Says("lake.db.twin reaches")
		twin.Whole()
		gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")

		other := b.Table("u").Replace(1).Save()
		other.Plant("guest/theirs", "data/lost")
		guest := b.Table("zz")
		guest.Properties["write.data.path"] = other.Path("guest")
		guest.Save()
		other.Clean(nil)
		if !other.Exists(other.Path("guest/theirs")) || other.Exists(other.Path("data/lost")) {
			t.Errorf("cleanup deleted %v", other.Deleted(""))
		}
	}
}

func TestATableThatCannotBeExaminedStopsDeletingUntilItIsUnrelated(t *testing.T) {
	for what, c := range map[string]struct {
		status          int
		path, unrelated string
	}{
		"a table that is forbidden":       {http.StatusForbidden, "/tables/private", "lake.db.private"},
		"one that is listed and missing":  {http.StatusNotFound, "/tables/private", "lake.db.priv*"},
		"one that the server cannot read": {http.StatusBadRequest, "/tables/private", "lake.db"},
		"a namespace":                     {http.StatusForbidden, "/hr/tables", "lake.hr.*"},
		"the list of namespaces":          {http.StatusForbidden, "/namespaces", "lake"},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnREST(t).Table("t").Replace(1).Save()
			twin := b.CopyAs("twin").Register()
			private := b.Table("private").Save().Stored()
			b.Rest.Put([]string{"hr"}, "people", private.Location, private.Metadata)
			b.Replace(2).Save().Refuse(c.status, c.path)
			b.Access.Catalog.Unrelated = []string{"lake.db.other", "lake.hr.people", "lake.h"}
			b.PlanExpiry(nil).Stops(outcome.Refused, "unplaced-table").Says("under unrelated in catalog lake")
			b.Plant("data/lost")
			b.PlanCleanup(nil).Stops(outcome.Refused, "unplaced-table")

			b.Access.Catalog.Unrelated = []string{c.unrelated}
			b.Expire(nil).Says("lake.db.twin reaches")
			twin.Whole()
			gctest.Same(t, "deleted", b.Deleted("data/"), "data/2")
		})
	}
}

func TestACatalogThatIsDownStopsDeletingInTheOthers(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Save()
	b.Beside("edge", gctest.OnREST(t)).Refuse(http.StatusUnauthorized, "/config")
	b.PlanExpiry(nil).Stops(outcome.Refused, "unplaced-table").Says("the tables of edge")
	b.Others[0].Catalog.Unrelated = []string{"edge"}
	b.Expire(nil)
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/1")
}

func TestFilesThatAnotherTableImportedStay(t *testing.T) {
	for what, file := range map[string]string{
		"plain": "data/f", "partitioned": "data/day=1/hour=2/f", "hashed": "data/0101/1010/0011/10101010/day=1/f", "at the root": "f",
	} {
		for _, where := range []string{"lake", "edge"} {
			t.Run(what+" in "+where, func(t *testing.T) {
				b := gctest.OnDisk(t).Table("t")
				b.Commit(gctest.Commit{Add: []string{file, file + "2"}})
				b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{file, file + "2"}})
				theirs := b.Site
				if where == "edge" {
					theirs = b.Beside("edge", gctest.OnREST(t))
				}
				// Only an old snapshot has the file, and under another spelling.
				importer := theirs.Importing("importer", strings.TrimPrefix(b.Path(file), "file://"))
				importer.Commit(gctest.Commit{Add: []string{"data/own"}, Remove: []string{strings.TrimPrefix(b.Path(file), "file://")}})
				importer.Save()
				b.Save().Expire(nil).Says("1 file that " + where + ".db.importer reaches will stay")
				b.Clean(nil).Says("1 file that " + where + ".db.importer reaches will stay")
				importer.Whole()
				if b.Exists(b.Path(file + "2")) {
					t.Error("the file that was not imported has stayed")
				}
			})
		}
	}
}

func TestAnImporterOfFilesFromAnyNumberOfFoldersIsFound(t *testing.T) {
	b := gctest.OnDisk(t).Table("t")
	b.Commit(gctest.Commit{Add: []string{"data/x/y/999/f"}})
	b.Commit(gctest.Commit{Add: []string{"data/new"}, Remove: []string{"data/x/y/999/f"}})
	b.Importing("importer", gctest.Numbered(b.Path("data/x/y/%d/f"), 1000)...)
	b.Save().Expire(nil).Says("1 file that lake.db.importer reaches")
}

func TestTablesThatShareADataPathReadNothingOfEachOther(t *testing.T) {
	s := gctest.OnDisk(t)
	var b *gctest.Table
	for _, name := range []string{"a", "b", "c"} {
		b = s.Table(name)
		b.Properties["write.data.path"] = s.Warehouse + "/shared"
		old := s.Warehouse + "/shared/0101/1010/0011/10101010/db/" + name + "/day=1/f"
		b.Commit(gctest.Commit{Add: []string{old}})
		b.Commit(gctest.Commit{Add: []string{s.Warehouse + "/shared/1111/0000/0011/00001010/db/" + name + "/day=1/g"}, Remove: []string{old}})
		b.Save()
	}
	b.Expire(nil).Says("deleted 3 files")
	if reads := b.Watch.Reads[s.Warehouse+"/a/metadata/a-m1.avro"]; reads != 1 {
		t.Errorf("another table's manifest was read %d times, where the index needs one", reads)
	}
}

func TestATableThatMayShareFilesAndCannotBeReadIsARefusal(t *testing.T) {
	b := gctest.OnDisk(t).Table("t").Replace(2).Save()
	broken := b.Table("elsewhere").Replace(1).Save()
	gctest.Must(t, b.Files.Delete(t.Context(), []string{broken.At}))
	importer := b.Importing("importer", b.Path("data/1")).Replace(1).Save()
	gctest.Must(t, b.Files.Delete(t.Context(), []string{importer.Snapshots[0].ManifestList}))
	b.PlanExpiry(nil).Stops(outcome.Refused, "shared-location").Says("lake.db.importer", "importer-snap1.avro")

	b.Point("importer", "", nil)
	b.Expire(nil).Says("the files of 1 table elsewhere could not all be read, such as lake.db.elsewhere")
	gctest.Same(t, "deleted", b.Deleted("data/"), "data/1")
}

func TestACopyInAnotherCatalogKeepsItsFilesAndASecondViewOfTheSameOneDoesNot(t *testing.T) {
	for what, c := range map[string]struct {
		copy func(b *gctest.Table) *gctest.Table
		gone []string
		says string
	}{
		"a copy that was never written": {func(b *gctest.Table) *gctest.Table { return b.In(b.Beside("new", gctest.OnDisk(b.TB))).Register() }, nil, "that new.db.t still reaches"},
		"one that was": {func(b *gctest.Table) *gctest.Table {
			return b.In(b.Beside("new", gctest.OnREST(b.TB))).Replace(1).Save().Replace(1).Save()
		}, nil, "that new.db.t reaches"},
		"the same catalog twice": {func(b *gctest.Table) *gctest.Table { b.Beside("again", b.Site); return b }, []string{"data/1"}, "again.db.t has the same metadata file"},
	} {
		t.Run(what, func(t *testing.T) {
			b := gctest.OnDisk(t).Table("t").Replace(2).Save()
			other := c.copy(b)
			b.Expire(nil).Says(c.says)
			other.Whole()
			gctest.Same(t, "deleted", b.Deleted("data/"), c.gone...)
		})
	}
}
