package gc_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"icetender/internal/outcome"
)

// crowd adds tables whose names come first.
func (s *site) crowd(n int) {
	for i := range n {
		s.table(fmt.Sprintf("a%05d", i)).save()
	}
}

// importing is a table elsewhere that has added some files as they are.
func (s *site) importing(name string, files ...string) *tab {
	other := s.table(name)
	other.absent = true
	other.commit(commit{add: files})
	other.absent = false
	return other.save()
}

func (s *site) refuse(status int, path string) {
	s.rest.Intercept.Store(new(func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, path) && r.URL.RawQuery == "" {
			return status
		}
		return 0
	}))
}

func TestATwinIsFoundAmongAnyNumberOfTables(t *testing.T) {
	t.Parallel()
	for _, open := range []func(testing.TB) *site{onDisk, onREST} {
		b := open(t).table("t").replace(1).save()
		twin := b.copyAs("twin").register()
		b.crowd(1100)
		b.replace(2).save().expire(nil).says("lake.db.twin reaches")
		twin.whole()
		same(t, "deleted", b.deleted("data/"), "data/2")

		other := b.table("u").replace(1).save()
		other.plant("guest/theirs", "data/lost")
		guest := b.table("zz")
		guest.Properties["write.data.path"] = other.path("guest")
		guest.save()
		other.clean(nil)
		if !other.exists(other.path("guest/theirs")) || other.exists(other.path("data/lost")) {
			t.Errorf("cleanup deleted %v", other.deleted(""))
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
			b := onREST(t).table("t").replace(1).save()
			twin := b.copyAs("twin").register()
			private := b.table("private").save().stored()
			b.rest.Put([]string{"hr"}, "people", private.Location, private.Metadata)
			b.replace(2).save().refuse(c.status, c.path)
			b.access.Catalog.Unrelated = []string{"lake.db.other", "lake.hr.people", "lake.h"}
			b.planExpiry(nil).stops(outcome.Refused, "unplaced-table").says("under unrelated in catalog lake")
			b.plant("data/lost")
			b.planCleanup(nil).stops(outcome.Refused, "unplaced-table")

			b.access.Catalog.Unrelated = []string{c.unrelated}
			b.expire(nil).says("lake.db.twin reaches")
			twin.whole()
			same(t, "deleted", b.deleted("data/"), "data/2")
		})
	}
}

func TestACatalogThatIsDownStopsDeletingInTheOthers(t *testing.T) {
	b := onDisk(t).table("t").replace(2).save()
	b.beside("edge", onREST(t)).refuse(http.StatusUnauthorized, "/config")
	b.planExpiry(nil).stops(outcome.Refused, "unplaced-table").says("the tables of edge")
	b.others[0].Catalog.Unrelated = []string{"edge"}
	b.expire(nil)
	same(t, "deleted", b.deleted("data/"), "data/1")
}

func TestFilesThatAnotherTableImportedStay(t *testing.T) {
	for what, file := range map[string]string{
		"plain": "data/f", "partitioned": "data/day=1/hour=2/f", "hashed": "data/0101/1010/0011/10101010/day=1/f", "at the root": "f",
	} {
		for _, where := range []string{"lake", "edge"} {
			t.Run(what+" in "+where, func(t *testing.T) {
				b := onDisk(t).table("t")
				b.commit(commit{add: []string{file, file + "2"}})
				b.commit(commit{add: []string{"data/new"}, remove: []string{file, file + "2"}})
				theirs := b.site
				if where == "edge" {
					theirs = b.beside("edge", onREST(t))
				}
				// Only an old snapshot has the file, and under another spelling.
				importer := theirs.importing("importer", strings.TrimPrefix(b.path(file), "file://"))
				importer.commit(commit{add: []string{"data/own"}, remove: []string{strings.TrimPrefix(b.path(file), "file://")}})
				importer.save()
				b.save().expire(nil).says("1 file that " + where + ".db.importer reaches will stay")
				b.clean(nil).says("1 file that " + where + ".db.importer reaches will stay")
				importer.whole()
				if b.exists(b.path(file + "2")) {
					t.Error("the file that was not imported has stayed")
				}
			})
		}
	}
}

func TestAnImporterOfFilesFromAnyNumberOfFoldersIsFound(t *testing.T) {
	b := onDisk(t).table("t")
	b.commit(commit{add: []string{"data/x/y/999/f"}})
	b.commit(commit{add: []string{"data/new"}, remove: []string{"data/x/y/999/f"}})
	b.importing("importer", numbered(b.path("data/x/y/%d/f"), 1000)...)
	b.save().expire(nil).says("1 file that lake.db.importer reaches")
}

func TestTablesThatShareADataPathReadNothingOfEachOther(t *testing.T) {
	s := onDisk(t)
	var b *tab
	for _, name := range []string{"a", "b", "c"} {
		b = s.table(name)
		b.Properties["write.data.path"] = s.warehouse + "/shared"
		old := s.warehouse + "/shared/0101/1010/0011/10101010/db/" + name + "/day=1/f"
		b.commit(commit{add: []string{old}})
		b.commit(commit{add: []string{s.warehouse + "/shared/1111/0000/0011/00001010/db/" + name + "/day=1/g"}, remove: []string{old}})
		b.save()
	}
	b.expire(nil).says("deleted 3 files")
	if reads := b.watch.reads[s.warehouse+"/a/metadata/a-m1.avro"]; reads != 1 {
		t.Errorf("another table's manifest was read %d times, where the index needs one", reads)
	}
}

func TestATableThatMayShareFilesAndCannotBeReadIsARefusal(t *testing.T) {
	b := onDisk(t).table("t").replace(2).save()
	broken := b.table("elsewhere").replace(1).save()
	must(t, b.files.Delete(t.Context(), []string{broken.at}))
	importer := b.importing("importer", b.path("data/1")).replace(1).save()
	must(t, b.files.Delete(t.Context(), []string{importer.Snapshots[0].ManifestList}))
	b.planExpiry(nil).stops(outcome.Refused, "shared-location").says("lake.db.importer", "importer-snap1.avro")

	b.point("importer", "", nil)
	b.expire(nil).says("the files of 1 table elsewhere could not all be read, such as lake.db.elsewhere")
	same(t, "deleted", b.deleted("data/"), "data/1")
}

func TestACopyInAnotherCatalogKeepsItsFilesAndASecondViewOfTheSameOneDoesNot(t *testing.T) {
	for what, c := range map[string]struct {
		copy func(b *tab) *tab
		gone []string
		says string
	}{
		"a copy that was never written": {func(b *tab) *tab { return b.in(b.beside("new", onDisk(b.TB))).register() }, nil, "that new.db.t still reaches"},
		"one that was":                  {func(b *tab) *tab { return b.in(b.beside("new", onREST(b.TB))).replace(1).save().replace(1).save() }, nil, "that new.db.t reaches"},
		"the same catalog twice":        {func(b *tab) *tab { b.beside("again", b.site); return b }, []string{"data/1"}, "again.db.t has the same metadata file"},
	} {
		t.Run(what, func(t *testing.T) {
			b := onDisk(t).table("t").replace(2).save()
			other := c.copy(b)
			b.expire(nil).says(c.says)
			other.whole()
			same(t, "deleted", b.deleted("data/"), c.gone...)
		})
	}
}
