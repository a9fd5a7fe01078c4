package catalog

import (
	"maps"
	"slices"
	"testing"

	"icetender/internal/model/policy"
)

func TestEveryKindOfCatalogCanBeOpened(t *testing.T) {
	if got, want := slices.Sorted(maps.Keys(openers)), slices.Sorted(slices.Values(policy.KindNames())); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
