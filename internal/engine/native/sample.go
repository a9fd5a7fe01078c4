package native

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
)

// A curve is drawn over the row groups that hold samplePoints evenly spaced rows, with pointRows random rows for each.
// Only the first sampledBytes of a key count.
const (
	samplePoints = 512
	pointRows    = 128
	sampledBytes = 256
)

// SampledRow has a row's number, and its key in each of the fields that were sampled.
type SampledRow struct {
	Number int64
	Keys   [][]byte
}

// findCurve reads the curve that the group is to use, or draws it.
func (s *sorter) findCurve(ctx context.Context) (*curve, error) {
	if s.sorting.CurveIn != nil {
		return s.readCurve(ctx)
	}
	files := s.sorting.CurveOver
	if files == nil {
		files = s.group.Inputs
	}
	rows, err := s.sampleRows(ctx, files, s.fields, samplePoints)
	if err != nil {
		return nil, err
	}
	return s.drawCurve(rows), nil
}

func (s *sorter) readCurve(ctx context.Context) (*curve, error) {
	file, err := open(ctx, s.table.Files, s.sorting.CurveIn)
	if err != nil {
		return nil, err
	}
	defer file.release()
	c, err := parseCurve(file.Property(curveKey), len(s.fields))
	return c, reading(file.path(), err)
}

// drawCurve takes rows whose first keys are those of the order's fields.
func (s *sorter) drawCurve(rows []SampledRow) *curve {
	c, steps := &curve{Version: curveVersion}, 1<<rankBits
	// A step takes about 16 bytes in each file's footer, which must stay a small part of a small file.
	for s.sorting.Curve != "" && steps > 16 && int64(16*steps*len(s.fields)) > s.sizes.Target/32 {
		steps /= 2
	}
	keys := make([][]byte, len(rows))
	for field := range s.fields {
		for i, row := range rows {
			keys[i] = row.Keys[field]
		}
		c.Columns = append(c.Columns, stepsOf(keys, steps))
	}
	return c
}

// sampleRows samples some files at so many evenly spaced points.
func (s *sorter) sampleRows(ctx context.Context, files []*manifest.Entry, fields []keyField, count int64) (all []SampledRow, err error) {
	total, points := Group{Inputs: files}.Rows(), map[*manifest.Entry][]int64{}
	var hit []*manifest.Entry
	for i, first, point := 0, int64(0), int64(0); i < len(files); first, i = first+files[i].Records, i+1 {
		for ; point < count && total*(2*point+1)/(2*count) < first+files[i].Records; point++ {
			points[files[i]] = append(points[files[i]], total*(2*point+1)/(2*count)-first)
		}
		if points[files[i]] != nil {
			hit = append(hit, files[i])
		}
	}
	var mu sync.Mutex
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(1 + columnsAtOnce)
	tasks.Go(func() error {
		for file, err := range prefetch(ctx, s.table.Files, hit) {
			if err == nil {
				err = s.bindAll(file)
			}
			if err != nil {
				return err
			}
			tasks.Go(func() error {
				defer file.release()
				rows, err := s.sampleFile(ctx, file, fields, points[file.entry])
				mu.Lock()
				defer mu.Unlock()
				all = append(all, rows...)
				return err
			})
		}
		return nil
	})
	err = tasks.Wait()
	return all, err
}

func (s *sorter) sampleFile(ctx context.Context, file *source, fields []keyField, points []int64) (all []SampledRow, err error) {
	t := s.table.Resources.newTask(ctx)
	defer t.end()
	if err := t.occupy(); err != nil {
		return nil, err
	}
	// The same files always give the same curve.
	random := rand.New(rand.NewPCG(uint64(points[0]), uint64(file.entry.Size)))
	var scan scanner
	scan.reader.Grow = t.grow
	for _, segment := range file.segments() {
		var rows []int64
		for ; len(points) > 0 && points[0] < segment.first+segment.hi; points = points[1:] {
			for range pointRows {
				rows = append(rows, random.Int64N(segment.hi))
			}
		}
		slices.Sort(rows)
		for _, row := range rows {
			all = append(all, SampledRow{s.firstRows[file.entry] + segment.first + row, make([][]byte, len(fields))})
		}
		for i := range fields {
			if f, next := &fields[i], all[len(all)-len(rows):]; f.column >= 0 && len(rows) > 0 {
				scan.reset(segment, &file.columns[f.column])
				err := f.sample(&scan, rows, func(key []byte) {
					next[0].Keys[i], next = slices.Clone(key[:min(len(key), sampledBytes)]), next[1:]
				})
				if err != nil {
					return nil, err
				}
			}
		}
	}
	return all, nil
}

// sample yields the keys of some rows of a row group, which are in ascending order.
func (f *keyField) sample(scan *scanner, rows []int64, add func(key []byte)) error {
	var v parquet.Vector
	var key []byte
	for first := int64(0); len(rows) > 0; first += int64(v.Rows()) {
		page, err := scan.next()
		if page == nil {
			return err
		}
		v.Reset(f.leaf, len(page.Def), 0)
		for v.Append(page); len(rows) > 0 && rows[0] < first+int64(v.Rows()); rows = rows[1:] {
			if key, err = f.append(key[:0], &v, int(rows[0]-first), nil); err != nil {
				return err
			}
			add(key)
		}
	}
	return nil
}
