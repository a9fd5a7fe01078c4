package native

import (
	"context"

	"golang.org/x/sync/semaphore"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/manifest"
)

// These bound what is live in memory. The heap may reach twice that before it is collected.
const (
	// processBytes is shared by all the groups that the process is rewriting.
	processBytes = 352 << 20
	// A file of up to wholeFileBytes is read in one request, and a group reads windowBytes of them ahead.
	wholeFileBytes = 16 << 20
	windowBytes    = 48 << 20
	// mergeBytes of small row groups become one. A row group of copyBytes is worth keeping as it is.
	mergeBytes = 12 << 20
	copyBytes  = 4 << 20
	// pipelineBytes is the input that one group has between reading and writing: enough to keep six cores busy.
	pipelineBytes = 3 * mergeBytes
	// A row group that is well over rowGroupBytes is cut, as is one that has deletes and over maskRows rows.
	rowGroupBytes = 128 << 20
	maskRows      = 32 << 20
	// encodedBytes is the most that one new row group may take, since it is built in memory.
	encodedBytes = 256 << 20
	// keyBytes of equality delete keys are held at a time.
	keyBytes = 64 << 20
	// uploadBytes is set aside for the parts of a new file that are still being uploaded.
	uploadBytes = 64 << 20
	// chunkBytes is about what a chunk's metadata takes once parsed.
	chunkBytes  = 512
	maxRequests = 64
)

var (
	memory = semaphore.NewWeighted(processBytes)
	// There are more encoders than cores, since some wait for ranged reads.
	encoders = semaphore.NewWeighted(int64(parquet.Cores + 2))
	requests = semaphore.NewWeighted(maxRequests)
)

// Reserve waits until the process has memory for rewriting a group.
func Reserve(ctx context.Context, group Group) (release func(), err error) {
	share := footprint(group)
	if err := memory.Acquire(ctx, share); err != nil {
		return nil, err
	}
	return func() { memory.Release(share) }, nil
}

// footprint estimates the most that rewriting a group holds in memory.
func footprint(group Group) int64 {
	var total, largest, rows, keys, positions int64
	for _, input := range group.Inputs {
		size := input.Size
		total, largest, rows = total+size+16*chunkBytes, max(largest, size), rows+input.Records
	}
	for _, input := range group.Deletes {
		if input.Content == manifest.EqualityDeletes {
			keys += 80*input.Records + input.Size
		} else {
			positions += 2*input.Records + input.Size
		}
	}
	inFlight := max(pipelineBytes*3/2, min(largest, rowGroupBytes)*5/4+mergeBytes)
	data := min(2*total, windowBytes+inFlight+uploadBytes)
	deletes := min(keys, keyBytes+windowBytes) + min(positions, rows/8+windowBytes)
	return min(processBytes, 1<<20+data+deletes)
}
