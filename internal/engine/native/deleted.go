package native

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
)

// This file finds a group's deleted rows a second time, and shares nothing with the masks that drop them but the
// decoded columns: it goes by whole files where they go by segments, and by hashes where they compare keys.

// rowDigest stands for a set of rows. It differs if the same number of other rows was taken.
type rowDigest struct {
	rows int64
	sum  uint64
}

var digestSeed = maphash.MakeSeed()

// pathDigest is what add needs to know of a row's file.
func pathDigest(path string) uint64 { return maphash.String(digestSeed, path) }

func (d *rowDigest) add(file uint64, position int64) {
	mixed := (file + uint64(position)) * 0x9E3779B97F4A7C15
	d.rows, d.sum = d.rows+1, d.sum+(mixed^mixed>>29)*0xBF58476D1CE4E5B9
}

func (d rowDigest) plus(other rowDigest) rowDigest {
	return rowDigest{d.rows + other.rows, d.sum + other.sum}
}

// DeletedPositions counts the rows that position deletes and deletion vectors remove from a group's inputs.
// It reads no data file. The delete files must be Readable.
func DeletedPositions(ctx context.Context, files storage.FS, group Group) (rows int64, err error) {
	j := &job{Rewriter: &Rewriter{table: Table{Files: files}}, group: group, equality: &equality{}}
	if j.positions, err = j.loadPositions(ctx); err != nil {
		return 0, err
	}
	deleted, err := j.countDeleted(ctx)
	return deleted.rows, err
}

// countDeleted finds the rows that the group's deletes of every kind remove.
func (j *job) countDeleted(ctx context.Context) (digest rowDigest, err error) {
	matched, err := j.matchKeys(ctx)
	if err != nil {
		return digest, err
	}
	for _, input := range j.group.Inputs {
		deleted := roaring.New()
		for _, some := range []*roaring.Bitmap{j.positions[input.Path], matched[input]} {
			if some != nil {
				deleted.Or(some)
			}
		}
		file := pathDigest(input.Path)
		deleted.Iterate(func(position uint32) bool {
			if int64(position) < input.Records {
				digest.add(file, int64(position))
			}
			return true
		})
	}
	return digest, nil
}

// hashedKeyBytes is about what one key takes in a map of hashes.
const hashedKeyBytes = 32

// matchKeys finds the rows that equality deletes remove. It takes as many passes as its memory needs, each for a
// share of the hashes. Should two keys share a hash, the rewrite fails its check, and the next run has other hashes.
func (j *job) matchKeys(ctx context.Context) (map[*manifest.Entry]*roaring.Bitmap, error) {
	matched := map[*manifest.Entry]*roaring.Bitmap{}
	for _, set := range j.equality.sets {
		var keys, newest int64
		for _, deletes := range set.files {
			keys, newest = keys+deletes.Records, max(newest, deletes.Sequence)
		}
		older := slices.DeleteFunc(slices.Clone(j.group.Inputs), func(input *manifest.Entry) bool { return input.Sequence >= newest })
		passes := uint64(keys*hashedKeyBytes/int64(j.writing.keyBytes) + 1)
		for pass := range passes {
			deletedAt := make(map[uint64]int64, uint64(keys)/passes)
			err := j.hashKeys(ctx, set.files, set.fields, func(deletes *manifest.Entry, _ int64, hash uint64) {
				if hash%passes == pass {
					deletedAt[hash] = max(deletedAt[hash], deletes.Sequence)
				}
			})
			if err != nil {
				return nil, err
			}
			err = j.hashKeys(ctx, older, set.fields, func(data *manifest.Entry, position int64, hash uint64) {
				if hash%passes == pass && deletedAt[hash] > data.Sequence {
					if matched[data] == nil {
						matched[data] = roaring.New()
					}
					matched[data].Add(uint32(position))
				}
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return matched, nil
}

// hashKeys visits every row of the files with a hash of its values in the given columns.
func (j *job) hashKeys(ctx context.Context, files []*manifest.Entry, fields []*field, visit func(file *manifest.Entry, position int64, hash uint64)) error {
	var keys keyColumns
	for file, err := range prefetch(ctx, j.table.Files, files) {
		if err != nil {
			return err
		}
		var position int64
		for _, s := range file.segments() {
			if err := keys.open(j, s, fields); err != nil {
				return err
			}
			for range s.rows() {
				var hash uint64
				for i := range fields {
					value, present, err := keys.next(i)
					if err != nil {
						return err
					}
					if hash = (hash^hash>>31)*0x9E3779B97F4A7C15 + 1; present {
						hash ^= maphash.Bytes(digestSeed, value)
					}
				}
				visit(file.entry, position, hash)
				position++
			}
		}
		file.release()
	}
	return ctx.Err()
}
