// Package memlimit tunes the garbage collector for a process that shares its machine.
package memlimit

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// leastLimit holds a typical rewrite's buffers with room for garbage.
	leastLimit = 160 << 20
	// mostGarbage is the room that a large heap gets, unless a fifth of its size is more.
	mostGarbage = 160 << 20
	// overhead is for stacks, the collector's own structures and fragmentation.
	overhead = 32 << 20
	// gcPercent lets a small heap grow with few collections. The memory limit restrains a larger one.
	gcPercent = 300
)

// This package depends on no other, so it starts before iceberg-go, whose own start-up makes 30 MB of garbage.
func init() {
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// FollowHeap sets a soft memory limit for the process, unless GOMEMLIMIT does.
// The limit follows the live heap: a fixed one would have the collector thrash on a table whose
// metadata alone is near it.
func FollowHeap() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	followLiveHeap(struct{}{})
}

func followLiveHeap(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	size := int64(live[0].Value.Uint64())
	debug.SetMemoryLimit(max(leastLimit, size+max(min(size/2, mostGarbage), size/5)+overhead))
	// The next collection frees this object, and so calls us again.
	runtime.AddCleanup(new([32]byte), followLiveHeap, struct{}{})
}
