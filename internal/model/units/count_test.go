package units_test

import (
	"testing"

	"icetender/internal/model/units"
)

func TestNounsAgreeWithTheirNumbers(t *testing.T) {
	for want, got := range map[string]string{
		"0 files": units.Count(0, "file"), "1 policy": units.Count(1, "policy"), "2 policies": units.Count(2, "policy"),
		"2 days": units.Count(2, "day"), "1200 delete files": units.Count(1200, "delete file"), "1,200 files": units.GroupedCount(1200, "file"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
