package catalog

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

// A resource link is a second name for a table or a database, which may be in another account. Glue follows it on every
// call. A table that was maintained under both names would race with itself, and would look like two tables that share
// their files.

// linkMemory is how long it is remembered whether a database is a link.
const linkMemory = 15 * time.Minute

type databaseNote struct {
	target string
	at     time.Time
}

// noteDatabase remembers and returns the database that d links to, or "".
func (g *glueStore) noteDatabase(d *types.Database) (target string) {
	if link := d.TargetDatabase; link != nil {
		target = aws.ToString(link.DatabaseName) + inCatalog(link.CatalogId)
	}
	g.links.Store(aws.ToString(d.Name), databaseNote{target, time.Now()})
	return target
}

func inCatalog(id *string) string {
	if id == nil {
		return ""
	}
	return " in Glue catalog " + *id
}

// linkTarget returns the database that the named one links to, or "". It ignores a refusal to answer, because
// checkNotLink also notices a table that comes from another database.
func (g *glueStore) linkTarget(ctx context.Context, database string) string {
	if note, known := g.links.Load(database); known && time.Since(note.(databaseNote).at) < linkMemory {
		return note.(databaseNote).target
	}
	found := &types.Database{}
	if out, err := g.api.GetDatabase(ctx, &glue.GetDatabaseInput{CatalogId: g.id, Name: &database}); err == nil && out.Database != nil {
		found = out.Database
	} else if ctx.Err() != nil {
		return ""
	}
	found.Name = &database
	return g.noteDatabase(found)
}

// checkNotLink refuses a name that led to the table through a link.
func (g *glueStore) checkNotLink(ctx context.Context, asked name.Table, got *types.Table) error {
	if link := got.TargetTable; link != nil {
		return failf(outcome.CodeResourceLink, "%s.%s%s", aws.ToString(link.DatabaseName), aws.ToString(link.Name), inCatalog(link.CatalogId))
	}
	if target := g.linkTarget(ctx, asked.Namespace[0]); target != "" {
		return failf(outcome.CodeResourceLink, "table %s of database %s", asked.Name, target)
	}
	if database := aws.ToString(got.DatabaseName); database != "" && !strings.EqualFold(database+"."+aws.ToString(got.Name), asked.Namespace[0]+"."+asked.Name) {
		return failf(outcome.CodeResourceLink, "%s.%s%s", database, aws.ToString(got.Name), inCatalog(got.CatalogId))
	}
	return nil
}
