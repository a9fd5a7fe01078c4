// Package parquet reads and writes Parquet one column chunk at a time, as levels and plain values.
// It knows nothing of Iceberg.
package parquet

import (
	"reflect"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// These are the Thrift structures for which parquet-go's own will not do: those cannot tell an absent
// null count or field id from zero, so a copied footer would claim that a column has no nulls.

// Footer is a file's metadata.
type Footer struct {
	Version      int32                            `thrift:"1,required"`
	Schema       thrift.Slice[Element]            `thrift:"2,required"`
	Rows         int64                            `thrift:"3,required"`
	RowGroups    thrift.Slice[RowGroup]           `thrift:"4,required"`
	Properties   thrift.Slice[property]           `thrift:"5,optional"`
	CreatedBy    string                           `thrift:"6,optional"`
	ColumnOrders thrift.Slice[format.ColumnOrder] `thrift:"7,optional"`
	Encryption   format.EncryptionAlgorithm       `thrift:"8,optional"`
}

type property struct {
	Key   string `thrift:"1,required"`
	Value string `thrift:"2,optional"`
}

// Element is one node of a schema, which lists them depth first.
type Element struct {
	Type       thrift.Null[format.Type]                `thrift:"1,optional"`
	Length     thrift.Null[int32]                      `thrift:"2,optional"`
	Repetition thrift.Null[format.FieldRepetitionType] `thrift:"3,optional"`
	Name       string                                  `thrift:"4,required"`
	Children   thrift.Null[int32]                      `thrift:"5,optional"`
	Converted  thrift.Null[deprecated.ConvertedType]   `thrift:"6,optional"`
	Scale      thrift.Null[int32]                      `thrift:"7,optional"`
	Precision  thrift.Null[int32]                      `thrift:"8,optional"`
	FieldID    thrift.Null[int32]                      `thrift:"9,optional"`
	Logical    format.LogicalType                      `thrift:"10,optional"`
}

// Equal reports whether two elements say the same.
func (e Element) Equal(other Element) bool {
	logical, otherLogical := e.Logical.Value, other.Logical.Value
	e.Logical, other.Logical = format.LogicalType{}, format.LogicalType{}
	return e == other && (logical == otherLogical || reflect.DeepEqual(logical, otherLogical))
}

// RowGroup is a chunk of each column, for the same rows.
type RowGroup struct {
	Chunks     thrift.Slice[Chunk] `thrift:"1,required"`
	RawSize    int64               `thrift:"2,required"`
	Rows       int64               `thrift:"3,required"`
	Offset     int64               `thrift:"5,optional"`
	StoredSize int64               `thrift:"6,optional"`
}

// Chunk locates one column of one row group.
type Chunk struct {
	FilePath          string    `thrift:"1,optional"`
	FileOffset        int64     `thrift:"2,required"`
	Meta              ChunkMeta `thrift:"3,optional"`
	OffsetIndexOffset int64     `thrift:"4,optional"`
	OffsetIndexLength int32     `thrift:"5,optional"`
	ColumnIndexOffset int64     `thrift:"6,optional"`
	ColumnIndexLength int32     `thrift:"7,optional"`
}

// ChunkMeta describes a chunk's pages.
type ChunkMeta struct {
	Type             format.Type                            `thrift:"1,required"`
	Encodings        thrift.Slice[format.Encoding]          `thrift:"2,required"`
	Path             thrift.Slice[string]                   `thrift:"3,required"`
	Codec            format.CompressionCodec                `thrift:"4,required"`
	Entries          int64                                  `thrift:"5,required"`
	RawSize          int64                                  `thrift:"6,required"`
	StoredSize       int64                                  `thrift:"7,required"`
	DataOffset       int64                                  `thrift:"9,required"`
	DictionaryOffset int64                                  `thrift:"11,optional"`
	Statistics       Statistics                             `thrift:"12,optional"`
	PageCounts       thrift.Slice[format.PageEncodingStats] `thrift:"13,optional"`
	BloomOffset      int64                                  `thrift:"14,optional"`
	BloomLength      int32                                  `thrift:"15,optional"`
}

// Start is the offset of the chunk's first page.
func (m *ChunkMeta) Start() int64 {
	if m.DictionaryOffset > 0 && (m.DictionaryOffset < m.DataOffset || m.DataOffset == 0) {
		return m.DictionaryOffset
	}
	return m.DataOffset
}

// Statistics are a chunk's, as its footer holds them.
type Statistics struct {
	Nulls    thrift.Null[int64] `thrift:"3,optional"`
	Max      []byte             `thrift:"5,optional"`
	Min      []byte             `thrift:"6,optional"`
	MaxExact thrift.Null[bool]  `thrift:"7,optional"`
	MinExact thrift.Null[bool]  `thrift:"8,optional"`
}

type pageHeader struct {
	Type       format.PageType                          `thrift:"1,required"`
	RawSize    int32                                    `thrift:"2,required"`
	StoredSize int32                                    `thrift:"3,required"`
	CRC        thrift.Null[int32]                       `thrift:"4,optional"`
	Data       thrift.Null[dataHeader]                  `thrift:"5,optional"`
	Dictionary thrift.Null[format.DictionaryPageHeader] `thrift:"7,optional"`
	DataV2     thrift.Null[format.DataPageHeaderV2]     `thrift:"8,optional"`
}

// entries is how many a page holds: 0 unless it is a data page, and negative if its header does not say.
func (h *pageHeader) entries() int64 {
	switch {
	case h.Type == format.DataPage && h.Data.Valid:
		return int64(h.Data.V.Entries)
	case h.Type == format.DataPageV2 && h.DataV2.Valid:
		return int64(h.DataV2.V.NumValues)
	case h.Type == format.DataPage || h.Type == format.DataPageV2:
		return -1
	}
	return 0
}

type dataHeader struct {
	Entries     int32           `thrift:"1,required"`
	Encoding    format.Encoding `thrift:"2,required"`
	DefEncoding format.Encoding `thrift:"3,required"`
	RepEncoding format.Encoding `thrift:"4,required"`
}

var compact thrift.CompactProtocol

// unmarshal decodes the structure at the start of data, and returns its length. The result points into data.
func unmarshal(data []byte, into any) (int, error) {
	r := compact.NewReaderFromBytes(data)
	err := thrift.NewDecoder(r).Decode(into)
	return r.BytesRead(), err
}
