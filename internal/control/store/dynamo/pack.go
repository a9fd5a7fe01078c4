package dynamo

import (
	"bytes"
	"compress/flate"
	_ "embed" // for the dictionary
	"io"
	"sync"
)

// DynamoDB charges for each KB that is written, so a body that might take its item past the first is deflated. Records
// are too short to compress well by themselves, and so they share a dictionary of the text that they have in common.

// dictionary is a stored format: items cannot be read with any other. A new one needs a new item format.
//
//go:embed dictionary2.txt
var dictionary []byte

// plainBytes leaves room in the first KB for an item's keys and other attributes.
const plainBytes = 600

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriterDict(nil, flate.BestCompression, dictionary) // Only an invalid level fails.
	return w
}}

// pack returns nil for a body that is best stored as it is.
func pack(body []byte) []byte {
	if len(body) <= plainBytes {
		return nil
	}
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	var packed bytes.Buffer
	w.Reset(&packed)
	if _, err := w.Write(body); err != nil || w.Close() != nil || packed.Len() >= len(body) {
		return nil
	}
	return packed.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	return io.ReadAll(flate.NewReaderDict(bytes.NewReader(packed), dictionary))
}
