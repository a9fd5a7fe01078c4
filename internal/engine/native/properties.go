package native

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/twmb/murmur3"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/table"
	"icetender/internal/outcome"
)

// writing is what the table's properties say of its new files.
type writing struct {
	codec         parquet.Codec
	rowGroupBytes int64
	// columns and modes have an entry for each leaf of the layout.
	columns []parquet.Settings
	modes   []mode
	// uncounted marks the leaves of which no statistics are to be kept.
	uncounted []bool
	footer    map[string]string
	place     place
}

// properties reads table properties, and keeps the error for the first value that is not valid.
type properties struct {
	values map[string]string
	err    error
}

func (p *properties) number(key string, otherwise float64) float64 {
	return p.parse(key, p.values[key], otherwise)
}

func (p *properties) parse(key, text string, otherwise float64) float64 {
	if text = strings.TrimSpace(text); text == "" {
		return otherwise
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil && p.err == nil {
		p.err = outcome.Refuse(outcome.CodeBadTableProperty, "the table property %s is %q, but it must be a number", key, text)
	}
	return n
}

// column looks a column's own property up by its full name, and then without the "element" and "value" that
// Iceberg lets users leave out above a struct.
func (p *properties) column(prefix string, f *field) string {
	var short []string
	for i, part := range f.path {
		if i == 0 || part.kind != structKind || f.path[i-1].kind < listKind || part.Name == "key" {
			short = append(short, part.Name)
		}
	}
	return cmp.Or(p.values[prefix+f.fullName], p.values[prefix+strings.Join(short, ".")])
}

func flag(text string, otherwise bool) bool {
	if text = strings.TrimSpace(text); text == "" {
		return otherwise
	}
	return strings.EqualFold(text, "true")
}

func newWriting(table Table, l *layout) (w writing, err error) {
	const prefix = "write.parquet."
	p := &properties{values: table.Properties}
	for _, key := range []string{"encryption.key-id", "write.location-provider.impl"} {
		if p.values[key] != "" {
			return w, outcome.Unsupported(outcome.CodeUnsupportedFormat, "the table sets the property %s, which the native engine does not support", key)
		}
	}
	if stated := strings.TrimSpace(p.values["write.format.default"]); stated != "" && !strings.EqualFold(stated, parquetFormat) {
		return w, outcome.Unsupported(outcome.CodeUnsupportedFormat, "the table's write.format.default is %s, and the native engine writes only Parquet", stated)
	}
	name := cmp.Or(strings.TrimSpace(p.values[prefix+"compression-codec"]), "zstd")
	if w.codec, err = parquet.NewCodec(name, max(0, int(p.number(prefix+"compression-level", 0)))); err != nil {
		return w, outcome.Unsupported(outcome.CodeUnsupportedFormat, "the table property %scompression-codec cannot be followed: %v", prefix, err)
	}
	w.rowGroupBytes = int64(p.number(prefix+"row-group-size-bytes", rowGroupBytes))
	size := func(key string, otherwise, most float64) int {
		return int(min(max(p.number(prefix+key, otherwise), 1), most))
	}
	common := parquet.Settings{
		Codec:     w.codec,
		PageBytes: size("page-size-bytes", 1<<20, 8<<20),
		PageRows:  size("page-row-limit", 20000, 1<<20),
	}
	for _, leaf := range l.leaves {
		s := common
		s.Leaf, s.Text = leaf.leaf, leaf.Type.Equals(iceberg.PrimitiveTypes.String)
		// Readers of version 1 pages expect no dictionary of booleans, nor of fixed-length values.
		if s.Type != format.Boolean && s.Type != format.FixedLenByteArray &&
			flag(p.column(prefix+"dict-encoding-enabled.column.", leaf), flag(p.values["parquet.enable.dictionary"], true)) {
			s.DictionaryBytes, s.Elastic = size("dict-size-bytes", 2<<20, 8<<20), p.values[prefix+"dict-size-bytes"] == ""
		}
		if s.Type != format.Boolean && flag(p.column(prefix+"bloom-filter-enabled.column.", leaf), false) {
			const key = prefix + "bloom-filter-fpp.column."
			s.BloomBytes = size("bloom-filter-max-bytes", 1<<20, 16<<20)
			s.BloomFPP = min(max(p.parse(key+leaf.fullName, p.column(key, leaf), 0.01), 1e-9), 0.5)
		}
		w.columns, w.uncounted = append(w.columns, s), append(w.uncounted, !flag(p.column(prefix+"stats-enabled.column.", leaf), true))
	}
	w.modes, w.place = modes(p, l, table), newPlace(table)
	w.footer = map[string]string{"iceberg.schema": string(table.Written[table.Schema.ID])}
	return w, p.err
}

// place is where data files go. Paths are joined as text, since an object's key is never cleaned or decoded.
type place struct {
	root string
	// hashed spreads files over prefixes. context then names the table, if root is not inside it.
	hashed, folders bool
	context         string
}

func newPlace(t Table) place {
	location := strings.TrimRight(t.Location, "/")
	at := place{root: table.DataFolder(location, t.Properties), hashed: table.HashesPaths(t.Properties), folders: true}
	if at.hashed {
		at.folders = flag(t.Properties["write.object-storage.partitioned-paths"], true)
	}
	if at.hashed && !strings.HasPrefix(at.root, location) {
		at.context = path.Base(path.Dir(location)) + "/" + path.Base(location) + "/"
	}
	return at
}

func (p place) path(folder, name string) string {
	if folder != "" && p.folders {
		name = shortFolder(folder) + "/" + name
	}
	if !p.hashed {
		return p.root + "/" + name
	}
	bits := fmt.Sprintf("%020b", murmur3.StringSum32(name)&(1<<20-1))
	hash := bits[:4] + "/" + bits[4:8] + "/" + bits[8:12] + "/" + bits[12:]
	if p.context == "" && !p.folders {
		return p.root + "/" + hash + "-" + name
	}
	return p.root + "/" + hash + "/" + p.context + name
}

// A disk allows mostNameBytes in a name, and folderBytes leave room for the rest of an object's key.
const (
	mostNameBytes = 255
	folderBytes   = 600
)

// shortFolder cuts the names in a partition's folder that are too long. Readers take a file's partition from its manifest.
func shortFolder(folder string) string {
	names := strings.Split(folder, "/")
	most := mostNameBytes
	if len(folder) > folderBytes {
		most = max(min(most, folderBytes/len(names)), 16)
	}
	for i, name := range names {
		if len(name) > most {
			// The cut must not fall inside an escape.
			kept, _, _ := strings.Cut(name[most-11:most-9], "%")
			names[i] = fmt.Sprintf("%s%s-%08x", name[:most-11], kept, murmur3.StringSum32(name))
		}
	}
	return strings.Join(names, "/")
}
