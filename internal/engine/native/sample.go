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

// findCurve reads the curve that the group is to use, or draws it.
func (s *sorter) findCurve(ctx context.Context) (*curve, error) {
	in := s.sorting.CurveIn
	if in == nil {
		if s.sorting.CurveOver != nil {
			return s.drawCurve(ctx, s.sorting.CurveOver)
		}
		return s.drawCurve(ctx, s.group.Inputs)
	}
	file, err := open(ctx, s.table.Files, in)
	if err != nil {
		return nil, err
	}
	defer file.release()
	c, err := parseCurve(file.Property(curveKey), len(s.fields))
	return c, reading(in.Path, err)
}

func (s *sorter) drawCurve(ctx context.Context, files []*manifest.Entry) (*curve, error) {
	total, points := Group{Inputs: files}.Rows(), map[*manifest.Entry][]int64{}
	var hit []*manifest.Entry
	for i, first, point := 0, int64(0), int64(0); i < len(files); first, i = first+files[i].Records, i+1 {
		for ; point < samplePoints && total*(2*point+1)/(2*samplePoints) < first+files[i].Records; point++ {
			points[files[i]] = append(points[files[i]], total*(2*point+1)/(2*samplePoints)-first)
		}
		if points[files[i]] != nil {
			hit = append(hit, files[i])
		}
	}
	var mu sync.Mutex
	samples := make([][][]byte, len(s.fields))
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
				return s.sampleFile(ctx, file, points[file.entry], func(field int, key []byte) {
					mu.Lock()
					defer mu.Unlock()
					samples[field] = append(samples[field], slices.Clone(key[:min(len(key), sampledBytes)]))
				})
			})
		}
		return nil
	})
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	c, steps := &curve{Version: curveVersion}, 1<<rankBits
	// A step takes about 16 bytes in each file's footer, which must stay a small part of a small file.
	for s.sorting.Curve != "" && steps > 16 && int64(16*steps*len(samples)) > s.sizes.Target/32 {
		steps /= 2
	}
	for _, sample := range samples {
		c.Columns = append(c.Columns, stepsOf(sample, steps))
	}
	return c, nil
}

func (s *sorter) sampleFile(ctx context.Context, file *source, points []int64, add func(field int, key []byte)) error {
	t := s.table.Resources.newTask(ctx)
	defer t.end()
	if err := t.occupy(); err != nil {
		return err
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
		for i := range s.fields {
			if f := &s.fields[i]; f.column >= 0 && len(rows) > 0 {
				scan.reset(segment, &file.columns[f.column])
				if err := f.sample(&scan, rows, func(key []byte) { add(i, key) }); err != nil {
					return err
				}
			}
		}
	}
	return nil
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
