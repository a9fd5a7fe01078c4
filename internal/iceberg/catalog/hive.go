package catalog

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/iceberg/catalog/metastore"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

type hiveStore struct {
	*metastore.Client
	// locks is what holds for a table that does not say.
	locks bool
}

func openHive(ctx context.Context, s setup) (backend, error) {
	p := s.properties
	if strings.EqualFold(p["hive.kerberos-authentication"], "true") {
		return nil, errors.New("icetender cannot sign in with Kerberos")
	}
	var addresses []string
	for uri := range strings.SplitSeq(p["uri"], ",") {
		address, err := url.Parse(strings.TrimSpace(uri))
		if err != nil || address.Scheme != "thrift" || address.Hostname() == "" {
			return nil, errors.New("its uri must be thrift://host:port, or several of those with commas between them")
		}
		addresses = append(addresses, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "9083")))
	}
	var config *tls.Config
	if p["ssl.cabundle"] != "" || strings.EqualFold(p["hive.metastore.use.SSL"], "true") {
		var err error
		if config, err = tlsConfig(p); err != nil {
			return nil, err
		}
	}
	user, groups, _ := strings.Cut(p["ugi"], ":")
	store := &hiveStore{
		Client: metastore.New(addresses, config, user, strings.FieldsFunc(groups, func(r rune) bool { return r == ',' })),
		locks:  !strings.EqualFold(p["iceberg.engine.hive.lock-enabled"], "false"),
	}
	return clientSide{store, s.wrap(s.files)}, nil
}

func (h *hiveStore) close() error { return h.Close() }

func (h *hiveStore) get(ctx context.Context, t name.Table) (metastore.Table, error) {
	if len(t.Namespace) != 1 {
		return metastore.Table{}, failf(outcome.CodeTableMissing, "a Hive Metastore has one level of namespace, so write catalog.database.table")
	}
	current, err := h.Table(ctx, t.Namespace[0], t.Name)
	if err == nil && icebergPointer(current.Parameters()) == "" {
		err = failf(outcome.CodeNotIceberg, "its parameters in the metastore lack table_type=ICEBERG or a metadata_location")
	}
	return current, hiveError(err)
}

func (h *hiveStore) read(ctx context.Context, t name.Table) (pointer, error) {
	seen, err := h.get(ctx, t)
	location := icebergPointer(seen.Parameters())
	return pointer{location: location, swap: func(ctx context.Context, next Loaded) error { return h.swap(ctx, t, location, next) }}, err
}

// locking follows Iceberg's Java library, since a lock is of use only if every writer takes it.
func (h *hiveStore) locking(metadata table.Metadata) bool {
	if stated, has := metadata.Properties()["engine.hive.lock-enabled"]; has {
		return strings.EqualFold(strings.TrimSpace(stated), "true")
	}
	return h.locks
}

func (h *hiveStore) swap(ctx context.Context, t name.Table, from string, next Loaded) error {
	confirm, unchanged := func(context.Context) error { return nil }, keyLocation
	if h.locking(next.Metadata) {
		lock, err := h.Lock(ctx, t.Namespace[0], t.Name)
		if err != nil {
			return hiveError(err)
		}
		defer lock.Release(ctx)
		confirm, unchanged = lock.Confirm, ""
	}
	current, err := h.get(ctx, t)
	if err != nil {
		return err
	}
	parameters := current.Parameters()
	if parameters[keyLocation] != from {
		return ErrConflict
	}
	parameters[keyPrevious], parameters[keyLocation] = from, next.Location
	describeSnapshot(parameters, next.Metadata)
	if err := confirm(ctx); err != nil {
		return fmt.Errorf("%w: its lock in the metastore was lost: %w", ErrBusy, err)
	}
	return hiveError(h.Alter(ctx, current, parameters, unchanged))
}

// describeSnapshot brings up to date the parameters in which Iceberg's Java library describes a table to Hive.
func describeSnapshot(parameters map[string]string, metadata table.Metadata) {
	values := map[string]string{"snapshot-count": strconv.Itoa(len(metadata.Snapshots()))}
	if s := metadata.CurrentSnapshot(); s != nil && s.Summary != nil {
		totals := s.Summary.Properties
		summary, _ := json.Marshal(totals) // Strings always encode.
		values["current-snapshot-id"], values["current-snapshot-timestamp-ms"] = strconv.FormatInt(s.SnapshotID, 10), strconv.FormatInt(s.TimestampMs, 10)
		values["numFiles"], values["numRows"], values["totalSize"] = totals["total-data-files"], totals["total-records"], totals["total-files-size"]
		// Older metastores take no longer value.
		if values["current-snapshot-summary"] = ""; len(summary) <= 4000 {
			values["current-snapshot-summary"] = string(summary)
		}
	}
	for key, value := range values {
		if _, has := parameters[key]; has && value == "" {
			delete(parameters, key)
		} else if has {
			parameters[key] = value
		}
	}
}

func (h *hiveStore) checkCommit(ctx context.Context, loaded Loaded) error {
	if !h.locking(loaded.Metadata) {
		return errors.ErrUnsupported
	}
	lock, err := h.Lock(ctx, loaded.Name.Namespace[0], loaded.Name.Name)
	if err != nil {
		return hiveError(err)
	}
	lock.Release(ctx)
	return errors.ErrUnsupported
}

func (h *hiveStore) list(ctx context.Context, namespace []string, cursor string, to listener) error {
	return walk(ctx, h, namespace, cursor, to)
}

func (h *hiveStore) namespaces(ctx context.Context, parent []string) (children [][]string, err error) {
	if len(parent) > 0 {
		return nil, nil
	}
	databases, err := h.Databases(ctx)
	for _, database := range databases {
		children = append(children, []string{database})
	}
	return children, hiveError(err)
}

func (h *hiveStore) residents(ctx context.Context, namespace []string) (residents []Resident, err error) {
	if len(namespace) != 1 {
		return nil, nil
	}
	tables, err := h.Tables(ctx, namespace[0])
	for _, t := range tables {
		r := Resident{Name: name.Table{Namespace: namespace, Name: t.Name()}, MetadataLocation: icebergPointer(t.Parameters())}
		if r.Iceberg = r.MetadataLocation != ""; !r.Iceberg {
			r.Locations = onlyPaths(t.Locations())
		}
		if r.Iceberg || len(r.Locations) > 0 {
			residents = append(residents, r)
		}
	}
	slices.SortFunc(residents, func(a, b Resident) int { return strings.Compare(a.Name.Name, b.Name.Name) })
	return residents, hiveError(err)
}

// hiveDenial matches what the metastore's authorizers say. It has no exception of its own for that.
var hiveDenial = regexp.MustCompile(`(?i)permission denied|AccessControlException|not authorized|does not have .*privilege`)

func hiveError(err error) error {
	refusal, refused := errors.AsType[*metastore.Refusal](err)
	switch {
	case errors.Is(err, metastore.ErrNoSuchObject):
		return errMissing
	case errors.Is(err, metastore.ErrLocked):
		return failure{outcome.CodeConflict, fmt.Errorf("%w: %w; SHOW LOCKS names it", ErrBusy, err)}
	case !refused:
		return err
	case strings.Contains(refusal.Message, "The table has been modified"):
		return ErrConflict
	case hiveDenial.MatchString(refusal.Message):
		return failure{outcome.CodeAccessDenied, err}
	}
	return answered{err}
}
