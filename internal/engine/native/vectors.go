package native

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"icetender/internal/engine"
	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// DeleteWriter writes deletion vectors in format 3, and position delete files in format 2. It is safe for concurrent use.
type DeleteWriter struct{ r *Rewriter }

// Deletion is all the deleted rows of a data file.
type Deletion struct {
	Data manifest.File
	Rows *roaring.Bitmap
}

// NewDeleteWriter returns outcome.Unsupported for a table to which only Spark can write.
func NewDeleteWriter(table Table) (*DeleteWriter, error) {
	r, err := newReader(table, positionFields)
	if err != nil {
		return nil, err
	}
	table.Properties = maps.Clone(table.Properties)
	for _, setting := range []string{"compression-codec", "compression-level"} {
		if value := table.Properties["write.delete.parquet."+setting]; value != "" {
			table.Properties["write.parquet."+setting] = value
		}
	}
	r.writing, err = newWriting(table, r.layout)
	return &DeleteWriter{r}, err
}

// Write stores deletions of one partition, and reads them back. It returns a file, or a vector, for each. After an error
// it has removed what it wrote.
func (w *DeleteWriter) Write(ctx context.Context, spec *manifest.Spec, deletions []Deletion) (files []manifest.File, err error) {
	if len(deletions) == 0 {
		return nil, nil
	}
	newPath := func(extension string) string {
		return w.r.writing.place.path(spec.Path(deletions[0].Data.Partition), "icetender-"+uuid.NewString()+"-deletes."+extension)
	}
	for _, d := range deletions {
		f := manifest.File{
			Content: manifest.PositionDeletes, Path: newPath("parquet"), Format: parquetFormat, SpecID: d.Data.SpecID, Partition: d.Data.Partition,
			Records: int64(d.Rows.GetCardinality()), ReferencedDataFile: d.Data.Path,
		}
		files = append(files, f)
	}
	if w.r.table.Lineage {
		err = w.writeVectors(ctx, newPath("puffin"), deletions, files)
	} else {
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.SetLimit(maxRequests / 4)
		for i, d := range deletions {
			tasks.Go(func() error { return w.writePositions(ctx, d, &files[i]) })
		}
		err = tasks.Wait()
	}
	if err == nil {
		err = w.readBack(ctx, deletions, files)
	}
	if err != nil {
		storage.Discard(ctx, w.r.table.Files, engine.Result{Files: files}.Paths())
		return nil, err
	}
	return files, nil
}

func (w *DeleteWriter) store(ctx context.Context, path string, data []byte) error {
	if err := w.r.table.Files.Write(ctx, path, data); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// writeVectors puts all the vectors in one Puffin file.
func (w *DeleteWriter) writeVectors(ctx context.Context, path string, deletions []Deletion, files []manifest.File) error {
	var out bytes.Buffer
	container, err := puffin.NewWriter(&out)
	if err == nil {
		err = container.SetCreatedBy(createdBy())
	}
	for i := 0; i < len(deletions) && err == nil; i++ {
		files[i].Path, files[i].Format = path, "PUFFIN"
		err = addVector(container, deletions[i].Rows, &files[i])
	}
	if err == nil {
		err = container.Finish()
	}
	if err != nil {
		return err
	}
	for i := range files {
		files[i].Size = int64(out.Len())
	}
	return w.store(ctx, path, out.Bytes())
}

// rowPositionID is the id of the metadata column _pos, of which a vector is said to be.
const rowPositionID = 2147483645

func addVector(container *puffin.Writer, rows *roaring.Bitmap, f *manifest.File) error {
	vector := dv.NewRoaringPositionBitmap()
	for position := range roaring.Values(rows) {
		vector.Set(uint64(position))
	}
	data, err := dv.SerializeDV(vector)
	if err != nil {
		return err
	}
	blob, err := container.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{rowPositionID},
		Properties: map[string]string{"referenced-data-file": f.ReferencedDataFile, "cardinality": strconv.FormatInt(f.Records, 10)},
	}, data)
	f.ContentOffset, f.ContentSize = blob.Offset, blob.Length
	return err
}

// positionsAtOnce is how many positions a row group of a delete file has.
const positionsAtOnce = 1 << 20

func (w *DeleteWriter) writePositions(ctx context.Context, d Deletion, f *manifest.File) error {
	t := w.r.table.Resources.newTask(ctx)
	defer t.end()
	if err := t.occupy(); err != nil {
		return err
	}
	var out bytes.Buffer
	file := parquet.NewOutput(&out, w.r.layout.elements, w.r.layout.paths, createdBy(), map[string]string{"delete-type": "position"})
	rows, some := d.Rows.ManyIterator(), make([]uint32, min(f.Records, positionsAtOnce))
	for n := rows.NextMany(some); n > 0; n = rows.NextMany(some) {
		chunks, err := w.encodePositions(d.Data.Path, some[:n])
		if err == nil {
			_, err = file.Add(int64(n), chunks)
		}
		if err != nil {
			return err
		}
	}
	size, err := file.Close()
	if err != nil {
		return err
	}
	// Readers tell from these bounds that the file is about one data file.
	bounds := func(position uint32) map[int][]byte {
		return map[int][]byte{pathFieldID: []byte(d.Data.Path), positionFieldID: le.AppendUint64(nil, uint64(position))}
	}
	f.Size, f.Metrics = size, manifest.Stats{Lower: bounds(d.Rows.Minimum()), Upper: bounds(d.Rows.Maximum())}.Pack()
	t.vacate()
	return w.store(ctx, f.Path, out.Bytes())
}

func (w *DeleteWriter) encodePositions(path string, rows []uint32) (chunks []*parquet.Encoded, err error) {
	paths, positions := parquet.Values{}, parquet.Values{Width: 8}
	paths.Add([]byte(path))
	for _, row := range rows {
		positions.Data = le.AppendUint64(positions.Data, uint64(row))
	}
	levels := make([]byte, len(rows))
	var writer parquet.Writer
	for i, page := range []parquet.Page{
		{Def: levels, Values: &paths, Indices: make([]int32, len(rows)), Dictionary: parquet.NewDictionary()}, {Def: levels, Values: &positions},
	} {
		settings := w.r.writing.columns[i]
		if page.Dictionary == 0 {
			settings.DictionaryBytes = 0
		}
		if writer.Reset(settings); err == nil {
			err = writer.Write(&page)
		}
		chunk, _, failed := writer.Finish()
		chunks, err = append(chunks, chunk), cmp.Or(err, failed)
	}
	return chunks, err
}

func (w *DeleteWriter) readBack(ctx context.Context, deletions []Deletion, files []manifest.File) error {
	var data, deletes []*manifest.Entry
	for i, d := range deletions {
		data, deletes = append(data, &manifest.Entry{File: d.Data}), append(deletes, &manifest.Entry{File: files[i]})
	}
	found := w.r.newDeleted(nil)
	defer found.Close()
	if err := found.findPositions(ctx, data, deletes); err != nil {
		return err
	}
	for i, d := range deletions {
		rows, err := found.Of(data[i], func(*manifest.Entry) []*manifest.Entry { return deletes[i : i+1] })
		if _, fault := errors.AsType[*engine.FileFault](err); fault || err == nil && !rows.All.Equals(d.Rows) {
			return outcome.Fail(outcome.CodeRewriteCheckFailed, "the new deletes of %s do not read back as they were written, so they were not committed", d.Data.Path)
		} else if err != nil {
			return err
		}
	}
	return nil
}
