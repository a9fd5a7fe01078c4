package event_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"icetender/internal/control/event"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

var samples = map[string]string{
	"plain.json":                   "sales.orders",
	"standard-webhooks.json":       "sales.orders",
	"glue-table-state-change.json": "sales.orders",
	"glue-cloudtrail.json":         "sales.orders",
	"lakekeeper.json":              "sales.orders",
	"cloudevents-structured.json":  "sales.orders",
	"cloudevents-batch.json":       "sales.orders apac.sales.refunds",
	"polaris-kafka.json":           "sales.orders",
	"gravitino-audit.json":         "sales.orders",
}

func sample(t testing.TB, file string) []byte {
	t.Helper()
	body, err := os.ReadFile("../../../events/" + file)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// committed writes each event's table, or "-" for one that is ignored.
func committed(t *testing.T, header http.Header, body string) string {
	t.Helper()
	events, err := event.Parse(header, []byte(body))
	if err != nil {
		t.Fatalf("%.200s: %v", body, err)
	}
	var tables []string
	for _, e := range events {
		if tables = append(tables, name.Join(append(e.Namespace, e.Table))); e.Ignore != "" {
			tables[len(tables)-1] = "-"
		}
	}
	return strings.Join(tables, " ")
}

func TestEverySampleNamesItsTable(t *testing.T) {
	for file, want := range samples {
		if got := committed(t, nil, string(sample(t, file))); got != want {
			t.Errorf("%s names %q, want %q", file, got, want)
		}
	}
}

func TestBinaryCloudEvents(t *testing.T) {
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(sample(t, "cloudevents-binary.http"))))
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(request.Body)
	if got := committed(t, request.Header, string(body)); got != "sales.orders" {
		t.Errorf("the sample names %q", got)
	}
	request.Header.Set("ce-namespace", `"eu.west%1Fsales"`)
	if got := committed(t, request.Header, `{}`); got != "`eu.west`.sales.orders" {
		t.Errorf("the attributes name %q", got)
	}
	request.Header.Set("Content-Type", "Application/CloudEvents-Batch+JSON")
	if got := committed(t, request.Header, string(sample(t, "cloudevents-batch.json"))); got != samples["cloudevents-batch.json"] {
		t.Errorf("the content type did not pick the mode: %q", got)
	}
}

func TestBodiesAsSendersWriteThem(t *testing.T) {
	const plain = `{"namespace": ["a"], "table": "t"}`
	edit := func(file, old, with string) string { return strings.ReplaceAll(string(sample(t, file)), old, with) }
	for _, c := range [][2]string{
		{"\ufeff" + plain + "\r\n", "a.t"},
		{`{"namespace": "a", "table": "t"}`, "a.t"},
		{`{"namespace": ["a.b"], "name": "t; \"x\" ["}`, "`a.b`.t; \"x\" ["},
		{plain + "\n" + plain, "a.t a.t"},
		{`[` + plain + `, {"hello": 1}]`, "a.t -"},
		{`{"specversion": "1.0", "data_base64": "eyJuYW1lc3BhY2UiOlsiYSJdLCJ0YWJsZSI6InQifQ=="}`, "a.t"},
		{`{"specversion": "1.0", "data": ` + string(sample(t, "polaris-kafka.json")) + `}`, "sales.orders"},
		{`{"specversion": "1.0", "type": "createTable", "tabular-type": "Table", "namespace": "a.b", "name": "t", "data": {"name": "t"}}`, "a.b.t"},
		{edit("lakekeeper.json", "updateTable", "dropTable"), "-"},
		{edit("polaris-kafka.json", "AFTER_UPDATE_TABLE", "AFTER_REFRESH_TABLE"), "-"},
		{edit("gravitino-audit.json", "ALTER_TABLE", "LOAD_TABLE"), "-"},
		{edit("gravitino-audit.json", "SUCCESS", "FAILURE"), "-"},
		{edit("gravitino-audit.json", "sales.", "apac.sales."), "apac.sales.orders"},
		{edit("glue-table-state-change.json", "UpdateTable", "BatchCreatePartition"), "-"},
		{edit("glue-cloudtrail.json", `"readOnly": false`, `"errorCode": "ConcurrentModificationException"`), "-"},
	} {
		if got := committed(t, nil, c[0]); got != c[1] {
			t.Errorf("%s\nnames %q, want %q", c[0], got, c[1])
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for _, c := range []struct {
		body string
		kind error
		why  string
	}{
		{``, event.ErrNotJSON, "empty"},
		{`{"namespace": ["a"], "table": "t"`, event.ErrNotJSON, "EOF"},
		{`{"namespace": ["a"], "table": "t"} and more`, event.ErrNotJSON, "invalid character"},
		{"{\"namespace\": [\"caf\xe9\"], \"table\": \"t\"}", event.ErrNotJSON, "UTF-8"},
		{strings.Repeat("[", 129) + strings.Repeat("]", 129), event.ErrNotJSON, "128 levels"},
		{strings.Repeat(" ", 1<<20) + "{}", event.ErrTooLarge, "1048576 bytes"},
		{"[" + strings.Repeat("{},", 500) + "{}]", event.ErrTooLarge, "500 events"},
		{`[]`, event.ErrNoTable, "empty"},
		{`null`, event.ErrNoTable, "format"},
		{`{"table": "t"}`, event.ErrNoTable, "namespace is missing"},
		{`{"namespace": ["a"], "table": 7}`, event.ErrNoTable, "cannot be a JSON number"},
		{`{"namespace": ["a", ""], "table": "t"}`, event.ErrNoTable, "empty part"},
		{`{"namespace": "a.b", "table": "t"}`, event.ErrNoTable, "array"},
		{`{"namespace": ["a"], "table": "` + strings.Repeat("t", 1000) + `"}`, event.ErrNoTable, "limit"},
		{`{"contentKey": {"elements": ["a", "t"]}}`, event.ErrNoTable, "Nessie"},
		{`{"report-type": "commit-report", "table-name": "c.a.t"}`, event.ErrNoTable, "metrics report"},
		{`{"continuation-token": "x", "events": []}`, event.ErrNoTable, "events endpoint"},
		{`{"detail-type": "Object Created", "source": "aws.s3"}`, event.ErrNoTable, "names a file"},
		{`{"detail-type": "AWS API Call via CloudTrail", "source": "aws.s3tables"}`, event.ErrNoTable, "S3 Tables"},
		{`{"detail-type": "AWS API Call via CloudTrail", "source": "aws.glue", "detail": {}}`, event.ErrNoTable, "requestParameters"},
		{`{"event_type": "AFTER_UPDATE_TABLE", "realm_id": "r"}`, event.ErrNoTable, "kafka"},
		{`{"specversion": "1.0", "source": "org.apache.polaris"}`, event.ErrNoTable, "kafka"},
		{`{"operationType": "ALTER_SCHEMA", "identifier": "m.c.s"}`, event.ErrNoTable, "metalake.catalog"},
	} {
		if _, err := event.Parse(nil, []byte(c.body)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.why) {
			t.Errorf("%.80s: got %v, want %v with %q", c.body, err, c.kind, c.why)
		}
	}
}

func TestGlueEventBelongsToTheCatalogWithItsAccountAndRegion(t *testing.T) {
	config := &policy.Config{Catalogs: map[string]policy.Catalog{}}
	add := func(key, kind string, properties map[string]string) {
		config.Catalogs[key] = policy.Catalog{Name: key, Kind: kind, Properties: properties}
	}
	add("home", policy.Glue, nil)
	add("far", policy.Glue, map[string]string{"glue.region": "eu-west-1"})
	add("theirs", policy.Glue, map[string]string{"glue.id": "444455556666"})
	add("viarest", policy.REST, map[string]string{"uri": "https://glue.eu-west-1.amazonaws.com/iceberg", "warehouse": "111122223333"})
	add("dev", policy.SQL, nil)
	for _, c := range [][4]string{
		{"glue-table-state-change.json", "", "", "[home.sales.orders]"},
		{"glue-table-state-change.json", "us-east-1", "eu-west-1", "[far.sales.orders viarest.sales.orders]"},
		{"glue-table-state-change.json", "111122223333", "444455556666", "[theirs.sales.orders]"},
		{"glue-table-state-change.json", "111122223333", "777788889999", "[]"},
		{"glue-cloudtrail.json", `"versionId": "7"`, `"catalogId": "444455556666"`, "[theirs.sales.orders]"},
		{"plain.json", "", "", "[]"},
	} {
		body := strings.ReplaceAll(string(sample(t, c[0])), c[1], c[2])
		tables, err := event.FromEventBridge([]byte(body), config, event.Origin{Account: "111122223333", Region: "us-east-1"})
		if got := fmt.Sprint(tables); err != nil || got != c[3] {
			t.Errorf("%v: got %s, %v", c, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for file := range samples {
		f.Add(sample(f, file), "")
	}
	f.Add([]byte(`{}`), "a%1Fb")
	f.Fuzz(func(t *testing.T, body []byte, namespace string) {
		header := http.Header{}
		if namespace != "" {
			header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Tabular-Type": {"Table"}, "Ce-Type": {"updateTable"}, "Ce-Name": {"t"}, "Ce-Namespace": {namespace}}
		}
		events, err := event.Parse(header, body)
		refused := errors.Is(err, event.ErrNotJSON) || errors.Is(err, event.ErrTooLarge) || errors.Is(err, event.ErrNoTable)
		if (err != nil) != refused || refused != (len(events) == 0) || len(events) > event.MaxEvents {
			t.Fatalf("%d events, error %v", len(events), err)
		}
		for _, e := range events {
			if e.Ignore != "" {
				continue
			}
			table, err := e.In(policy.Catalog{Name: "c"}, event.Origin{})
			back, _ := name.ParseTable(table.String())
			if err != nil || back.Catalog != "c" || back.Name != e.Table || len(back.Namespace) != len(e.Namespace) {
				t.Fatalf("%+v reads back as %+v: %v", e, back, err)
			}
		}
	})
}
