package ownership

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/disk"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/table"
	"icetender/internal/maintenance/gc"
)

// A file's stem is its folder, less the parts that writers make up by the thousand: the partitions at its end, and
// the hashes of Iceberg's object storage layout. So a table has few stems, and two tables that name one file have
// its stem in common. A stem that ends in below stands for all that begin with it.
const below = "*"

// relativeStem stands for imported files with relative paths. Their folder depends on where the reader is started,
// so it could be any.
const relativeStem = "."

// maxStems is the most that a table has. Past it they are made shorter, which only widens the search.
const maxStems = 256

func stemOf(id string) string {
	folder := withoutPartitions(id)
	root := rootOf(folder)
	var stem strings.Builder
	stem.WriteString(root)
	for part := range strings.SplitAfterSeq(folder[len(root):], "/") {
		if !isHash(strings.TrimSuffix(part, "/")) {
			stem.WriteString(part)
		}
	}
	return stem.String()
}

// withoutPartitions is a file's folder, less those at its end that are named as partitions are.
func withoutPartitions(id string) string {
	folder, _ := path.Split(id)
	for parent := range parents(folder) {
		if !strings.Contains(folder[len(parent):], "=") {
			break
		}
		folder = parent
	}
	return folder
}

// rootOf is a folder's bucket, or the disk's root.
func rootOf(folder string) string {
	start := 0
	if at := strings.Index(folder, "://"); at >= 0 {
		start = at + len("://")
	}
	return folder[:start+strings.IndexByte(folder[start:], '/')+1]
}

// parents are the folders above a file or a folder, nearest first.
func parents(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end, least := len(id)-2, len(rootOf(id))-1; end >= max(least, 0); end-- {
			if id[end] == '/' && !yield(id[:end+1]) {
				return
			}
		}
	}
}

// isHash knows the three spellings that Iceberg's Java library has had: binary, hexadecimal, and four bytes in base 64.
func isHash(part string) bool {
	only := func(set string) bool { return strings.Trim(part, set) == "" }
	switch len(part) {
	case 4:
		return only("01")
	case 8:
		return only("0123456789abcdef")
	case 6:
		return strings.ContainsRune("AQgw", rune(part[5])) && !strings.ContainsAny(part, "=.")
	}
	return false
}

// stems collects those of a table's files. Its add is safe for concurrent use.
type stems struct {
	ids drivers.Identities
	// skipped is a folder whose own files are left out.
	skipped string
	// location is the table's, as the table spells it.
	location string

	mu  sync.Mutex
	set map[string]bool
	// last is the folder of the file before.
	last string
}

func newStems(t *table.Table, known []string) *stems {
	s := &stems{skipped: gc.Folder(catalog.MetadataFolder(t.Metadata)), location: storage.AsFolder(t.Metadata.Location()), set: map[string]bool{}}
	for _, stem := range known {
		s.set[stem] = true
	}
	return s
}

func (s *stems) add(file string) {
	id := s.ids.Of(file)
	folder, _ := path.Split(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, relative := disk.Relative(file); relative && !strings.HasPrefix(file, s.location) {
		s.set[relativeStem] = true
	}
	if folder == s.last || folder == s.skipped {
		return
	}
	s.last = folder
	stem := stemOf(id)
	if slices.ContainsFunc(covers(stem), func(cover string) bool { return s.set[cover] }) {
		return
	}
	for s.set[stem] = true; len(s.set) > maxStems && s.shorten(); {
	}
}

// covers are the stems under which a table that has the given one may be found.
func covers(stem string) []string {
	all := []string{stem, stem + below}
	for parent := range parents(stem) {
		all = append(all, parent+below)
	}
	return all
}

// shorten takes one part off the deepest stems, and reports whether any had one to lose.
func (s *stems) shorten() (shortened bool) {
	deepest := 0
	for stem := range s.set {
		deepest = max(deepest, strings.Count(stem[len(rootOf(stem)):], "/"))
	}
	for _, stem := range s.list() {
		if deepest > 0 && strings.Count(stem[len(rootOf(stem)):], "/") == deepest {
			delete(s.set, stem)
			for parent := range parents(strings.TrimSuffix(stem, below)) {
				s.set[parent+below], shortened = true, true
				break
			}
		}
	}
	return shortened
}

func (s *stems) list() []string { return slices.Sorted(maps.Keys(s.set)) }
