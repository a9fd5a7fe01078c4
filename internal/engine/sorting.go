package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
)

// Order is how rows are arranged.
type Order struct {
	Fields []SortField
	// Columns are the full names of the fields' source columns.
	Columns []string
	// Folder is where the outputs go, below the table's data folder. It is empty in bin-packing.
	Folder string
	// SortOrderID is set if Fields are the table's sort order of that id. An output claims it only where that is true.
	SortOrderID *int
}

// SortField is one field of a sort order, as table metadata spells it.
type SortField struct {
	SourceID  int                 `json:"source-id"`
	Transform string              `json:"transform"`
	Direction table.SortDirection `json:"direction"`
	NullOrder table.NullOrder     `json:"null-order"`
}

// Sorting says how a group's rows are arranged in the plan's Order, and which sorted run they become.
type Sorting struct {
	// Run and Written are for the outputs' names, as in SortedFile.
	Run     string
	Written int64
	// Cut, unless empty, is a key of the package keyrange. The rows from that value of the field CutField on, or from that
	// position on a curve, get files of their own in the run Tail.
	Cut      []byte
	CutField int
	Tail     string
	// Curve, unless empty, names a curve that later groups will use too. It is read from the footer of CurveIn or, if
	// that is nil, drawn over the rows of CurveOver. Any other group has a curve of its own.
	Curve     string
	CurveIn   *manifest.Entry
	CurveOver []*manifest.Entry
	// IntoSpec, unless nil, is the partition spec of the outputs.
	IntoSpec *int
}

// MustSort is false for a group that is not sorted, or only because bin-packing would like to keep the table's order.
func (p Plan) MustSort(g Group) bool {
	return g.Sorting != nil && (p.Order.Folder != "" || g.Sorting.IntoSpec != nil)
}

// Ordered describes a sort's result, as in "sorted by day DESC, bucket(4, id)".
func (p Plan) Ordered() string {
	how := map[Operation]string{ZOrder: "z-ordered by ", Hilbert: "in Hilbert order by "}[p.Operation]
	if how == "" {
		how = "sorted by "
	}
	terms := slices.Clone(p.Order.Columns)
	for i, f := range p.Order.Fields {
		if kind, width, has := strings.Cut(strings.TrimSuffix(f.Transform, "]"), "["); has {
			terms[i] = fmt.Sprintf("%s(%s, %s)", kind, width, terms[i])
		} else if kind != "identity" {
			terms[i] = fmt.Sprintf("%s(%s)", kind, terms[i])
		}
		if f.Direction == table.SortDESC {
			terms[i] += " DESC"
		}
		if (f.Direction == table.SortDESC) == (f.NullOrder == table.NullsFirst) {
			terms[i] += " " + strings.ToUpper(strings.ReplaceAll(string(f.NullOrder), "-", " "))
		}
	}
	return how + strings.Join(terms, ", ")
}

// SortedFile is what the name of a sort's output says. Iceberg has no tags for files, so the name is a stored format.
type SortedFile struct {
	// Run is the UUID of its sorted run.
	Run string
	// Written is when the newest of its rows was committed, in Unix seconds, or 0 if that is not known.
	Written int64
	// Series is shared by the files that were written one after another, and Number counts them.
	Series uint64
	Number int
	// Curve is as in Sorting. From is then the position of the file's first row, and End that of its series' last.
	Curve     string
	From, End uint64
}

// Name is the file's name.
func (f SortedFile) Name() string {
	name := fmt.Sprintf("icetender-run1-%s-%d-%016x-%05d", f.Run, f.Written, f.Series, f.Number)
	if f.Curve != "" {
		name += fmt.Sprintf("-%s-%x-%x", f.Curve, f.From, f.End)
	}
	return name + ".parquet"
}

const uuidForm = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`

var (
	ownName = regexp.MustCompile(`icetender-run1-(` + uuidForm + `)-(\d+)-([0-9a-f]{16})-(\d+)(?:-(\w+)-([0-9a-f]+)-([0-9a-f]+))?\.parquet$`)
	// Spark puts one UUID in the names of all the files of a rewrite.
	sparkName = regexp.MustCompile(`^.*(` + uuidForm + `)`)
)

// ParseSortedFile reads the name in a path. own is false if the native engine did not write the file, of which at most
// the run is then known.
func ParseSortedFile(path string) (f SortedFile, own bool) {
	name := path[strings.LastIndexByte(path, '/')+1:]
	parts := ownName.FindStringSubmatch(name)
	if parts == nil {
		if parts = sparkName.FindStringSubmatch(name); parts != nil {
			f.Run = parts[1]
		}
		return f, false
	}
	number := func(i, base int) uint64 {
		n, _ := strconv.ParseUint(parts[i], base, 64)
		return n
	}
	return SortedFile{parts[1], int64(number(2, 10)), number(3, 16), int(number(4, 10)), parts[5], number(6, 16), number(7, 16)}, true
}
