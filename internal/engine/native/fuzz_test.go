package native

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	arrow "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
)

// mostEntries keeps a few mutated bytes from standing for gigabytes.
const mostEntries = 1 << 16

// FuzzParquet holds our reader against arrow-go's: a file gives the same levels and values in both, or an error in
// one. What our writer then makes of those values, arrow-go must read the same again.
func FuzzParquet(f *testing.F) {
	for _, seed := range parquetSeeds() {
		if ours, _, err := readOurs(seed); err != nil || len(ours) == 0 {
			f.Fatalf("a seed cannot be read: %v", err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, again, err := readOurs(data)
		if err != nil || len(ours) == 0 {
			return
		}
		if theirs, err := readArrow(data); err == nil && theirs != ours {
			t.Fatalf("we read\n%.2000s\nand arrow-go\n%.2000s", ours, theirs)
		}
		if theirs, err := readArrow(again); err != nil || theirs != ours {
			t.Fatalf("we wrote\n%.2000s\nand arrow-go reads\n%.2000s\n%v", ours, theirs, err)
		}
	})
}

func parquetSeeds() (seeds [][]byte) {
	numbers := []int64{math.MinInt64, math.MaxInt64, 0, -1, math.MinInt32, math.MaxInt32, 7, 7, 7, 7, 7, 7, 7, 7, 7, 8}
	for _, c := range []struct {
		leaf      parquetgo.Node
		value     func(int64) any
		encodings []encoding.Encoding
	}{
		{parquetgo.Leaf(parquetgo.BooleanType), func(n int64) any { return n > 0 }, []encoding.Encoding{&parquetgo.RLE}},
		{parquetgo.Leaf(parquetgo.Int32Type), func(n int64) any { return int32(n) }, []encoding.Encoding{&parquetgo.DeltaBinaryPacked, &parquetgo.RLEDictionary}},
		{parquetgo.Leaf(parquetgo.Int64Type), func(n int64) any { return n }, []encoding.Encoding{&parquetgo.DeltaBinaryPacked, &parquetgo.RLEDictionary}},
		{parquetgo.Leaf(parquetgo.FloatType), func(n int64) any { return math.Float32frombits(uint32(n)) }, []encoding.Encoding{&parquetgo.ByteStreamSplit}},
		{parquetgo.Leaf(parquetgo.DoubleType), func(n int64) any { return math.Float64frombits(uint64(n)) }, []encoding.Encoding{&parquetgo.ByteStreamSplit, &parquetgo.RLEDictionary}},
		{parquetgo.String(), func(n int64) any { return fmt.Sprint("v", n%100) },
			[]encoding.Encoding{&parquetgo.DeltaByteArray, &parquetgo.DeltaLengthByteArray, &parquetgo.RLEDictionary}},
		{parquetgo.Leaf(parquetgo.FixedLenByteArrayType(2)), func(n int64) any { return [2]byte{1, byte(n)} }, []encoding.Encoding{&parquetgo.DeltaByteArray}},
	} {
		for _, e := range append(c.encodings, &parquetgo.Plain) {
			for shape := range 3 {
				node := parquetgo.Encoded(c.leaf, e)
				node = []parquetgo.Node{node, parquetgo.Optional(node), parquetgo.Optional(parquetgo.List(node))}[shape]
				var out bytes.Buffer
				w := parquetgo.NewWriter(&out, parquetgo.NewSchema("t", parquetgo.Group{"c": node}), parquetgo.DataPageVersion(1+(shape+len(seeds))%2), parquetgo.CreatedBy("a", "1", "b"))
				for i, n := range numbers {
					row := parquetgo.Row{parquetgo.ValueOf(c.value(n)).Level(0, shape, 0)}
					if shape > 0 && i%5 == 3 {
						row[0] = parquetgo.NullValue().Level(0, 0, 0)
					} else if shape == 2 {
						row = append(row, row[0].Level(1, 2, 0))
					}
					must(w.WriteRows([]parquetgo.Row{row}))
				}
				must(0, w.Close())
				seeds = append(seeds, withoutChecksums(out.Bytes()))
			}
		}
	}
	return seeds
}

// withoutChecksums lets a mutated page reach its decoder.
func withoutChecksums(data []byte) []byte {
	f := must(parquet.Load(data))
	meta := f.RowGroups[0].Chunks[0].Meta
	var pages bytes.Buffer
	for rest := data[meta.Start():][:meta.StoredSize]; len(rest) > 0; {
		var header format.PageHeader
		r := new(thrift.CompactProtocol).NewReaderFromBytes(rest)
		must(0, thrift.NewDecoder(r).Decode(&header))
		body := rest[r.BytesRead():][:header.CompressedPageSize]
		rest, header.CRC = rest[r.BytesRead()+len(body):], 0
		if header.Type != format.DictionaryPage && meta.DictionaryOffset > 0 {
			meta.DataOffset = 4 + int64(pages.Len())
		}
		pages.Write(must(thrift.Marshal(new(thrift.CompactProtocol), &header)))
		pages.Write(body)
	}
	meta.StoredSize = int64(pages.Len())
	f.RowGroups[0].Chunks[0] = parquet.Chunk{Meta: meta}
	footer := must(thrift.Marshal(new(thrift.CompactProtocol), &f.Footer))
	return slices.Concat([]byte("PAR1"), pages.Bytes(), footer, le.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
}

func entryText(text *strings.Builder, rep, def int, value []byte) {
	fmt.Fprintf(text, "%d.%d:%x ", rep, def, value)
}

// readOurs spells every entry of a file of one column, and encodes them again.
func readOurs(data []byte) (entries string, again []byte, err error) {
	s := &source{entry: &manifest.Entry{}}
	if s.File, err = parquet.Load(data); err != nil {
		return "", nil, err
	}
	s.entry.Records = s.Rows
	if err := s.checkFooter(); err != nil || len(s.RowGroups) != 1 || len(s.RowGroups[0].Chunks) != 1 || s.RowGroups[0].Chunks[0].Meta.Entries > mostEntries {
		return "", nil, err
	}
	n := s.root
	for len(n.children) > 0 {
		n = n.children[0]
	}
	leaf := leafOf(n.element, n.def, n.rep)
	if leaf.Type == format.Int96 {
		return "", nil, nil
	}
	target := &field{leaf: leaf, path: make([]*field, 2)}
	var text strings.Builder
	var w parquet.Writer
	w.Reset(parquet.Settings{Leaf: leaf, Codec: must(parquet.NewCodec("none", 0)), PageBytes: 64, PageRows: 9, DictionaryBytes: map[bool]int{true: 40}[leaf.Width != 1]})
	// The footer's statistics would turn away most mutated values before arrow-go could see them.
	s.RowGroups[0].Chunks[0].Meta.Statistics = parquet.Statistics{}
	for _, segment := range s.segments() {
		var sc scanner
		for sc.reset(segment, &binding{target: target, leaf: leaf, element: n.element}); ; {
			page, err := sc.next()
			if err != nil {
				return "", nil, err
			} else if page == nil {
				break
			}
			for i, at := 0, 0; i < len(page.Def); i++ {
				var rep byte
				var value []byte
				if len(page.Rep) > 0 {
					rep = page.Rep[i]
				}
				if page.Def[i] == leaf.MaxDef {
					value, at = page.Value(at), at+1
				}
				entryText(&text, int(rep), int(page.Def[i]), value)
			}
			must(0, w.Write(page))
		}
	}
	chunk, rows, err := w.Finish()
	var out bytes.Buffer
	// Annotations are no part of this test, and arrow-go turns away a file with one that does not fit.
	schema := slices.Clone(s.Schema)
	for i := range schema {
		schema[i].Converted, schema[i].Logical = thrift.Null[deprecated.ConvertedType]{}, format.LogicalType{}
		if schema[i].Repetition.Valid = true; schema[i].Children.V > 0 {
			schema[i].Type.Valid = false
		}
	}
	o := parquet.NewOutput(&out, schema[:depthOf(schema)], [][]string{{"c"}}, "test", nil)
	must(o.Add(rows, []*parquet.Encoded{must(chunk, err)}))
	must(o.Close())
	return text.String(), out.Bytes(), nil
}

// depthOf counts the elements of a schema with one column.
func depthOf(schema []parquet.Element) int {
	return 1 + slices.IndexFunc(schema, func(e parquet.Element) bool { return e.Children.V <= 0 })
}

func readArrow(data []byte) (entries string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	chunk, err := reader.RowGroup(0).Column(0)
	if err != nil {
		return "", err
	}
	want := must(reader.MetaData().RowGroup(0).ColumnChunk(0)).NumValues()
	switch c := chunk.(type) {
	case *file.BooleanColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v bool) []byte { return map[bool][]byte{false: {0}, true: {1}}[v] })
	case *file.Int32ColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v int32) []byte { return le.AppendUint32(nil, uint32(v)) })
	case *file.Int64ColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v int64) []byte { return le.AppendUint64(nil, uint64(v)) })
	case *file.Float32ColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v float32) []byte { return le.AppendUint32(nil, math.Float32bits(v)) })
	case *file.Float64ColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v float64) []byte { return le.AppendUint64(nil, math.Float64bits(v)) })
	case *file.ByteArrayColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v arrow.ByteArray) []byte { return v })
	case *file.FixedLenByteArrayColumnChunkReader:
		return spellArrow(c, want, c.ReadBatch, func(v arrow.FixedLenByteArray) []byte { return v })
	}
	return "", errors.New("its type is not compared")
}

func spellArrow[T any](c file.ColumnChunkReader, want int64, read func(int64, []T, []int16, []int16) (int64, int, error), plain func(T) []byte) (string, error) {
	var text strings.Builder
	for range want {
		// One at a time, since the values of a batch share memory with the page that they came from.
		value, def, rep := make([]T, 1), make([]int16, 1), make([]int16, 1)
		entries, values, err := read(1, value, def, rep)
		if err != nil || entries != 1 || (values == 1) != (def[0] == c.Descriptor().MaxDefinitionLevel()) {
			return "", errors.Join(err, io.ErrUnexpectedEOF)
		}
		var spelled []byte
		if values == 1 {
			spelled = plain(value[0])
		}
		entryText(&text, int(rep[0]), int(def[0]), spelled)
	}
	return text.String(), c.Err()
}
