package s3

import "testing"

// CopyInPartsOf lowers the size above which a copy goes in parts, for the length of a test.
func CopyInPartsOf(t *testing.T, size int64) {
	old := copyPartSize
	copyPartSize = size
	t.Cleanup(func() { copyPartSize = old })
}
