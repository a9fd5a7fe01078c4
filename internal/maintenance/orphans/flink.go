package orphans

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
	"icetender/internal/maintenance"
	"icetender/internal/maintenance/gc"
)

// Flink holds the files of a checkpoint in a manifest named job-operator-subtask-attempt-checkpoint-count.avro
// until it commits them. Older versions leave out the operator, and the dynamic sink adds a UUID.
var checkpointName = regexp.MustCompile(`^([0-9a-f]{32}(?:-[0-9a-f]{32})?)-\d+-\d+-(\d{1,18})-\d+(?:-[0-9a-f-]{36})?\.avro$`)

func isCheckpoint(name string) bool {
	return strings.HasSuffix(name, ".avro") && checkpointName.MatchString(name)
}

// keepCheckpoints keeps the manifests that a restored Flink job would commit, and the files in them.
func (s *survey) keepCheckpoints(ctx context.Context) error {
	if len(s.checkpoints) == 0 || !s.options.Bool(gc.KeepCheckpoints) {
		return nil
	}
	committed := map[string]int64{}
	for _, snapshot := range s.table.Metadata.Snapshots() {
		for _, writer := range gc.WritersOf(&snapshot) {
			if id, err := strconv.ParseInt(snapshot.Summary.Properties[gc.FlinkCheckpoint], 10, 64); err == nil {
				committed[writer.ID] = max(committed[writer.ID], id)
			}
		}
	}
	pending := slices.DeleteFunc(s.checkpoints, func(object storage.Object) bool {
		parts := checkpointName.FindStringSubmatch(path.Base(object.Path))
		checkpoint, _ := strconv.ParseInt(parts[2], 10, 64) // The pattern allows only numbers that fit.
		for _, writer := range []string{parts[1], parts[1][:32]} {
			if last, known := committed[writer]; known {
				return checkpoint <= last
			}
		}
		return s.isOld(object, s.options.Duration(gc.CheckpointMaxAge))
	})
	var kept atomic.Int64
	err := maintenance.Each(ctx, pending, gc.InFlight, func(ctx context.Context, object *storage.Object) error {
		data, err := s.table.Files.Read(ctx, object.Path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // Flink has committed it since.
		} else if err != nil {
			return fmt.Errorf("reading Flink's checkpoint %s: %w", object.Path, err)
		}
		keep := func(path string) {
			s.live.Keep(path)
			kept.Add(1)
		}
		keep(object.Path)
		// An error means that the manifest is half written. It was then never part of a checkpoint, so it can be
		// ignored.
		_ = manifest.WalkPaths(data, manifest.Unlisted(manifest.DataManifests), func(_ manifest.Content, path []byte, _ int64) { keep(string(path)) })
		return nil
	})
	s.pending = int(kept.Load())
	return err
}
