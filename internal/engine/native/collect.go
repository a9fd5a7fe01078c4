package native

import (
	"cmp"
	"context"
	"hash/crc32"
	"iter"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
)

// Collect sorts and writes the rows of one range's parcels. It reads no input: the group has a single one, whose size and
// rows are about those of a range. After an error it has removed what it wrote.
func (r *Rewriter) Collect(ctx context.Context, group Group, d Division, parcels iter.Seq2[[]byte, error]) (engine.Result, Account, error) {
	estimate := *group.Inputs[0]
	rowBytes := float64(estimate.Size) / float64(max(1, estimate.Records))
	group.Inputs = []*manifest.Entry{&estimate}
	s, err := r.sorterOf(Share{Group: group})
	if err != nil {
		return engine.Result{}, Account{}, err
	}
	defer s.scratch.Close()
	s.follow(d.Curve)
	if err = s.unpackAll(ctx, parcels); err == nil {
		estimate.Size, estimate.Records = int64(rowBytes*float64(s.result.RowsRead)), s.result.RowsRead
		err = s.write(ctx)
	}
	if err != nil {
		storage.Discard(ctx, r.table.Files, s.created)
		return engine.Result{}, Account{}, err
	}
	return engine.Result{Files: s.result.Files}, Account{s.result.Rows(), sums(s.written)}, nil
}

// unpackAll turns parcels into chains, a batch at a time.
func (s *sorter) unpackAll(ctx context.Context, parcels iter.Seq2[[]byte, error]) error {
	resources := s.table.Resources
	s.scratch.Compress = s.footprint > resources.scratch.Room()/int64(resources.taskCount)
	b := &batch{batchBuffers: new(batchBuffers)}
	for _, leaf := range s.leaves {
		v := new(parquet.Vector)
		v.Reset(leaf, 0, 0)
		b.columns = append(b.columns, v)
	}
	store := func() error {
		s.result.RowsRead += b.live
		// Blocks are sized by their batch's share of the rows, and a range may have more than was thought.
		s.group.Inputs[0].Records = max(s.group.Inputs[0].Records, s.result.RowsRead)
		err := s.store(ctx, b)
		for i, v := range b.columns {
			v.Reset(s.leaves[i], 0, 0)
		}
		b.number, b.live = b.number+1, 0
		return err
	}
	for parcel, err := range parcels {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		weight, err := s.unpackParcel(b, parcel)
		if err == nil && weight >= resources.usualBatch(s.footprint) {
			err = store()
		}
		if err != nil {
			return err
		}
	}
	return store()
}

// unpackParcel adds a parcel's rows to a batch, and returns the memory that the batch then takes.
func (s *sorter) unpackParcel(b *batch, parcel []byte) (weight int64, err error) {
	if len(parcel) < parcelHead || le.Uint32(parcel) != crc32.ChecksumIEEE(parcel[4:]) {
		return 0, s.group.CheckFailed("some rows were damaged on their way from one task of a sort to another")
	}
	b.live += int64(le.Uint32(parcel[4:]))
	for i, v := range b.columns {
		if err := v.Unpack(columnOf(parcel[parcelHead:], i, len(s.leaves))); err != nil {
			return 0, err
		}
		weight += int64(v.Size())
	}
	return weight + b.live*sortItemBytes, nil
}
