package native

import (
	"bytes"
	"context"

	"icetender/internal/engine/native/parquet"
)

// gatherer merges row groups a second time. The footers of a wide table's tiny files take far more memory than their
// rows, so one piece can hold too few of them for a row group of a useful size.
type gatherer struct {
	*job
	// limit is the size of a full row group.
	limit               int64
	held                []rowGroup
	rows, size, decoded int64
}

const (
	// enoughRows is about where a larger row group stops being quicker to read.
	enoughRows = 100_000
	// heldChunks bounds the memory that held row groups take apart from their data.
	heldChunks = 32 << 10
)

// pass takes the next piece, or nil after the last, and returns the row groups that are ready.
func (g *gatherer) pass(ctx context.Context, p *piece) ([]rowGroup, error) {
	switch {
	case p == nil:
	case p.live == 0:
		return nil, nil
	case p.alone || p.live >= enoughRows || !p.cramped && (len(g.held) == 0 || p.rowGroup.size() >= g.limit/2):
		if !g.keepsOrder() {
			return []rowGroup{p.rowGroup}, nil
		}
		held, err := g.pass(ctx, nil)
		return append(held, p.rowGroup), err
	default:
		g.held, g.rows, g.decoded = append(g.held, p.rowGroup), g.rows+p.live, g.decoded+p.decoded
		for _, chunk := range p.chunks {
			g.size += chunk.Meta.StoredSize
		}
	}
	full := p == nil || g.rows >= enoughRows || g.size >= g.limit*3/4 || g.decoded >= 4*decodedBytes
	if len(g.held) > 1 && (full || len(g.held)*len(g.layout.leaves) > heldChunks) {
		merged, err := g.merge(ctx)
		if err != nil {
			return nil, err
		}
		g.held, g.size = []rowGroup{merged}, merged.size()
	}
	if !full {
		return nil, nil
	}
	ready := g.held
	*g = gatherer{job: g.job, limit: g.limit}
	return ready, nil
}

func (g *gatherer) merge(ctx context.Context) (merged rowGroup, err error) {
	for _, part := range g.held {
		for _, o := range part.origins {
			o.at += merged.live
			merged.origins = append(merged.origins, o)
		}
		merged.live += part.live
	}
	merged.chunks = make([]*parquet.Encoded, len(g.layout.leaves))
	err = g.eachColumn(ctx, indexes(len(merged.chunks)), func(t *task, i int) (err error) {
		merged.chunks[i], err = g.withEncoder(t, i, func(e *encoder) (*parquet.Encoded, error) { return g.mergeColumn(e, i, merged.live) })
		return err
	})
	return merged, err
}

func (g *gatherer) mergeColumn(e *encoder, i int, rows int64) (*parquet.Encoded, error) {
	column := g.layout.leaves[i]
	var want parquet.Stats
	for _, part := range g.held {
		if err := part.chunks[i].Pages(&e.scanner.reader, column.leaf, e.writer.Write); err != nil {
			return nil, err
		}
		want.Merge(column.leaf, part.chunks[i].Stats)
	}
	chunk, written, err := e.writer.Finish()
	if err != nil {
		return nil, err
	}
	if got := chunk.Stats; written != rows || got.Entries != want.Entries || got.Nulls != want.Nulls || got.NaNs != want.NaNs || !bytes.Equal(got.Min, want.Min) || !bytes.Equal(got.Max, want.Max) {
		return nil, g.group.CheckFailed("the statistics of column %s changed when its row groups were merged", column.fullName)
	}
	return chunk, nil
}
