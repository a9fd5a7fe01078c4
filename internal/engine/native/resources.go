package native

import (
	"cmp"
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/engine/spill"
	"icetender/internal/iceberg/manifest"
)

// These bound what is live in memory. The heap may reach twice that before it is collected.
const (
	// processBytes is shared by all the groups that the process is rewriting.
	processBytes = 352 << 20
	// A file of up to wholeFileBytes is read in one request, and a group reads windowBytes of them ahead.
	wholeFileBytes = 16 << 20
	windowBytes    = 48 << 20
	// Small row groups are merged into one of mergeBytes, or of columnBytes for each column of a wide table, up to
	// wideMergeBytes. A row group of copyBytes is worth keeping as it is.
	mergeBytes     = 12 << 20
	columnBytes    = 64 << 10
	wideMergeBytes = 48 << 20
	copyBytes      = 4 << 20
	// decodedBytes is the most that merged row groups take before compression, which bounds their dictionaries.
	decodedBytes = 64 << 20
	// A group has the input of piecesAtOnce merged row groups between reading and writing, which keeps six cores busy.
	piecesAtOnce = 3
	// A row group that is well over rowGroupBytes is cut, as is one that has deletes and over maskRows rows.
	rowGroupBytes = 128 << 20
	maskRows      = 32 << 20
	// encodedBytes is the most that one new row group may take, since it is built in memory.
	encodedBytes = 256 << 20
	// uploadBytes is set aside for the parts of a new file that are still being uploaded.
	uploadBytes = 64 << 20
	// chunkBytes is about what a chunk's metadata takes once parsed.
	chunkBytes = 512
	// pageBytes is shared by the tasks that decode more than parquet.UsualBytes at a time.
	pageBytes   = 192 << 20
	maxRequests = 64
	// A sort has at most mostSortBytes of input. The numbers of all sorted rows may take originBytes before they are spilled.
	mostSortBytes = 16 << 30
	originBytes   = 8 << 20
)

var requests = semaphore.NewWeighted(maxRequests)

// Resources are the memory, the cores and the scratch space that some rewrites share.
type Resources struct {
	memoryBytes int64
	// memory is reserved by whole groups. pages and rows are taken as they are needed, by large pages and by sorts.
	memory, pages, rows *semaphore.Weighted
	// There are more tasks than cores, since some wait for ranged reads.
	taskCount int
	tasks     *semaphore.Weighted
	scratch   *spill.Space
}

// NewResources takes the bytes that buffers may hold, apart from pages of unusual size.
func NewResources(memoryBytes int64, cores int, scratch *spill.Space) *Resources {
	r := &Resources{
		memoryBytes: memoryBytes, memory: semaphore.NewWeighted(memoryBytes), pages: semaphore.NewWeighted(pageBytes),
		taskCount: cores + 2, tasks: semaphore.NewWeighted(int64(cores + 2)), scratch: scratch,
	}
	r.rows = semaphore.NewWeighted(r.rowsBytes())
	return r
}

var ofProcess = NewResources(processBytes, parquet.Cores, new(spill.Space))

func (r *Resources) orDefault() *Resources { return cmp.Or(r, ofProcess) }

// keyBytes is the most that a table of delete keys takes, and rowBytes the most that a rowStore keeps in memory.
func (r *Resources) keyBytes() int64 { return r.memoryBytes / 4 }
func (r *Resources) rowBytes() int64 { return r.memoryBytes / 8 }

// rowsBytes is shared by the batches and the slabs of all sorts, which are at most batchBytes and about slabBytes each.
func (r *Resources) rowsBytes() int64  { return r.memoryBytes * 3 / 4 }
func (r *Resources) batchBytes() int64 { return r.rowsBytes() / 3 }
func (r *Resources) slabBytes() int64  { return r.rowsBytes() / 5 }

// usualBatch is the size of batches in a sort of so many decoded bytes. Small batches stay in the processor's cache, and
// large ones leave fewer chains to merge.
func (r *Resources) usualBatch(total int64) int64 {
	return min(max(int64(math.Sqrt(float64(total)*float64(r.batchBytes())/512)), r.batchBytes()/4), r.batchBytes())
}

// sortsAtOnce is how many batches or slabs of one sort are worked on. More would only crowd the processor's cache.
func (r *Resources) sortsAtOnce() int { return max(2, r.taskCount/2) }

// blockBytes is the size, before packing, of the blocks of a chain that has some share of a sort's rows.
func (r *Resources) blockBytes(share float64) int64 {
	return min(max(int64(share*float64(r.rowsBytes())/12), r.rowsBytes()>>12), 2<<20)
}

// mergeMemory is the most that a merge holds of its chains.
func (r *Resources) mergeMemory() int64 { return r.rowsBytes() }

// heldBytes is how much of a sort's blocks stays in memory.
func (r *Resources) heldBytes(group Group) int64 {
	return min(6*group.bytes(), r.memoryBytes/6)
}

// sortBytes is the most input of one sort. Its blocks take somewhat more scratch space than that, once they are compressed.
func (r *Resources) sortBytes() int64 {
	return min(max(r.scratch.Room()*3/5, r.memoryBytes/24), mostSortBytes)
}

// reserveRows waits until a sort may have so many bytes, or all of rowsBytes. It is safe to call release twice.
func (r *Resources) reserveRows(ctx context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, r.rowsBytes())
	if err := r.rows.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { r.rows.Release(bytes) }), nil
}

// reserve waits until there is so much memory, or all of it.
func (r *Resources) reserve(ctx context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, r.memoryBytes)
	if err := r.memory.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	return func() { r.memory.Release(bytes) }, nil
}

// footprint estimates the most that rewriting a group holds in memory.
func (r *Resources) footprint(group Group, columns int) int64 {
	var total, largest int64
	for _, input := range group.Inputs {
		total, largest = total+input.Size+int64(columns)*chunkBytes, max(largest, input.Size)
	}
	merged := mergeSizeFor(columns)
	inFlight := max(merged*9/2, min(largest, rowGroupBytes)*5/4+merged)
	bytes := 1<<20 + min(2*total, windowBytes+inFlight+uploadBytes) + r.deletesFootprint(group)
	if group.Sorting != nil {
		bytes += r.heldBytes(group) + sortFootprint(group, columns)
	}
	return bytes
}

// sortFootprint estimates what a group's rows take once they are decoded.
func sortFootprint(group Group, columns int) int64 {
	return 4*group.bytes() + group.Rows()*(sortItemBytes+int64(columns)*parquet.SlotBytes)
}

func mergeSizeFor(columns int) int64 {
	return min(max(mergeBytes, int64(columns)*columnBytes), wideMergeBytes)
}

// deletesFootprint estimates the most that finding a group's deleted rows holds in memory.
func (r *Resources) deletesFootprint(group Group) int64 {
	var keys, stored, positions int64
	for _, deletes := range group.Deletes {
		if stored += deletes.Size; deletes.Content == manifest.EqualityDeletes {
			keys += deletes.Records
		} else {
			positions += deletes.Records
		}
	}
	for _, deletes := range group.Global {
		keys, stored = keys+deletes.Records, stored+deletes.Size
	}
	return min(keys*keySlotBytes*3/2, r.keyBytes()) + min(stored, windowBytes) + min(2*(keys+positions), group.Rows()/8)
}

// task is one goroutine's share of the cores, and of the memory for large pages.
type task struct {
	ctx       context.Context
	resources *Resources
	occupies  bool
	// decoded is the large buffers that it has, and held how much of Resources.pages it has for them.
	decoded, held int64
}

func (r *Resources) newTask(ctx context.Context) *task { return &task{ctx: ctx, resources: r} }

// occupy waits for a core.
func (t *task) occupy() error {
	err := t.resources.tasks.Acquire(t.ctx, 1)
	t.occupies = err == nil
	return err
}

// grow waits until the task may have more bytes decoded. Converting and encoding values can take as much again.
func (t *task) grow(bytes int) error {
	t.decoded += int64(bytes)
	wanted := min(2*t.decoded, pageBytes)
	if wanted <= t.held {
		return nil
	}
	// To wait while holding some could leave two tasks waiting for each other.
	t.resources.pages.Release(t.held)
	t.held = 0
	if err := t.resources.pages.Acquire(t.ctx, wanted); err != nil {
		return err
	}
	t.held = wanted
	return nil
}

// vacate gives up the core.
func (t *task) vacate() {
	if t.occupies {
		t.resources.tasks.Release(1)
	}
	t.occupies = false
}

func (t *task) end() {
	t.resources.pages.Release(t.held)
	t.vacate()
}
