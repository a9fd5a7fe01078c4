package parquet

import (
	"encoding/binary"
	"testing"

	"github.com/parquet-go/parquet-go/format"
)

func TestOneLongListDoesNotGrowTheDictionary(t *testing.T) {
	codec, err := NewCodec("snappy", 0)
	var w Writer
	w.Reset(Settings{Leaf: Leaf{Type: format.Int64, Width: 8, MaxDef: 1, MaxRep: 1}, Codec: codec, PageBytes: 1 << 20, PageRows: 20_000, DictionaryBytes: 2 << 20})
	for _, entries := range []int{3, 4 * longRow} {
		page := Page{Rep: Fill([]byte{}, entries, 1), Def: Fill([]byte{}, entries, 1), Values: &Values{Width: 8}}
		page.Rep[0] = 0
		for i := range entries {
			page.Values.Data = binary.LittleEndian.AppendUint64(page.Values.Data, uint64(i))
		}
		if err == nil {
			err = w.Write(&page)
		}
	}
	if err != nil || w.dictionary.Len() > 3 {
		t.Fatalf("the dictionary has %d values: %v", w.dictionary.Len(), err)
	}
	if chunk, rows, err := w.Finish(); err != nil || rows != 2 || chunk.Stats.Entries != 3+4*longRow {
		t.Errorf("it wrote %d rows: %v", rows, err)
	}
}
