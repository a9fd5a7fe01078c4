package manifest

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

const (
	magic    = "Obj\x01"
	syncSize = 16
	// maxBlock bounds what one block may inflate to. PyIceberg writes a whole manifest as one block.
	maxBlock = 1 << 30
)

// container is an Avro object container file.
type container struct {
	schema *node
	codec  string
	// specID and tableSchema are from the header of a manifest.
	specID, tableSchema []byte
	sync                []byte
	rest                cursor
}

func openContainer(data []byte) (*container, error) {
	f := &container{rest: cursor{data: data}}
	c := &f.rest
	if string(c.take(int64(len(magic)))) != magic {
		return nil, errors.New("it is not an Avro file")
	}
	var schema []byte
	for count := c.block(); count > 0; count = c.block() {
		for range count {
			switch key, value := c.bytes(), c.bytes(); string(key) {
			case "avro.schema":
				schema = value
			case "avro.codec":
				f.codec = string(value)
			case "partition-spec-id":
				f.specID = value
			case "schema":
				f.tableSchema = value
			}
		}
	}
	if f.sync = c.take(syncSize); c.bad {
		return nil, errCorrupt
	}
	var err error
	f.schema, err = compile(schema)
	return f, err
}

// records calls read with the cursor at each record. Bytes taken from the cursor last until read returns.
func (f *container) records(read func(*cursor) error) error {
	z := inflaters.Get().(*inflater)
	defer inflaters.Put(z)
	for c := &f.rest; c.at < len(c.data); {
		count, packed := c.long(), c.bytes()
		if !bytes.Equal(c.take(syncSize), f.sync) || count < 0 {
			return errCorrupt
		}
		data, err := z.inflate(f.codec, packed)
		if err != nil {
			return err
		}
		if count > int64(len(data)) {
			return errCorrupt
		}
		block := cursor{data: data}
		for range count {
			if err := read(&block); err != nil {
				return err
			}
		}
		if block.bad || block.at != len(data) {
			return errCorrupt
		}
	}
	return nil
}

type inflater struct {
	source bytes.Reader
	flate  io.ReadCloser
	out    bytes.Buffer
}

var (
	inflaters = sync.Pool{New: func() any { return &inflater{flate: flate.NewReader(bytes.NewReader(nil))} }}
	unzstd    = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlock)) })
)

func (z *inflater) inflate(codec string, packed []byte) ([]byte, error) {
	switch codec {
	case "", "null":
		return packed, nil
	case "deflate":
		z.source.Reset(packed)
		z.out.Reset()
		if err := z.flate.(flate.Resetter).Reset(&z.source, nil); err != nil {
			return nil, err
		}
		_, err := z.out.ReadFrom(io.LimitReader(z.flate, maxBlock))
		return z.out.Bytes(), err
	case "zstandard":
		decoder, err := unzstd()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(packed, nil)
	case "snappy":
		end := len(packed) - crc32.Size
		if end < 0 {
			return nil, errCorrupt
		}
		data, err := snappy.Decode(nil, packed[:end])
		if err != nil || crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(packed[end:]) {
			return nil, errCorrupt
		}
		return data, nil
	}
	return nil, fmt.Errorf("its Avro codec %q is not supported", codec)
}

// builder writes a container, with the deflate codec that every Iceberg reader has.
type builder struct {
	out       []byte
	sync      [syncSize]byte
	block     []byte
	count     int
	blockSize int
}

func newBuilder(schema string, meta map[string]string, blockSize int) *builder {
	b := &builder{blockSize: blockSize}
	_, _ = rand.Read(b.sync[:]) // It never fails.
	meta["avro.schema"], meta["avro.codec"] = schema, "deflate"
	b.out = putLong([]byte(magic), len(meta))
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		b.out = putBytes(putBytes(b.out, key), meta[key])
	}
	b.out = append(append(b.out, 0), b.sync[:]...)
	return b
}

// added takes note of a record that was appended to block.
func (b *builder) added() {
	if b.count++; len(b.block) >= b.blockSize {
		b.flush()
	}
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, 5) // The level is valid.
	return w
}}

func (b *builder) flush() {
	if b.count == 0 {
		return
	}
	var packed bytes.Buffer
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(b.block) // Writes to memory cannot fail.
	_ = w.Close()
	b.out = append(putBytes(putLong(b.out, b.count), packed.Bytes()), b.sync[:]...)
	b.block, b.count = b.block[:0], 0
}

func (b *builder) finish() []byte {
	b.flush()
	return b.out
}
