package native

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/engine"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/storage/drivers"
)

// checkSort sorts a case's files in little memory. It leaves for check.py the outputs, and the place of each of their rows
// among the live rows of the inputs.
func (c testCase) checkSort(t *testing.T, folder string) {
	described, group := c.inputs(drivers.New(nil), folder)
	scratch := &spill.Space{Folder: t.TempDir(), Limit: 64 << 20}
	described.Resources, group.Sorting = NewResources(max(1<<20, 40*group.bytes()/int64(len(group.Inputs))), 2, scratch), &engine.Sorting{Run: uuid.NewString()}
	plan := engine.Plan{Operation: engine.Sort, Sizes: c.sizes(), Order: engine.Order{Folder: "sorted"}}
	if l, err := newLayout(c.Schema); err == nil {
		for _, leaf := range slices.Backward(l.leaves) {
			if leaf.rep == 0 && len(plan.Order.Fields) < 2 {
				plan.Order.Fields = append(plan.Order.Fields, engine.SortField{SourceID: leaf.ID, Transform: "identity", Direction: table.SortDESC})
			}
		}
	}
	r, err := New(described, plan)
	var result engine.Result
	if err == nil {
		defer r.Close()
		result, err = r.Rewrite(t.Context(), group, func(int64, int64) {})
	}
	if c.checkError(t, err); scratch.Room() != scratch.Limit {
		t.Errorf("the sort has not freed %d bytes of scratch space", scratch.Limit-scratch.Room())
	}
	if err != nil {
		return
	}
	checkDividedSort(t, r, group, result.Rows())
	var sorted struct {
		Outputs []map[string]any `json:"outputs"`
		Places  []int64          `json:"places"`
	}
	for _, f := range result.Files {
		sorted.Outputs = append(sorted.Outputs, map[string]any{"path": f.Path, "stats": f.Metrics.Decode()})
	}
	for number, err := range result.Origins {
		sorted.Places = append(sorted.Places, must(number, err))
	}
	numbers := slices.Sorted(slices.Values(sorted.Places))
	for i, number := range sorted.Places {
		place, _ := slices.BinarySearch(numbers, number)
		sorted.Places[i] = int64(place)
	}
	must(0, os.WriteFile(filepath.Join(folder, "sorted.json"), must(json.Marshal(sorted)), 0o600))
}

// checkDividedSort sorts the same rows in three ranges, with a share for each input.
func checkDividedSort(t *testing.T, r *Rewriter, group Group, rows int64) {
	const ranges = 3
	var shares []Share
	var sample []SampledRow
	var first int64
	for i, input := range group.Inputs {
		share := Share{group, first}
		share.Inputs, first = group.Inputs[i:i+1], first+input.Records
		shares, sample = append(shares, share), append(sample, must(r.Sample(t.Context(), share, 2))...)
	}
	division := must(r.Divide(t.Context(), group, sample, sample, ranges))
	var parcels [ranges][][]byte
	var read, written []Account
	for _, share := range shares {
		account, _, err := r.Scatter(t.Context(), share, division, func(keyRange int, parcel []byte) error {
			parcels[keyRange] = append(parcels[keyRange], slices.Clone(parcel))
			return nil
		})
		read = append(read, must(account, err))
	}
	for _, some := range parcels {
		result, account, err := r.Collect(t.Context(), group, division, func(yield func([]byte, error) bool) {
			for i := 0; i < len(some) && yield(some[i], nil); i++ {
			}
		})
		written, rows = append(written, must(account, err)), rows-result.Rows()
		must(0, r.table.Files.Delete(t.Context(), result.Paths()))
	}
	if err := r.Reconcile(group, read, written); err != nil || rows != 0 {
		t.Errorf("divided by key range, the sort has %d rows fewer: %v", rows, err)
	}
}
