package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/format"
)

var errShort = errors.New("a page has fewer values than its header says")

// view makes v the first n plain values in data, without copying them.
func (v *Values) view(width int, data []byte, n int) error {
	v.Width, v.ends = width, v.ends[:0]
	end := n * width
	if width == 0 {
		if n > len(data)/4 {
			return errShort
		}
		v.ends = resize(v.ends, n)
		for i := range v.ends {
			if end+4 > len(data) {
				return errShort
			}
			end += 4 + int(binary.LittleEndian.Uint32(data[end:]))
			v.ends[i] = uint32(end)
		}
	}
	if end > len(data) {
		return errShort
	}
	v.Data = data[:end]
	return nil
}

// scratch holds values that were not stored plain, once they are.
type scratch struct {
	plain    Values
	value    []byte
	prefixes []int32
	ints     []int32
	longs    []int64
}

func (s *scratch) decode(into *Values, leaf Leaf, encoding format.Encoding, data []byte, n int) (err error) {
	s.plain.Reset(leaf.Width)
	switch {
	case n == 0:
	case leaf.Type == format.Boolean && encoding == format.Plain:
		if n > 8*len(data) {
			return errShort
		}
		s.plain.Data = resize(s.plain.Data, n+8)
		unpackSmall(s.plain.Data, data, 1, n)
		data = s.plain.Data
	case leaf.Type == format.Boolean && encoding == format.RLE:
		runs, _ := prefixed(data)
		s.plain.Data, err = decodeBooleans(s.plain.Data, runs, n)
		data = s.plain.Data
	case encoding == format.Plain:
	case encoding == format.DeltaBinaryPacked && leaf.Type == format.Int32:
		s.ints, _, err = decodeDeltas(s.ints, data, n)
		data = unsafecast.Slice[byte](s.ints)
	case encoding == format.DeltaBinaryPacked && leaf.Type == format.Int64:
		s.longs, _, err = decodeDeltas(s.longs, data, n)
		data = unsafecast.Slice[byte](s.longs)
	case encoding == format.DeltaLengthByteArray && leaf.Type == format.ByteArray,
		encoding == format.DeltaByteArray && (leaf.Type == format.ByteArray || leaf.Type == format.FixedLenByteArray):
		err = s.decodeByteArrays(data, n, encoding == format.DeltaByteArray)
		data = s.plain.Data
	case encoding == format.ByteStreamSplit && leaf.Width > 0 && leaf.Type != format.Boolean:
		if len(data) != n*leaf.Width {
			return errors.New("a page's byte streams are not as long as its header says")
		}
		s.plain.Data = resize(s.plain.Data, len(data))
		for stream := range leaf.Width {
			for i, b := range data[stream*n : (stream+1)*n] {
				s.plain.Data[i*leaf.Width+stream] = b
			}
		}
		data = s.plain.Data
	default:
		return fmt.Errorf("the encoding %s of %s is %w", encoding, leaf.Type, ErrUnsupported)
	}
	if err != nil {
		return err
	}
	return into.view(leaf.Width, data, n)
}
