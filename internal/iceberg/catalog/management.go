package catalog

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"icetender/internal/model/name"
)

// Management is what else governs or maintains a table, as far as its catalog tells.
type Management struct {
	LakeFormation bool
	// Optimizers are Glue's enabled ones: compaction, retention or orphan_file_deletion.
	Optimizers []string
	// OptimizersUnknown is set if Glue refused to list them, or failed to.
	OptimizersUnknown bool
}

// Management asks Glue about a table. It is empty for other catalogs, and for a table that cannot be read.
func (c *Catalog) Management(ctx context.Context, t name.Table) (m Management) {
	side, _ := c.backend.(clientSide)
	g, isGlue := side.pointerStore.(*glueStore)
	if !isGlue {
		return m
	}
	current, err := g.get(ctx, t)
	if err != nil {
		return m
	}
	m.LakeFormation = current.IsRegisteredWithLakeFormation
	for _, kind := range types.TableOptimizerType("").Values() {
		out, err := g.api.GetTableOptimizer(ctx, &glue.GetTableOptimizerInput{
			CatalogId: current.CatalogId, DatabaseName: &t.Namespace[0], TableName: &t.Name, Type: kind,
		})
		if _, none := errors.AsType[*types.EntityNotFoundException](err); none {
			continue
		} else if err != nil {
			m.OptimizersUnknown = true
			return m
		}
		if o := out.TableOptimizer; o != nil && o.Configuration != nil && aws.ToBool(o.Configuration.Enabled) {
			m.Optimizers = append(m.Optimizers, string(kind))
		}
	}
	return m
}
