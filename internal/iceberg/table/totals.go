package table

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/manifest"
)

// Agreement is how a snapshot's totals compare with a list of manifests.
type Agreement struct {
	// Stated is false if the snapshot's writer kept no totals.
	Stated bool
	// Differences is empty if they agree.
	Differences string
	// Short is set if the totals count files that the list lacks.
	Short bool
}

// Confirms reports whether the totals prove a list to be the snapshot's whole one.
func (a Agreement) Confirms() bool { return a.Stated && a.Differences == "" }

// CompareTotals compares a snapshot's totals with its own list, unless the table's owner has vouched for that.
func (t *Table) CompareTotals(ctx context.Context, s *table.Snapshot) (Agreement, error) {
	if t.accepts(s) {
		return Agreement{}, nil
	}
	l, err := t.listingOf(ctx, s)
	if err != nil {
		return Agreement{}, err
	}
	return l.agreement(), nil
}

// CompareTotalsWith compares a snapshot's totals with manifests that may be its own.
func CompareTotalsWith(s *table.Snapshot, list []Manifest) Agreement {
	l := listing{Snapshot: s}
	for i := range list {
		l.tally.Add(&list[i])
	}
	return l.agreement()
}

func (l listing) agreement() (a Agreement) {
	data, deletes := statedBy(l.Snapshot, DataManifests).total, statedBy(l.Snapshot, DeleteManifests).total
	live := l.tally.Live
	// Some writers put zero everywhere.
	a.Stated = !l.tally.Uncounted && (max(data.Files, data.Rows) > 0 || data.Files == 0 && live[DataManifests].Files == 0)
	if !a.Stated {
		return a
	}
	var differences []string
	compare := func(key string, stated, found int64) {
		if stated != manifest.Unknown && stated != found {
			differences = append(differences, fmt.Sprintf("%s is %d, but the manifests list %d", key, stated, found))
		}
	}
	compare("total-data-files", data.Files, live[DataManifests].Files)
	compare("total-records", data.Rows, live[DataManifests].Rows)
	compare("total-delete-files", deletes.Files, live[DeleteManifests].Files)
	a.Differences = strings.Join(differences, ", and ")
	a.Short = l.shortfall(DataManifests).Files > 0 || l.shortfall(DeleteManifests).Files > 0
	return a
}
