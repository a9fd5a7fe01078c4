package ownership

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"icetender/internal/maintenance/gc"
	"icetender/internal/model/name"
)

const format = 1

// stored is one catalog's index, as gzipped JSON in the archive.
type stored struct {
	Format int `json:"format"`
	// Serial is new at each save.
	Serial string `json:"serial"`
	// Namespaces are keyed by their dotted names. The catalog itself is "".
	Namespaces map[string]*namespace `json:"namespaces"`
	// Roots are the namespaces of maintained tables whose parents cannot be listed.
	Roots [][]string `json:"roots,omitempty"`
}

func newStored() *stored { return &stored{Format: format, Namespaces: map[string]*namespace{}} }

// namespace is a namespace's last listing. A half that failed keeps what it last held, unused, for when it works again.
type namespace struct {
	Path            []string   `json:"path"`
	Checked         time.Time  `json:"checked"`
	Tables          []*entry   `json:"tables,omitempty"`
	TablesTrouble   *trouble   `json:"tablesTrouble,omitempty"`
	Children        [][]string `json:"children,omitempty"`
	ChildrenTrouble *trouble   `json:"childrenTrouble,omitempty"`
}

// entry is one table. It is replaced and never changed, since lookups share it.
type entry struct {
	// Parts are its name within the catalog.
	Parts   []string  `json:"name"`
	Checked time.Time `json:"checked,omitzero"`
	// Foreign is set for a table that is not Iceberg, of which only Homes is known.
	Foreign bool `json:"foreign,omitempty"`
	// Listed is the metadata file that the last listing gave, if it gives any, and Version the one that was read.
	Listed  string    `json:"listed,omitempty"`
	Version string    `json:"version,omitempty"`
	UUID    uuid.UUID `json:"uuid,omitzero"`
	// Homes are its location and then its write paths. MetadataHome is the folder that its metadata file's place suggests.
	Homes        gc.Folders `json:"homes,omitempty"`
	MetadataHome string     `json:"metadataHome,omitempty"`
	// Refers are the stems of the files that its snapshots have named, but for those in its metadata folder.
	Refers []string `json:"refers,omitempty"`
	// Tips mark the snapshots that have been read with all their ancestors.
	Tips []string `json:"tips,omitempty"`
	// Reading is set while more of the table is being read than one run had time for.
	Reading *reading `json:"reading,omitempty"`
	// Salvaged is the damaged version, if any, for which Refers has what all the stored manifests name.
	Salvaged string   `json:"salvaged,omitempty"`
	Trouble  *trouble `json:"trouble,omitempty"`
}

// reading is how far the manifests on the way to some new tips have been read, in the order of their paths.
type reading struct {
	Tips  []string `json:"tips"`
	After string   `json:"after"`
}

// trouble is why something could not be examined.
type trouble struct {
	Text string `json:"text"`
	// Placed is set if it is known where the table lives, and only its files could not be read.
	Placed bool `json:"placed,omitempty"`
	// Passing is set if it may be over in a moment.
	Passing bool `json:"passing,omitempty"`
	// Missing is set if the catalog listed the table, and then did not know it.
	Missing bool `json:"missing,omitempty"`
}

func (e *entry) name(catalog string) name.Table {
	last := len(e.Parts) - 1
	return name.Table{Catalog: catalog, Namespace: e.Parts[:last:last], Name: e.Parts[last]}
}

// walk visits the namespaces that listings lead to, a level at a time. Visit may fill in each one's children.
func (s *stored) walk(visit func(level []*namespace) error) error {
	seen := map[string]bool{}
	for paths := append([][]string{nil}, s.Roots...); len(paths) > 0; {
		var level []*namespace
		for _, path := range paths {
			if key := name.Join(path); !seen[key] {
				if seen[key] = true; s.Namespaces[key] == nil {
					s.Namespaces[key] = &namespace{Path: path}
				}
				level = append(level, s.Namespaces[key])
			}
		}
		if err := visit(level); err != nil {
			return err
		}
		paths = nil
		for _, ns := range level {
			if ns.ChildrenTrouble == nil {
				paths = append(paths, ns.Children...)
			}
		}
	}
	return nil
}

// load takes up what another process has saved. An index that cannot be read is as good as none.
func (x *Index) load(ctx context.Context, s *catalogIndex) {
	if x.archive == nil {
		return
	}
	body, err := x.archive.Open(ctx, s.key)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	found := newStored()
	if err == nil {
		defer body.Close()
		var text *gzip.Reader
		if text, err = gzip.NewReader(body); err == nil {
			var whole bytes.Buffer
			// Only at its end is the checksum compared.
			if _, err = whole.ReadFrom(text); err == nil {
				err = json.Unmarshal(whole.Bytes(), found)
			}
		}
	}
	if err != nil {
		slog.WarnContext(ctx, "the stored ownership index cannot be read, so it is built again", "key", s.key, "error", err)
	} else if found.Format == format && found.Serial != s.stored.Serial {
		s.stored = found
	}
}

func (x *Index) save(ctx context.Context, s *catalogIndex) error {
	var body bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&body, gzip.BestSpeed)
	if err != nil {
		return err
	}
	next := *s.stored
	next.Serial = rand.Text()
	if err := errors.Join(json.NewEncoder(zipped).Encode(next), zipped.Close()); err != nil {
		return err
	}
	if err = x.archive.Put(ctx, s.key, &body); err == nil {
		s.stored.Serial = next.Serial
	}
	return err
}
