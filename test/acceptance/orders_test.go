package acceptance

import (
	"os"
	"testing"

	"icetender/internal/testkit/testbed"
)

// Each pass sorts by every type under each of its transforms, with NaN, -0.0, nulls and text that is not ASCII.
func TestSoakRowsAreSortedAsDuckDBSortsThem(t *testing.T) {
	t.Parallel()
	passes := "1"
	if os.Getenv("ICETENDER_SOAK") != "" {
		passes = "12"
	}
	for _, fault := range python[[]string](t, "orders.py", testbed.Binary(t), t.TempDir(), passes) {
		t.Error(fault)
	}
}
