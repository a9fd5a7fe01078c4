package parquet

import (
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Output streams row groups into a file. After an error, which Close returns too, it writes nothing more.
type Output struct {
	to     io.Writer
	footer Footer
	paths  [][]string
	offset int64
	err    error
	// These have an entry for each chunk so far. They are written last, where readers fetch them with the footer.
	columnIndexes [][]byte
	locations     [][]format.PageLocation
	pending       int64
}

// NewOutput starts a file whose leaves have the given paths.
func NewOutput(to io.Writer, schema []Element, paths [][]string, createdBy string, properties map[string]string) *Output {
	o := &Output{to: to, paths: paths, footer: Footer{Version: 1, Schema: schema, CreatedBy: createdBy}}
	for key, value := range properties {
		o.footer.Properties = append(o.footer.Properties, property{key, value})
		o.pending += int64(len(value))
	}
	for range paths {
		o.footer.ColumnOrders = append(o.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	o.write([]byte(magic))
	return o
}

func (o *Output) write(data []byte) (offset int64, length int32) {
	offset = o.offset
	if o.err == nil {
		_, o.err = o.to.Write(data)
	}
	o.offset += int64(len(data))
	return offset, int32(len(data))
}

func (o *Output) marshal(v any) (offset int64, length int32) {
	data, err := thrift.Marshal(&compact, v)
	if err != nil {
		o.err = err
	}
	return o.write(data)
}

// Size is about what the chunk adds to a file, its share of the footer included.
func (e *Encoded) Size() int64 { return e.Meta.StoredSize + int64(len(e.bloom)) + e.footerSize() }

// DropStatistics leaves the chunk's statistics out of the footer and the page index.
func (e *Encoded) DropStatistics() { e.Meta.Statistics, e.columnIndex = Statistics{}, nil }

func (e *Encoded) footerSize() int64 {
	return int64(70 + len(e.Meta.Statistics.Min) + len(e.Meta.Statistics.Max) + len(e.columnIndex) + 12*len(e.locations))
}

// Size is about what the file would take if it were closed now.
func (o *Output) Size() int64 { return o.offset + o.pending }

// Add writes a row group, and returns its offset.
func (o *Output) Add(rows int64, chunks []*Encoded) (int64, error) {
	group := RowGroup{Rows: rows, Offset: o.offset, Chunks: make([]Chunk, len(chunks))}
	for i, chunk := range chunks {
		meta := chunk.Meta
		meta.Path = o.paths[i]
		if meta.DataOffset > 0 {
			meta.DictionaryOffset = o.offset
		}
		meta.DataOffset += o.offset
		shift(chunk.locations, o.offset)
		for _, page := range chunk.pages {
			o.write(page)
		}
		group.Chunks[i].Meta = meta
		group.RawSize += meta.RawSize
		group.StoredSize += meta.StoredSize
		o.columnIndexes, o.locations = append(o.columnIndexes, chunk.columnIndex), append(o.locations, chunk.locations)
		o.pending += chunk.footerSize()
	}
	for i, chunk := range chunks {
		if meta := &group.Chunks[i].Meta; len(chunk.bloom) > 0 {
			meta.BloomOffset, meta.BloomLength = o.write(chunk.bloom)
		}
	}
	o.footer.RowGroups = append(o.footer.RowGroups, group)
	o.footer.Rows += rows
	return group.Offset, o.err
}

// Close writes the page indexes and the footer, and returns the file's size.
func (o *Output) Close() (int64, error) {
	chunk := func(i int) *Chunk { return &o.footer.RowGroups[i/len(o.paths)].Chunks[i%len(o.paths)] }
	for i, index := range o.columnIndexes {
		if c := chunk(i); len(index) > 0 {
			c.ColumnIndexOffset, c.ColumnIndexLength = o.write(index)
		}
	}
	for i, locations := range o.locations {
		if c := chunk(i); len(locations) > 0 {
			c.OffsetIndexOffset, c.OffsetIndexLength = o.marshal(&format.OffsetIndex{PageLocations: locations})
		}
	}
	_, length := o.marshal(&o.footer)
	o.write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	return o.offset, o.err
}
