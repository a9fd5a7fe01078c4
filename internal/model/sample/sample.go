// Package sample holds a table's health at one metadata version, read from metadata alone.
package sample

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Version identifies one state of one table.
type Version struct {
	UUID             string `json:"uuid"`
	MetadataLocation string `json:"metadataLocation"`
	// SnapshotID is the head of main, or 0 when the table has no snapshot.
	SnapshotID int64 `json:"snapshotId,string"`
}

// Counts are the figures that a run shows before and after each step. All but Snapshots describe the head of main.
type Counts struct {
	DataFiles   int64 `json:"dataFiles"`
	DeleteFiles int64 `json:"deleteFiles"`
	Manifests   int64 `json:"manifests"`
	Snapshots   int64 `json:"snapshots"`
	// Bytes and Records are those of the data files, before deletes are applied.
	Bytes   int64 `json:"bytes"`
	Records int64 `json:"records"`
}

// FileSizes are the sizes that a table's data files are measured against. They come from its compaction policy or, if
// it has none, from the table's properties.
type FileSizes struct {
	TargetFileBytes int64 `json:"targetFileBytes"`
	// MinFileBytes is 0 unless a policy sets a size of its own under which files are small.
	MinFileBytes int64 `json:"minFileBytes,omitempty"`
	// SortColumns are those that a policy orders the rows by, as JoinColumns spells them.
	SortColumns string `json:"sortColumns,omitempty"`
}

// JoinColumns makes one text of some names, so that FileSizes can be compared.
func JoinColumns(names []string) string { return strings.Join(names, "\n") }

// Columns are the names in SortColumns.
func (s FileSizes) Columns() []string {
	return strings.FieldsFunc(s.SortColumns, func(r rune) bool { return r == '\n' })
}

// SmallBelow is the size under which a file is small and worth merging. The default is Iceberg's: 75% of the target.
func (s FileSizes) SmallBelow() int64 { return cmp.Or(s.MinFileBytes, s.TargetFileBytes*3/4) }

// SizeBounds are the upper bounds of all but the last bucket of a Sample's Histogram.
var SizeBounds = [...]int64{64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20, 128 << 20, 256 << 20, 512 << 20, 1 << 30}

// MaxWorst limits the length of Sample.Worst, which keeps a stored sample small.
const MaxWorst = 10

// Sample is a table's health.
type Sample struct {
	Version
	Counts
	FormatVersion int   `json:"formatVersion"`
	Partitions    int64 `json:"partitions"`
	FileSizes
	// SmallFiles are the data files that FileSizes calls small.
	SmallFiles int64 `json:"smallFiles"`
	// ExcessFiles are the data and delete files beyond the fewest that could hold each partition at that target.
	ExcessFiles    int64                      `json:"excessFiles"`
	DeleteRecords  int64                      `json:"deleteRecords"`
	OldestSnapshot time.Time                  `json:"oldestSnapshot,omitzero"`
	NewestSnapshot time.Time                  `json:"newestSnapshot,omitzero"`
	Histogram      [len(SizeBounds) + 1]int64 `json:"histogram"`
	// Worst are the partitions with the most excess files, worst first.
	Worst []Partition `json:"worstPartitions,omitempty"`
	// Pruning has an entry for each column that the policy or the table orders rows by, up to MaxPruning.
	Pruning []Pruning `json:"pruning,omitempty"`
}

// MaxPruning limits the length of Sample.Pruning.
const MaxPruning = 8

// Pruning says how well the files' bounds serve a filter for one value of a column.
type Pruning struct {
	Column string `json:"column"`
	// Share is the part of the table's bytes, from 0 to 1, that such a filter must read on average.
	Share float64 `json:"share"`
}

// PruningChange is a column's Share before and after a step.
type PruningChange struct {
	Column string  `json:"column"`
	Before float64 `json:"before"`
	After  float64 `json:"after"`
}

// PruningChanges pairs the columns that two samples have in common.
func PruningChanges(before, after []Pruning) (changes []PruningChange) {
	for _, was := range before {
		if i := slices.IndexFunc(after, func(is Pruning) bool { return is.Column == was.Column }); i >= 0 {
			changes = append(changes, PruningChange{was.Column, was.Share, after[i].Share})
		}
	}
	return changes
}

// Partition is one partition's health.
type Partition struct {
	Path        string `json:"path"`
	DataFiles   int64  `json:"dataFiles"`
	SmallFiles  int64  `json:"smallFiles"`
	DeleteFiles int64  `json:"deleteFiles"`
	Bytes       int64  `json:"bytes"`
}
