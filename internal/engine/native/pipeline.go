package native

import (
	"context"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// pipeline cuts a group's inputs into pieces, starts them, and hands them to the writer in order.
type pipeline struct {
	job    *job
	tasks  *errgroup.Group
	pieces chan *piece
	// room bounds the memory of the pieces that are being filled, encoded or written.
	room *semaphore.Weighted
	// filling is the piece into which small row groups are being merged.
	filling *piece
	rowGroupSizes
	// inputBytes is the size of the group's files.
	inputBytes int64
}

type rowGroupSizes struct {
	// A row group over cutSize is cut into parts of partSize, each of which reads past the pages before it.
	// Small ones are merged up to mergeSize.
	cutSize, partSize, mergeSize int64
	// mergeRoom is the most memory that a piece of small row groups takes.
	mergeRoom int64
}

// leastPiece keeps a tiny target size from making row groups that are all metadata.
const leastPiece = 8 << 10

func (j *job) rowGroupSizes() rowGroupSizes {
	cut := max(leastPiece, min(j.writing.rowGroupBytes, rowGroupBytes, j.sizes.Target))
	// If no row group is larger than the gap between the least and the greatest file size, a file can always end
	// between the two.
	band := j.sizes.Max - j.sizes.Min
	part := max(leastPiece, min(cut, j.sizes.Target/4, band/2))
	merged := mergeSizeFor(len(j.layout.leaves))
	return rowGroupSizes{cutSize: max(leastPiece, min(cut*5/4, band)), partSize: part, mergeSize: min(part, merged), mergeRoom: merged}
}

func newPipeline(j *job, tasks *errgroup.Group) *pipeline {
	sizes := j.rowGroupSizes()
	return &pipeline{
		job: j, tasks: tasks, pieces: make(chan *piece, maxRequests), room: semaphore.NewWeighted(piecesAtOnce * sizes.mergeRoom),
		rowGroupSizes: sizes, inputBytes: j.group.bytes(),
	}
}

// feed starts every piece of the group. After an error it leaves the channel open, so that the writer does not
// take the group to be complete.
func (l *pipeline) feed(ctx context.Context) error {
	for file, err := range prefetch(ctx, l.job.table.Files, l.job.group.Inputs) {
		if err == nil {
			err = l.addFile(ctx, file)
		}
		if err != nil {
			return err
		}
	}
	if err := l.flush(ctx); err != nil {
		return err
	}
	close(l.pieces)
	return nil
}

// admit binds a data file, and notes the null counts that its manifest entry lists.
func (j *job) admit(file *source) error {
	if err := j.bindAll(file); err != nil {
		return err
	}
	file.listed = make([]bool, len(j.layout.leaves))
	stats := file.entry.Metrics.Decode()
	nulls := stats.NullCounts
	file.nans = stats.NaNCounts
	for i, leaf := range j.layout.leaves {
		// Writers count the nulls of nested columns in different ways. Where the footer has another count than the
		// manifest, it is the manifest that is wrong, provided that the decoded values agree with the footer.
		if n, ok := nulls[leaf.ID]; ok && n >= 0 && len(leaf.path) == 1 && file.columns[i].fill == nil && !file.countsOtherNulls(&file.columns[i], n) {
			file.listed[i] = true
			j.nullsListed[i] += n
		}
	}
	return nil
}

func (l *pipeline) addFile(ctx context.Context, file *source) error {
	defer file.release()
	if err := l.job.admit(file); err != nil {
		return err
	}
	for _, s := range file.segments() {
		if err := l.addRowGroup(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (l *pipeline) addRowGroup(ctx context.Context, s segment) error {
	size, rows := l.sizeOf(s), s.rows()
	deleted, decoded := l.job.deleted[s.entry], decodedSize(s)
	deletes := deleted != nil && deleted.IntersectsWithInterval(uint64(s.first), uint64(s.first+rows))
	parts := int64(1)
	if size > l.cutSize {
		parts = size/l.partSize + 1
	}
	if deletes {
		parts = max(parts, rows/maskRows+1)
	}
	parts = min(parts, rows)
	for part := range parts {
		s.lo, s.hi = rows*part/parts, rows*(part+1)/parts
		// In memory there is the stored data or the encoded, the footer, and a byte for each row that may be deleted.
		weight := size/parts + chunkBytes*int64(len(s.group.Chunks))
		if deletes {
			weight += s.rows()
		}
		var err error
		if l.job.apart || size/parts >= l.mergeSize/2 || decoded/parts >= decodedBytes/2 || size >= l.mergeRoom/(mergeBytes/copyBytes) && !l.job.reencode && !deletes {
			err = l.addAlone(ctx, s, weight)
		} else {
			err = l.addSmall(ctx, s, size/parts, decoded/parts, weight)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sizeOf estimates what a row group takes once it is written in the table's codec.
func (l *pipeline) sizeOf(s segment) (size int64) {
	codec := l.job.writing.codec.ID
	for i := range s.group.Chunks {
		meta := &s.group.Chunks[i].Meta
		switch {
		case meta.Codec == codec:
			size += meta.StoredSize
		case codec == format.Uncompressed:
			size += meta.RawSize
		default:
			size += max(meta.StoredSize, meta.RawSize/4)
		}
	}
	return max(size, 1)
}

// decodedSize is what a row group takes before compression.
func decodedSize(s segment) (size int64) {
	for i := range s.group.Chunks {
		size += s.group.Chunks[i].Meta.RawSize
	}
	return size
}

func (l *pipeline) addAlone(ctx context.Context, s segment, weight int64) error {
	if l.job.keepsOrder() {
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	// However large this piece is, it must leave room for the one that is being filled, or neither could go on.
	p := &piece{room: min(weight, (piecesAtOnce-1)*l.mergeRoom), alone: true}
	if err := l.room.Acquire(ctx, p.room); err != nil {
		return err
	}
	p.add(s)
	return l.start(ctx, p)
}

// keepsOrder reports whether rows must stay in the order of the inputs. Otherwise a large row group overtakes small ones.
func (j *job) keepsOrder() bool { return len(j.order.Fields) > 0 }

// isShare ends a row group early in a small file, so that a reader's threads can share that file evenly. It has a sixth of the
// input if that is enough rows, or else a quarter if it takes long to decode.
// A file that will be merged again keeps whole row groups, which that merge can copy.
func (l *pipeline) isShare(p *piece) bool {
	if l.job.interim && l.inputBytes < l.job.sizes.Min {
		return false
	}
	return p.rows >= enoughRows && p.size >= l.inputBytes/6 || p.decoded > l.mergeRoom && p.size >= l.inputBytes/4
}

func (l *pipeline) addSmall(ctx context.Context, s segment, size, decoded, weight int64) error {
	if p := l.filling; p != nil && (p.size+size > l.mergeSize || p.decoded+decoded > decodedBytes || p.weight+weight > l.mergeRoom || l.isShare(p)) {
		p.cramped = p.weight+weight > l.mergeRoom && p.size < l.mergeSize/2
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	if l.filling == nil {
		if err := l.room.Acquire(ctx, l.mergeRoom); err != nil {
			return err
		}
		l.filling = &piece{room: l.mergeRoom}
	}
	l.filling.add(s)
	l.filling.rows += s.rows()
	l.filling.size += size
	l.filling.decoded += decoded
	l.filling.weight += weight
	return nil
}

func (l *pipeline) flush(ctx context.Context) error {
	p := l.filling
	if p == nil {
		return nil
	}
	l.filling = nil
	if p.weight < p.room {
		l.room.Release(p.room - p.weight)
		p.room = p.weight
	}
	return l.start(ctx, p)
}

func (l *pipeline) start(ctx context.Context, p *piece) error {
	p.done = make(chan struct{})
	select {
	case l.pieces <- p:
	case <-ctx.Done():
		return ctx.Err()
	}
	l.tasks.Go(func() error {
		err := l.job.encode(ctx, p)
		if err == nil {
			close(p.done)
		}
		return err
	})
	return nil
}
