package native

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sort"
	"sync"
)

// A parcel is rows of one range. It has a checksum of what follows, the number of rows, and then what a block's data has.
// It holds about parcelBytes of rows at most, by the measure of batch.sizes.
const (
	parcelHead  = 8
	parcelBytes = 1 << 20
)

// scatterer is what keeps a sorter's batches when the sort is divided.
type scatterer struct {
	*sorter
	bounds [][]byte

	sending sync.Mutex
	send    func(keyRange int, parcel []byte) error
	sent    int64
}

// Scatter reads a share's live rows, and sends each in a parcel to its range. A parcel is valid until send returns. The
// same rows always go to the same range, so one call's parcels can take the place of another's. It returns how many rows
// were deleted too.
func (r *Rewriter) Scatter(ctx context.Context, share Share, d Division, send func(keyRange int, parcel []byte) error) (read Account, deleted int64, err error) {
	s, err := r.sorterOf(share)
	if err != nil {
		return read, 0, err
	}
	if err := s.loadDeletes(ctx); err != nil {
		return read, 0, err
	}
	s.follow(d.Curve)
	c := &scatterer{sorter: s, bounds: d.Bounds, send: send}
	if err := s.load(ctx, c.scatter); err != nil {
		return read, 0, err
	}
	return Account{c.sent, sums(s.loaded)}, s.result.RowsDeleted, s.check(c.sent)
}

func (c *scatterer) scatter(ctx context.Context, b *batch) error {
	ranges, err := c.rangesOf(b)
	if err != nil {
		return err
	}
	b.measure()
	for keyRange, rows := range ranges {
		for len(rows) > 0 && ctx.Err() == nil {
			n, size := 1, b.sizes[rows[0]]
			for n < len(rows) && size+b.sizes[rows[n]] <= parcelBytes {
				n, size = n+1, size+b.sizes[rows[n]]
			}
			if err := c.dispatch(keyRange, b.pack(rows[:n]), n); err != nil {
				return err
			}
			rows = rows[n:]
		}
	}
	return ctx.Err()
}

// rangesOf lists the batch's rows in each range.
func (c *scatterer) rangesOf(b *batch) (ranges [][]int32, err error) {
	ranges = make([][]int32, len(c.bounds)+1)
	maker := c.newKeyMaker(b.columns)
	var place []byte
	for row := range int(b.live) {
		place = place[:0]
		for i := range c.parts.fields {
			f := &c.parts.fields[i]
			if place, err = f.append(place, f.of(b.columns), row, nil); err != nil {
				return nil, err
			}
		}
		key := len(place)
		if place, err = maker.append(place, row); err != nil {
			return nil, err
		}
		if c.parts.several {
			// Each process numbers the parts in its own way.
			place = slices.Delete(place, key, key+partNumberBytes)
		}
		place = binary.BigEndian.AppendUint64(place, le.Uint64(b.numbers.Data[8*row:]))
		in := sort.Search(len(c.bounds), func(i int) bool { return bytes.Compare(c.bounds[i], place) > 0 })
		ranges[in] = append(ranges[in], int32(row))
	}
	return ranges, nil
}

// pack makes a parcel, which is valid until the next call.
func (b *batch) pack(rows []int32) []byte {
	start := parcelHead + 4*len(b.columns)
	parcel := slices.Grow(b.block[:0], start)[:start]
	for i, v := range b.columns {
		parcel = v.Pack(parcel, rows)
		le.PutUint32(parcel[parcelHead+4*i:], uint32(len(parcel)-start))
	}
	le.PutUint32(parcel[4:], uint32(len(rows)))
	le.PutUint32(parcel, crc32.ChecksumIEEE(parcel[4:]))
	b.block = parcel
	return parcel
}

func (c *scatterer) dispatch(keyRange int, parcel []byte, rows int) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.sent += int64(rows)
	return c.send(keyRange, parcel)
}
