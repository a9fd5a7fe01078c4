package parquet

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/parquet-go/parquet-go/format"
)

func randomDigits(random *rand.Rand, size, alphabet int) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte(random.IntN(alphabet))
	}
	return text
}

func TestFramesOfLiteralsAreZstd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{1, 11, leastCoded, 5000, zstdBlockBytes - 1, zstdBlockBytes, zstdBlockBytes + 1, 3*zstdBlockBytes + 700} {
		for _, alphabet := range []int{1, 2, 16, 250, 256} {
			text := randomDigits(random, size, alphabet)
			frame, _ := literalsOnly([]byte("stale"), text)
			if got, err := decompress(format.Zstd, nil, frame, size); err != nil || !bytes.Equal(got, text) {
				t.Errorf("%d bytes of %d kinds do not come back: %v", size, alphabet, err)
			}
			if alphabet == 16 && size >= 5000 && len(frame) > size*52/100 {
				t.Errorf("%d bytes of 4 bits each take %d", size, len(frame))
			}
		}
	}
}

func TestValuesThatBeginToRepeatAreSearchedAgain(t *testing.T) {
	codec, _ := NewCodec("zstd", 0)
	w := Writer{Settings: Settings{Codec: codec}}
	text := bytes.Repeat(randomDigits(rand.New(rand.NewPCG(1, 1)), 32, 16), 10_000)
	if frame, err := w.unlessItRepeats(nil, text); err != nil || len(frame) > len(text)/100 {
		t.Errorf("%d bytes take %d: %v", len(text), len(frame), err)
	}
}
