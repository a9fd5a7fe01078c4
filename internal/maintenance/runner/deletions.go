package runner

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"icetender/internal/maintenance"
	"icetender/internal/model/run"
)

// deletionsHeader is the first line of a stored deletion plan. The plan is gzipped JSON, with one maintenance.File on
// each further line.
type deletionsHeader struct {
	Format int `json:"format"`
}

const deletionsFormat = 1

// storeDeletions streams a plan's files into the archive.
func storeDeletions(ctx context.Context, archive maintenance.Archive, key string, files iter.Seq2[maintenance.File, error]) (*run.Deletions, error) {
	stored := &run.Deletions{Key: key}
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(writeDeletions(w, files, stored))
	}()
	err := archive.Put(ctx, key, r)
	r.CloseWithError(err)
	<-written
	if err != nil {
		return nil, fmt.Errorf("no file was deleted, because the list of files to delete could not be stored: %w", err)
	}
	return stored, nil
}

func writeDeletions(w io.Writer, files iter.Seq2[maintenance.File, error], total *run.Deletions) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	lines := json.NewEncoder(zipped)
	if err := lines.Encode(deletionsHeader{deletionsFormat}); err != nil {
		return err
	}
	for file, err := range files {
		if err != nil {
			return err
		}
		if err := lines.Encode(file); err != nil {
			return err
		}
		total.Files++
		total.Bytes += file.Size
	}
	return errors.Join(zipped.Close(), buffered.Flush())
}

// ReadDeletions reads a stored deletion plan. One that has been purged is fs.ErrNotExist.
func ReadDeletions(ctx context.Context, archive maintenance.Archive, key string) iter.Seq2[maintenance.File, error] {
	return func(yield func(maintenance.File, error) bool) {
		if err := readDeletions(ctx, archive, key, yield); err != nil {
			yield(maintenance.File{}, fmt.Errorf("reading deletion plan %s: %w", key, err))
		}
	}
}

func readDeletions(ctx context.Context, archive maintenance.Archive, key string, yield func(maintenance.File, error) bool) error {
	body, err := archive.Open(ctx, key)
	if err != nil {
		return err
	}
	defer body.Close()
	zipped, err := gzip.NewReader(body)
	if err != nil {
		return err
	}
	lines := json.NewDecoder(zipped)
	var header deletionsHeader
	if err := lines.Decode(&header); err != nil {
		return err
	}
	if header.Format != deletionsFormat {
		return fmt.Errorf("it has format version %d, which this version of icetender cannot read", header.Format)
	}
	for {
		var file maintenance.File
		if err := lines.Decode(&file); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !yield(file, nil) {
			return nil
		}
	}
}

// leftover reads the plan that an earlier run did not finish. A plan that has been purged counts as empty, because
// orphan cleanup will find its files.
func leftover(ctx context.Context, archive maintenance.Archive, key string) iter.Seq2[maintenance.File, error] {
	return func(yield func(maintenance.File, error) bool) {
		for file, err := range ReadDeletions(ctx, archive, key) {
			if errors.Is(err, fs.ErrNotExist) || !yield(file, err) {
				return
			}
		}
	}
}
