package s3

import (
	"testing"

	"icetender/internal/backoff"
)

// CopyInPartsOf lowers the size above which a copy goes in parts, for the length of a test.
func CopyInPartsOf(t *testing.T, size int64) {
	old := copyPartSize
	copyPartSize = size
	t.Cleanup(func() { copyPartSize = old })
}

// RetryDeletesAtOnce takes away the pauses after a busy answer, for the length of a test.
func RetryDeletesAtOnce(t *testing.T) {
	old := deleteRetries
	deleteRetries = backoff.Policy{First: 1, Most: 1}
	t.Cleanup(func() { deleteRetries = old })
}
