package engine

import "testing"

// Tables hold these spellings.
func TestNamesOfSortedFilesAreReadAsWritten(t *testing.T) {
	const run = "0b5c1e0e-6d6c-4f0e-9d1c-3f6a1b2c3d4e"
	for name, want := range map[string]SortedFile{
		"icetender-run1-" + run + "-1767225600-00000000000000ff-00002.parquet":                       {Run: run, Written: 1767225600, Series: 255, Number: 2},
		"icetender-run1-" + run + "-0-00000000000000ff-00001-001767225600x0000abcd-1f-fffff.parquet": {Run: run, Series: 255, Number: 1, Curve: "001767225600x0000abcd", From: 31, End: 1<<20 - 1},
	} {
		if got, own := ParseSortedFile("s3://lake/t/data/sorted-v1-d14000373807/k=1/0101-" + name); !own || got != want || want.Name() != name {
			t.Errorf("%s is read as %+v, and written as %s", name, got, want.Name())
		}
	}
	if got, own := ParseSortedFile("s3://lake/t/data/sorted-v1-d14000373807/00003-17-" + run + "-0-00001.parquet"); own || got != (SortedFile{Run: run}) {
		t.Errorf("Spark's file is read as %+v", got)
	}
}
