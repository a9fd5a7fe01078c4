package trash

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"icetender/internal/iceberg/storage"
)

// Copy is a deleted file's contents, wherever they are kept: in a bin, or as a version in a bucket.
type Copy struct {
	Item
	// Source says where, for a person.
	Source string
	// Contested is set for a version of a path that has had other contents too.
	Contested bool
	files     storage.FS
	// holder is the file or version that has the contents.
	holder storage.Object
}

// Copy is where the item's contents are.
func (item Item) Copy() Copy {
	c := Copy{Item: item, Source: "the trash of run " + item.bin.Run, files: item.bin.trash.files}
	c.holder = storage.Object{Path: item.Path, Size: item.Size, Version: item.Version}
	if item.Version == "" {
		c.holder.Path = item.bin.file(item.Number)
	}
	return c
}

// errAltered is also fs.ErrNotExist: a copy that has changed is as good as none.
var errAltered = fmt.Errorf("its copy in the trash has been altered: %w", fs.ErrNotExist)

// Open fails with fs.ErrNotExist if the contents are gone after all.
func (c Copy) Open(ctx context.Context) (storage.File, error) {
	if c.Offset > 0 {
		data, err := c.unpack(ctx, nil)
		return inMemory{bytes.NewReader(data)}, err
	}
	file, err := storage.OpenObject(ctx, c.files, c.holder)
	if err == nil && file.Size() != c.Size {
		return nil, errors.Join(errAltered, file.Close())
	}
	return file, err
}

// check fails with fs.ErrNotExist if the contents are known to be gone. It reads none of them, and takes a bucket at
// its word that it keeps a version.
func (c Copy) check(ctx context.Context) error {
	switch {
	case c.holder.Version != "":
		return nil
	case c.Offset > 0:
		_, err := c.bin.trash.archives.open(ctx, c.files, c.holder.Path)
		return err
	}
	held, err := c.files.Stat(ctx, c.holder.Path)
	if err == nil && held.Size != c.Size {
		return errAltered
	}
	return err
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// unpack takes the contents out of their archive, which is fetched by whole if that is not nil.
func (c Copy) unpack(ctx context.Context, whole func() ([]byte, error)) (data []byte, err error) {
	var archive storage.File
	if whole == nil {
		archive, err = c.bin.trash.archives.open(ctx, c.files, c.holder.Path)
	} else {
		data, err = whole()
		archive = inMemory{bytes.NewReader(data)}
	}
	if err != nil {
		return nil, err
	} else if c.Size < 0 || c.Offset+c.Size > archive.Size() {
		return nil, errAltered
	}
	data = make([]byte, c.Size)
	if _, err := io.ReadFull(io.NewSectionReader(archive, c.Offset, c.Size), data); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(data) != c.CRC {
		return nil, errAltered
	}
	return data, nil
}

func (c Copy) restore(ctx context.Context, archive func() ([]byte, error)) error {
	if c.Offset == 0 {
		if err := c.check(ctx); err != nil {
			return err
		}
		return storage.Copy(ctx, c.files, c.holder, c.Path)
	}
	data, err := c.unpack(ctx, archive)
	if err != nil {
		return err
	}
	return storage.PutNew(ctx, c.files, c.Path, bytes.NewReader(data))
}

// Differs reports whether the file now at the copy's path is known to have other contents. It compares their sizes and
// their ends, where the footers of data files are.
func (c Copy) Differs(ctx context.Context) (bool, error) {
	var ends [2][]byte
	for i, open := range []func() (storage.File, error){
		func() (storage.File, error) { return c.Open(ctx) },
		func() (storage.File, error) { return c.files.Open(ctx, c.Path) },
	} {
		file, err := open()
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer file.Close()
		if file.Size() != c.Size {
			return true, nil
		}
		ends[i] = make([]byte, min(c.Size, storage.TailSize))
		if _, err := io.ReadFull(io.NewSectionReader(file, c.Size-int64(len(ends[i])), c.Size), ends[i]); err != nil {
			return false, err
		}
	}
	return !bytes.Equal(ends[0], ends[1]), nil
}
