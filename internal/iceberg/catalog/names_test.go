package catalog_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
)

// icebergSite is Apache Iceberg's own REST server. Tables are put in it as Java's client would spell them.
func icebergSite(t *testing.T) site {
	address := testbed.IcebergREST(t)
	post := func(t *testing.T, path string, body any, allowed ...int) {
		text, err := json.Marshal(body)
		must(t, err)
		response, err := http.Post(address+"/v1/namespaces"+path, "application/json", bytes.NewReader(text))
		must(t, err)
		defer response.Body.Close()
		if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK && !slices.Contains(allowed, response.StatusCode) {
			t.Fatalf("posting %s: %s", text, answer)
		}
	}
	return site{
		access: accessTo(policy.REST, map[string]string{"uri": address}), warehouse: "file://" + t.TempDir(), files: drivers.New(nil),
		put: func(t *testing.T, n name.Table, location string, _ table.Metadata) {
			post(t, "", map[string]any{"namespace": n.Namespace}, http.StatusConflict)
			post(t, "/"+url.QueryEscape(strings.Join(n.Namespace, "\x1f"))+"/register", map[string]any{"name": n.Name, "metadata-location": location})
		},
	}
}

// confusable are names of which some way of decoding a URL turns one into another.
func confusable(random *rand.Rand) []string {
	names := []string{"a+b", "a b", "a%2Bb", "a%20b", "a/b", "a%2Fb", "a", "a;b", "a?b", "a#b", "b", "é", "%C3%A9", "A+B", "a&b=c", "a%"}
	pieces := []string{"+", " ", "%", "2B", "20", "/", "?", "#", ";", "&", "=", ":", "@", "\\", "'", `"`, "*", "~", "a", "é", "😀", "|", "{"}
	for range 40 {
		var b strings.Builder
		for range 1 + random.IntN(4) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		names = append(names, "n"+b.String()+"n")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestOnIcebergsOwnRESTServer(t *testing.T) {
	t.Parallel()
	s := icebergSite(t)
	c := s.open(t)
	create := func(t *testing.T, n name.Table, folder any, edit func(string) string) string {
		metadata := emptyTable(t, fmt.Sprint(s.warehouse, "/", folder), nil)
		text, err := json.Marshal(metadata)
		must(t, err)
		location, err := catalog.WriteMetadata(t.Context(), s.files, metadata, []byte(edit(string(text))), "")
		must(t, err)
		s.put(t, n, location, metadata)
		return location
	}

	t.Run("every name reaches its own table and no other", func(t *testing.T) {
		var all []name.Table
		for _, odd := range confusable(rand.New(rand.NewPCG(10, 0))) {
			all = append(all, named("db", odd), named(odd, "t"), named(odd, odd, odd))
		}
		// The server's JDBC catalog takes a dot in a namespace for a level.
		all = append(all, named("db", "a.b"), named("db", "x/../a"), named("db", "..."))
		var want []string
		for i, n := range all {
			create(t, n, i, func(text string) string { return text })
			want = append(want, n.String())
		}
		for i, n := range all {
			_, err := advance(t, c, load(t, c, n), int64(i+1))
			must(t, err)
		}
		for i, n := range all {
			if m := load(t, c, n).Metadata; m.Location() != fmt.Sprint(s.warehouse, "/", i) || len(m.Snapshots()) != 1 || m.SnapshotByID(int64(i+1)) == nil {
				t.Errorf("%s is at %s with the snapshots %v, want folder %d and snapshot %d", n, m.Location(), m.Snapshots(), i, i+1)
			}
		}
		listed, _ := tables(t, c, nil, "")
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(listed))); diff != "" {
			t.Errorf("the listing (-want +got):\n%s", diff)
		}
	})

	t.Run("a name that a URL cannot hold is refused", func(t *testing.T) {
		for _, n := range []name.Table{named("db", ".."), named("db", "."), named("..", "t"), named("a\x1fa", "a")} {
			if _, err := c.Load(t.Context(), n); outcome.CodeOf(err) != outcome.CodeUnaddressableName {
				t.Errorf("%q: got %v", n.Parts(), err)
			}
		}
	})

	t.Run("schemas arrive as written, and statistics are carried", func(t *testing.T) {
		n := named("kept", "t")
		create(t, n, "kept", strings.NewReplacer(`"type":"long"`, `"type":"double","initial-default":0.0`, `"last-sequence-number":0`, `"last-sequence-number":1,
			"snapshots":[{"snapshot-id":1,"sequence-number":1,"timestamp-ms":1,"manifest-list":"l","summary":{"operation":"append"}}],
			"statistics":[{"snapshot-id":1,"statistics-path":"p","file-size-in-bytes":1,"file-footer-size-in-bytes":1,
				"blob-metadata":[{"type":"x","snapshot-id":1,"sequence-number":1,"fields":[1]}]}],
			"partition-statistics":[{"snapshot-id":1,"statistics-path":"q","file-size-in-bytes":1}]`).Replace)
		base, err := advance(t, c, load(t, c, n), 2)
		must(t, err)
		after, err := c.Commit(t.Context(), base, nil, document.Edit{RemoveSnapshots: []int64{1}, Statistics: []document.Carry{
			{Kind: document.TableStatistics, From: 1, To: 2}, {Kind: document.PartitionStatistics, From: 1, To: 2},
		}})
		must(t, err)
		schemas, err := after.Document.Schemas()
		must(t, err)
		columns, partitions := slices.Collect(after.Metadata.Statistics()), slices.Collect(after.Metadata.PartitionStatistics())
		if !bytes.Contains(schemas[0], []byte(`"initial-default":0.0`)) || len(columns) != 1 || columns[0].SnapshotID != 2 || len(partitions) != 1 || partitions[0].SnapshotID != 2 {
			t.Errorf("got %s", after.Document.Text())
		}
	})
}
