package draft

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/table"
)

const (
	// manifestFiles is how many files go into one of a draft's manifests, which Spark plans in parallel.
	manifestFiles = 5000
	blockBytes    = 256 << 10
)

// Files runs a procedure on a draft of the given data and delete files. It returns the files that Spark wrote,
// and those of the given ones that it left in place.
func (d Draft) Files(ctx context.Context, procedure Procedure, files []*table.Entry) (written []manifest.File, left []*table.Entry, err error) {
	s := d.scratchFor(files)
	defer s.remove(ctx)
	given, err := s.writeManifests(ctx, files)
	if err != nil {
		return nil, nil, err
	}
	after, err := s.run(ctx, procedure, given)
	if err != nil {
		return nil, nil, err
	}
	for _, m := range after {
		s.paths = append(s.paths, m.Path)
	}
	known := map[string]bool{}
	for _, f := range files {
		known[f.Path] = true
	}
	err = d.Table.ScanManifests(ctx, after, func(e *table.Entry) error {
		if known[e.Path] {
			left = append(left, e)
		} else {
			// The row ids that the draft gave out mean nothing in the table.
			e.FirstRowID = nil
			written = append(written, e.File)
		}
		return nil
	})
	return written, left, err
}

// Rows counts the live rows of a draft of the given data and delete files.
func (d Draft) Rows(ctx context.Context, files []*table.Entry) (int64, error) {
	s := d.scratchFor(files)
	defer s.remove(ctx)
	list, err := s.writeManifests(ctx, files)
	if err != nil {
		return 0, err
	}
	metadata, err := s.write(ctx, list)
	if err != nil {
		return 0, err
	}
	return d.Driver.Count(ctx, d.Access, d.Table.Name, metadata)
}

func (d Draft) scratchFor(files []*table.Entry) *scratch {
	s := &scratch{Draft: d, version: d.Table.Metadata.Version()}
	// Until a table's first commit in format 3 its rows have no ids, and a list in that format would invent them.
	if s.version >= 3 && slices.ContainsFunc(files, func(f *table.Entry) bool { return f.Content == manifest.Data && f.FirstRowID == nil }) {
		s.version = 2
	}
	return s
}

// Manifests runs a procedure on a draft of some of the table's manifests, and returns the draft's manifests after it.
func (d Draft) Manifests(ctx context.Context, procedure Procedure, list []table.Manifest) ([]table.Manifest, error) {
	s := &scratch{Draft: d, version: d.Table.Metadata.Version()}
	defer s.remove(ctx)
	return s.run(ctx, procedure, slices.Clone(list))
}

// scratch is the metadata files of one draft. No snapshot of the table ever names one.
type scratch struct {
	Draft
	version int
	paths   []string
}

func (s *scratch) newPath() string {
	path := s.Table.MetadataPath("draft-" + strings.ToLower(rand.Text()) + ".avro")
	s.paths = append(s.paths, path)
	return path
}

func (s *scratch) remove(ctx context.Context) { storage.Discard(ctx, s.Table.Files, s.paths) }

// writeManifests keeps each file's sequence numbers and row ids, so that Spark reads the rows as the table has them.
func (s *scratch) writeManifests(ctx context.Context, files []*table.Entry) (list []table.Manifest, err error) {
	type manifestKey struct {
		spec int
		kind manifest.Kind
	}
	byManifest := map[manifestKey][]*table.Entry{}
	for _, f := range files {
		key := manifestKey{f.SpecID, manifest.DeleteManifests}
		if f.Content == manifest.Data {
			key.kind = manifest.DataManifests
		}
		byManifest[key] = append(byManifest[key], f)
	}
	for key, entries := range byManifest {
		for chunk := range slices.Chunk(entries, manifestFiles) {
			m, err := s.writeManifest(ctx, key.kind, chunk)
			if err != nil {
				return nil, err
			}
			list = append(list, m)
		}
	}
	return list, nil
}

func (s *scratch) writeManifest(ctx context.Context, kind manifest.Kind, entries []*table.Entry) (m table.Manifest, err error) {
	spec, err := s.Table.Spec(entries[0].SpecID)
	if err != nil {
		return m, err
	}
	w, err := manifest.NewWriter(s.version, spec, kind, s.Table.Version().SnapshotID, blockBytes)
	if err != nil {
		return m, err
	}
	for _, e := range entries {
		if err := w.Add(manifest.Existing, e); err != nil {
			return m, err
		}
	}
	data, m := w.Finish(s.newPath())
	return m, s.Table.Files.Write(ctx, m.Path, data)
}

// write stores the draft's manifest list, and returns its metadata.
func (s *scratch) write(ctx context.Context, list []table.Manifest) (string, error) {
	m := s.Table.Metadata
	head, path := s.Table.Head(), s.newPath()
	data, _ := manifest.WriteList(manifest.ListHeader{
		Version: s.version, SnapshotID: head.SnapshotID, Sequence: head.SequenceNumber, FirstRowID: m.NextRowID(),
	}, list)
	if err := s.Table.Files.Write(ctx, path, data); err != nil {
		return "", fmt.Errorf("writing the list of files for Spark to rewrite: %w", err)
	}
	return s.metadata(path)
}

func (s *scratch) run(ctx context.Context, procedure Procedure, list []table.Manifest) (after []table.Manifest, err error) {
	procedure.Table = s.Table.Name
	if procedure.Draft, err = s.write(ctx, list); err != nil {
		return nil, err
	}
	path, err := s.Driver.Rewrite(ctx, s.Access, procedure)
	if err != nil {
		return nil, err
	}
	s.paths = append(s.paths, path)
	data, err := s.Table.Files.Read(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("reading the manifest list that Spark wrote: %w", err)
	}
	return manifest.ReadList(data)
}
