package native

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"icetender/internal/iceberg/manifest"
	"icetender/internal/iceberg/storage"
)

// This file finds a group's deleted rows a second time, as a check on the masks that drop them. So that the two
// are unlikely to share a bug, it works on whole files and hashes of keys, and the masks on segments and the keys.

// rowDigest is a checksum of a set of rows. It tells apart two sets of the same size.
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
	matched, disputed, err := j.matchKeys(ctx)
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
		if rows := disputed[input]; rows != nil && !roaring.AndNot(rows, deleted).IsEmpty() {
			return digest, reading(input.Path, disagreement("an equality delete has a null in a nested key, and a row of this file has a null at another level of that key, "+
				"such as s = NULL against s = {k: NULL}. Iceberg's Java library keeps such a row, and engines that compare only the key's value delete it"))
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

// rowSets holds some rows of each data file, by position.
type rowSets map[*manifest.Entry]*roaring.Bitmap

func (s rowSets) add(file *manifest.Entry, position int64) {
	if s[file] == nil {
		s[file] = roaring.New()
	}
	s[file].Add(uint32(position))
}

// keyHash identifies a row's key in the two ways that engines compare keys. They are equal unless a key column is
// null inside a struct.
type keyHash struct {
	// values takes all nulls of a column to be the same.
	values uint64
	// nested also tells a null struct from a struct that holds a null, as Iceberg's Java library does.
	nested uint64
}

// matchKeys finds the rows that equality deletes remove for every engine, and those that they remove only for some.
// It takes as many passes as its memory needs, each for a share of the hashes. Should two keys share a hash, the
// rewrite fails its check, and the next process has other hashes.
func (j *job) matchKeys(ctx context.Context) (matched, disputed rowSets, err error) {
	matched, disputed = rowSets{}, rowSets{}
	for _, set := range j.equality.sets {
		var keys, newest int64
		for _, deletes := range set.files {
			keys, newest = keys+deletes.Records, max(newest, deletes.Sequence)
		}
		older := slices.DeleteFunc(slices.Clone(j.group.Inputs), func(input *manifest.Entry) bool { return input.Sequence >= newest })
		passes := uint64(keys*hashedKeyBytes/int64(j.writing.keyBytes) + 1)
		for pass := range passes {
			deletedAt := make(map[uint64]int64, uint64(keys)/passes)
			err := j.hashKeys(ctx, set.files, set.fields, func(deletes *manifest.Entry, _ int64, hash keyHash) {
				if hash.values%passes != pass {
					return
				}
				deletedAt[hash.values] = max(deletedAt[hash.values], deletes.Sequence)
				if hash.nested != hash.values {
					deletedAt[hash.nested] = max(deletedAt[hash.nested], deletes.Sequence)
				}
			})
			if err != nil {
				return nil, nil, err
			}
			err = j.hashKeys(ctx, older, set.fields, func(data *manifest.Entry, position int64, hash keyHash) {
				switch {
				case hash.values%passes != pass || deletedAt[hash.values] <= data.Sequence:
				case deletedAt[hash.nested] > data.Sequence:
					matched.add(data, position)
				default:
					disputed.add(data, position)
				}
			})
			if err != nil {
				return nil, nil, err
			}
		}
	}
	return matched, disputed, nil
}

// hashKeys visits every row of the files with the hash of its key in the given columns.
func (j *job) hashKeys(ctx context.Context, files []*manifest.Entry, fields []*field, visit func(file *manifest.Entry, position int64, hash keyHash)) error {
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
				var hash, depths uint64
				for i := range fields {
					value, present, err := keys.next(i)
					if err != nil {
						return err
					}
					if hash = (hash^hash>>31)*0x9E3779B97F4A7C15 + 1; present {
						hash ^= maphash.Bytes(digestSeed, value)
					} else if len(fields[i].path) > 1 {
						depths = (depths + uint64(keys.nullDepth(i)) + 1) * 0xBF58476D1CE4E5B9
					}
				}
				visit(file.entry, position, keyHash{values: hash, nested: hash ^ depths})
				position++
			}
		}
		file.release()
	}
	return ctx.Err()
}
