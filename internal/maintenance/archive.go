package maintenance

import (
	"context"
	"io"
)

// Archive keeps deletion plans and the ownership index: in a folder, or in the stack's bucket.
type Archive interface {
	// Put stores all of body under key, or nothing.
	Put(ctx context.Context, key string, body io.Reader) error
	// Open fails with fs.ErrNotExist for a key that is not there.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Remove takes a missing key as removed.
	Remove(ctx context.Context, key string) error
}
