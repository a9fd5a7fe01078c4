package trash

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"

	"icetender/internal/iceberg/storage"
)

// packBytes is the size at which an archive is closed. It is just under the most that one request to S3 writes.
const packBytes = 31 << 20

// packer gathers small files into tar archives, since a write for each would cost more than a week of their storage.
// It is safe for concurrent use, and has at most two archives in memory.
type packer struct {
	bin *Bin
	// mu guards open, and writing lets one closed archive be written while the next fills.
	mu, writing sync.Mutex
	open        *pack
}

type pack struct {
	number int64
	data   bytes.Buffer
	tar    *tar.Writer
}

// add notes in the item where its bytes will be. They are durable only after finish.
func (p *packer) add(ctx context.Context, item *Item, data []byte) error {
	item.Size, item.CRC = int64(len(data)), crc32.ChecksumIEEE(data)
	p.mu.Lock()
	var full *pack
	if p.open != nil && p.open.data.Len()+len(data) > packBytes {
		p.writing.Lock()
		defer p.writing.Unlock()
		full, p.open = p.open, nil
	}
	err := p.append(item, data)
	p.mu.Unlock()
	if err == nil {
		err = p.write(ctx, full)
	}
	return err
}

func (p *packer) append(item *Item, data []byte) error {
	if p.open == nil {
		p.open = &pack{number: p.bin.numbers.Add(1)}
		p.open.tar = tar.NewWriter(&p.open.data)
	}
	// The names are there for a person with tar. Restoring goes by the receipt.
	header := &tar.Header{Name: strings.TrimLeft(storage.Bare(item.Path), "/"), Size: item.Size, Mode: 0o644, ModTime: p.bin.At}
	if err := p.open.tar.WriteHeader(header); err != nil {
		return err
	}
	item.Number, item.Offset = p.open.number, int64(p.open.data.Len())
	_, err := p.open.tar.Write(data)
	return err
}

func (p *packer) finish(ctx context.Context) error { return p.write(ctx, p.open) }

func (p *packer) write(ctx context.Context, full *pack) error {
	if full == nil {
		return nil
	}
	err := full.tar.Close()
	if err == nil {
		err = p.bin.trash.files.Write(ctx, p.bin.file(full.number), full.data.Bytes())
	}
	if err != nil {
		return fmt.Errorf("writing an archive to the trash: %w", err)
	}
	return nil
}

// openArchives bounds the archives that are kept open. Each holds the end of its file in memory.
const openArchives = 64

// archives keeps archives open, because to open one fetches far more than a small file in it. They are never closed:
// only a bucket has archives, and its open files hold nothing but memory.
type archives struct {
	mu    sync.Mutex
	files map[string]func() (storage.File, error)
}

func (a *archives) open(ctx context.Context, files storage.FS, path string) (storage.File, error) {
	a.mu.Lock()
	opened := a.files[path]
	if opened == nil {
		if a.files == nil || len(a.files) == openArchives {
			a.files = map[string]func() (storage.File, error){}
		}
		// An open file lasts only as long as its context, and later callers come with other ones.
		opened = sync.OnceValues(func() (storage.File, error) { return files.Open(context.WithoutCancel(ctx), path) })
		a.files[path] = opened
	}
	a.mu.Unlock()
	return opened()
}
