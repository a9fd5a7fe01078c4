// Package gctest builds tables for the tests of snapshot expiry, orphan cleanup and ownership. None of those reads a
// data file, so a table here has real metadata and manifests, and data files of a few bytes.
package gctest

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"icetender/internal/model/units"
)

// Day is the unit of the ages of snapshots.
const Day = units.Day

// Now is the time of every run. It is ahead of the clock, so every file is old unless a test says otherwise.
var Now = time.Now().Add(10 * Day).Truncate(time.Millisecond)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Same compares a list with what is wanted, in any order.
func Same[T any](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	order := cmpopts.SortSlices(func(a, b T) bool { return fmt.Sprint(a) < fmt.Sprint(b) })
	if diff := cmp.Diff(want, got, order, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Object is a JSON object in table metadata.
type Object = map[string]any
