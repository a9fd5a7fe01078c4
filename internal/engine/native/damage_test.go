package native

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
)

// damaged serves other bytes for one file, and stores nothing.
type damaged struct {
	storage.FS
	path string
	data []byte
}

func (d damaged) Read(ctx context.Context, path string) ([]byte, error) {
	if path == d.path {
		return d.data, nil
	}
	return d.FS.Read(ctx, path)
}

func (damaged) Create(context.Context, string) (storage.Writer, error) {
	return nowhere{io.Discard}, nil
}

type nowhere struct{ io.Writer }

func (nowhere) Close() error { return nil }
func (nowhere) Abort()       {}

// testDamage changes one byte of a file at a time. Without checksums a changed value cannot be noticed, but
// the rewrite must not crash, and must fail or keep the number of rows.
func testDamage(t *testing.T, folder string) {
	c, rounds, failures := readCase(folder), 400, 0
	if os.Getenv("ICETENDER_SOAK") != "" {
		rounds = 12_000
	}
	path, random := c.Inputs[0].Path, rand.New(rand.NewPCG(1, 0))
	sound := must(os.ReadFile(path))
	for round := range rounds {
		data := bytes.Clone(sound)
		data[random.IntN(len(data))] ^= byte(1 + random.IntN(255))
		result, err := c.rewrite(t, damaged{drivers.New(nil), path, data}, folder)
		if err != nil {
			failures++
		} else if result.Files[0].Records != c.Inputs[0].Records-1 {
			t.Fatalf("round %d wrote %d rows", round, result.Files[0].Records)
		}
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}
