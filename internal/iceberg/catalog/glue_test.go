package catalog_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

func TestGlue(t *testing.T) {
	s, aws, api := glueSite(t)
	conform(t, s)
	c := s.open(t)

	t.Run("a commit keeps the description, the owner and all else", func(t *testing.T) {
		n := named("db", "described")
		s.create(t, n, map[string]string{"write.format.default": "parquet"})
		definition := func() *types.Table {
			out, err := api.GetTable(t.Context(), &glue.GetTableInput{DatabaseName: new("db"), Name: &n.Name})
			must(t, err)
			return out.Table
		}
		want, base := definition(), load(t, c, n)
		next, err := advance(t, c, base, 1)
		must(t, err)
		want.Parameters["metadata_location"], want.Parameters["previous_metadata_location"] = next.Location, base.Location
		diff := cmp.Diff(want, definition(), cmpopts.IgnoreFields(types.Table{}, "VersionId", "UpdateTime"),
			cmpopts.IgnoreUnexported(types.Table{}, types.StorageDescriptor{}, types.Column{}))
		if diff != "" || *want.Owner != "finance" || aws.Archived.Load() > 0 {
			t.Errorf("%d versions were archived\n%s", aws.Archived.Load(), diff)
		}
	})

	t.Run("VersionId stops a commit that is overtaken at the last moment", func(t *testing.T) {
		n := named("db", "overtaken")
		s.create(t, n, nil)
		base, refused := load(t, c, n), aws.Conflicts.Load()
		aws.BeforeUpdate.Store(new(func() { _, _ = advance(t, c, base, 2) }))
		_, err := advance(t, c, base, 1)
		if !errors.Is(err, catalog.ErrConflict) || aws.Conflicts.Load() != refused+1 || load(t, c, n).Metadata.CurrentSnapshot().SnapshotID != 2 {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a commit whose retry conflicts with itself has succeeded", func(t *testing.T) {
		n := named("db", "lost_reply")
		s.create(t, n, nil)
		refused := aws.Conflicts.Load()
		aws.LoseReply.Store(true)
		next, err := advance(t, c, load(t, c, n), 1)
		if err != nil || aws.Conflicts.Load() != refused+1 || load(t, c, n).Location != next.Location {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a Hive table is not listed and not loaded", func(t *testing.T) {
		_, err := api.CreateTable(t.Context(), &glue.CreateTableInput{DatabaseName: new("logs"), TableInput: &types.TableInput{Name: new("hive")}})
		must(t, err)
		_, err = c.Load(t.Context(), named("logs", "hive"))
		wantFailure(t, err, outcome.CodeNotIceberg, "lake.logs.hive is not an Iceberg table")
		if names, _ := tables(t, c, []string{"logs"}, ""); fmt.Sprint(names) != "[lake.logs.a]" {
			t.Errorf("listed %v", names)
		}
	})

	t.Run("listings cross pages", func(t *testing.T) {
		for i := range testbed.GluePage + 5 {
			s.put(t, named("big", fmt.Sprint("t", i)), "/metadata.json", nil)
		}
		names, all := tables(t, c, []string{"big"}, "")
		if len(names) != testbed.GluePage+5 {
			t.Fatalf("listed %d", len(names))
		}
		for _, i := range []int{testbed.GluePage - 1, testbed.GluePage + 1} {
			if rest, _ := tables(t, c, []string{"big"}, all[i].Cursor); !slices.Equal(rest, names[i+1:]) {
				t.Errorf("after %s came %v", names[i], rest)
			}
		}
		if again, _ := tables(t, c, []string{"big"}, `{"v":1,"ns":["big"],"t":"gone","p":"expired"}`); !slices.Equal(again, names) {
			t.Errorf("an expired token resumed with %d tables", len(again))
		}
	})
}
