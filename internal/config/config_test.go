package config_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"icetender/internal/config"
	"icetender/internal/maintenance/compaction/filter"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// specs stand in for the registered types, whose imports would make fuzzing slow to build.
// The tests beside icetender.schema.json read files with the real ones.
var specs = []policy.Spec{
	{Name: "compaction", Order: 1, CommitTrigger: true, Options: []policy.Option{
		{Key: "target-file-size-bytes", Kind: policy.Size, Min: 1, Property: "write.target-file-size-bytes"},
		{Key: "strategy", Kind: policy.Text, Values: []string{"binpack", "sort"}},
		{Key: "where", Kind: policy.Text, Check: func(text string) error { _, err := filter.Parse(text); return err }},
	}},
	{Name: "manifest-rewrite", Order: 2, CommitTrigger: true},
	{Name: "snapshot-expiry", Order: 3, CommitTrigger: true, Batches: true,
		Options:  []policy.Option{{Key: "older-than", Kind: policy.Duration}, {Key: "retain-last", Kind: policy.Count, Min: 1}},
		Conflict: func(_, _ policy.Options) string { return "a table has one expiry" }},
	{Name: "orphan-cleanup", Order: 4, Options: []policy.Option{{Key: "older-than", Kind: policy.Duration}}},
}

func example(t testing.TB) string {
	data, err := os.ReadFile("testdata/example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(text string) (*policy.Config, []string, error) {
	return config.Parse("/etc/tender/icetender.yaml", []byte(text), specs)
}

func mustParse(t *testing.T, text string) *policy.Config {
	t.Helper()
	c, _, err := parse(text)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func diff(want, got *policy.Config) string {
	return cmp.Diff(want, got, cmpopts.IgnoreUnexported(policy.Config{}), cmpopts.EquateEmpty())
}

// edit replaces pairs of texts, each of which must be there.
func edit(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("no %q to replace", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func TestTheExampleIsRead(t *testing.T) {
	type properties = map[string]string
	want := &policy.Config{
		Catalogs: map[string]policy.Catalog{
			"lake": {Name: "lake", Kind: "glue", Properties: properties{"glue.region": "eu-west-1"}},
			"edge": {Name: "edge", Kind: "rest", Auth: "maintainer", Poll: time.Minute, Properties: properties{"uri": "https://catalog.example.com/api/catalog", "warehouse": "main"}},
			"dev":  {Name: "dev", Kind: "sql", Properties: properties{"uri": "sqlite:////data/catalog.db", "warehouse": "file:///data/warehouse"}},
		},
		Auth: map[string]policy.Auth{"maintainer": {"credential": "${secretsmanager:icetender/edge}", "scope": "PRINCIPAL_ROLE:ALL"}},
		Policies: []policy.Policy{
			{Name: "compact-on-commit", Type: "compaction", Order: 1, Enabled: true, Engine: policy.Auto, BatchSize: 1, CommitTrigger: true,
				Attach: []string{"lake.sales", "edge.logs.app_*"}, Exclude: []string{"lake.sales.scratch"},
				Options: policy.Options{"target-file-size-bytes": "268435456"}, JobOptions: properties{"spark.executor.memory": "8g"}},
			{Name: "expire-nightly", Type: "snapshot-expiry", Order: 3, Enabled: true, Engine: policy.Auto, BatchSize: 1, Attach: []string{"lake"},
				TimeTrigger: "0 2 * * *", TimeZone: "Europe/Berlin", Options: policy.Options{"older-than": "168h0m0s", "retain-last": "10"}},
		},
	}
	got, warnings, err := config.Load("testdata/example.yaml", specs)
	if err != nil || len(warnings) > 0 || diff(want, got) != "" {
		t.Errorf("%v %v\n%s", err, warnings, diff(want, got))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := example(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	for how, text := range map[string]string{
		"BOM":                "\ufeff" + clean,
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":             utf16,
		"no last newline":    strings.TrimSpace(clean),
		"trailing spaces":    strings.ReplaceAll(clean, "\n", " \t\n"),
		"all indented":       "  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"document marks":     "%YAML 1.2\n---\n" + clean + "...\n",
		"trailing ---":       clean + "---\n# nothing\n",
		"Latin-1 comment":    "# gr\xf6\xdfe\n" + clean,
		"other spellings":    edit(t, clean, "commitTrigger: true", "commitTrigger: Yes", "256MiB", "256 mib", "7d", "168 hours", "10}", `"10"}`, "type: glue", "type: Glue", "8g", "8G"),
		"one for a list":     edit(t, clean, "[lake]", "lake"),
		"trailing comma":     edit(t, clean, "[lake]", "[lake, ]"),
		"bare colons":        edit(t, clean, `"PRINCIPAL_ROLE:ALL"`, "PRINCIPAL_ROLE:ALL", `"file:///data/warehouse"`, "file:///data/warehouse", `"https://catalog.example.com/api/catalog"`, "https://catalog.example.com/api/catalog"),
		"no space in braces": edit(t, clean, "older-than: 7d", "older-than:7d"),
		"bare cron":          edit(t, clean, `"0 2 * * *"`, "0  2 * * *   # nightly"),
		"nested properties":  edit(t, clean, "glue.region: eu-west-1", "glue: {region: eu-west-1}", "spark.executor.memory: 8g", "spark: {executor.memory: 8g}"),
		"type told from uri": edit(t, clean, "type: rest, ", "", "type: sql, ", ""),
		"Java's type":        edit(t, clean, "type: sql", "type: JDBC"),
		"empty sections":     clean + "    exclude:\n    jobOptions:\ngroups:\n",
		"anchors":            "x-night: &night {timeZone: Europe/Berlin, attach: [dev]}\n" + edit(t, clean, "timeZone: Europe/Berlin", "<<: *night"),
	} {
		if got, _, err := parse(text); err != nil || diff(mustParse(t, clean), got) != "" {
			t.Errorf("%s: %v\n%.400s", how, err, diff(mustParse(t, clean), got))
		}
	}
}

func TestAKindOfCatalogIsToldFromItsAddress(t *testing.T) {
	for uri, kind := range map[string]string{
		"thrift://a:9083,thrift://b:9083": policy.Hive, "THRIFT://a": policy.Hive, "mysql+pymysql://me@db/c": policy.SQL, "jdbc:mariadb://db:3306/c": policy.SQL,
	} {
		if got := mustParse(t, "catalogs: {c: {uri: '"+uri+"'}}").Catalogs["c"].Kind; got != kind {
			t.Errorf("%s is a catalog of type %q", uri, got)
		}
	}
}

func TestScalarsStayAsTyped(t *testing.T) {
	c := mustParse(t, "catalogs: {no: {type: glue, glue.id: 012345678901}}\npolicies: [{name: 1.10, type: compaction, attach: no}]")
	if c.Catalogs["no"].Properties["glue.id"] != "012345678901" || c.Policies[0].Name != "1.10" || c.Policies[0].Attach[0] != "no" {
		t.Errorf("got %+v", c)
	}
}

func TestRelativePathsStartBesideTheFile(t *testing.T) {
	c := mustParse(t, `catalogs: {a: {uri: "sqlite:///c.db?mode=rw", warehouse: ../w}, b: {uri: "https://c.example", warehouse: main, ssl.cabundle: ca.pem}}`)
	a, b := c.Catalogs["a"].Properties, c.Catalogs["b"].Properties
	if a["uri"] != "sqlite:////etc/tender/c.db?mode=rw" || a["warehouse"] != "file:///etc/w" || b["warehouse"] != "main" || b["ssl.cabundle"] != "/etc/tender/ca.pem" {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestGroupsAreRead(t *testing.T) {
	c := mustParse(t, example(t)+"    group: night\n    priority: -2\ngroups:\n  night: {maxSparkJobs: 2, dailyBudget: $2.50, window: \"22:00-06:00\", timeZone: Asia/Tokyo}\n")
	want := policy.Group{Name: "night", MaxSparkJobs: 2, DailyBudgetUSD: 2.5, Window: "22:00-06:00", TimeZone: "Asia/Tokyo"}
	if p := c.Policies[1]; c.Groups[p.Group] != want || p.Priority != -2 {
		t.Errorf("got %+v in %+v", p, c.Groups)
	}
}

func TestTwoExpiriesRefuseOnlyTheTablesThatBothReach(t *testing.T) {
	c, warnings, err := parse(example(t) + "  - {name: again, type: snapshot-expiry, attach: [lake, dev]}\n")
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], `"expire-nightly" and "again"`) {
		t.Fatalf("got %q, %v", warnings, err)
	}
	for catalog, refused := range map[string]bool{"lake": true, "dev": false} {
		if err := c.Nearest(name.Table{Catalog: catalog, Namespace: []string{"a"}, Name: "t"}).Err(); errors.Is(err, policy.ErrConflict) != refused {
			t.Errorf("%s: %v", catalog, err)
		}
	}
}

func TestAMissingFileSaysSo(t *testing.T) {
	if _, _, err := config.Load(filepath.Join(t.TempDir(), "none.yaml"), specs); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// FuzzParse checks that any file gives faults of one line each, or a configuration that survives being stored.
func FuzzParse(f *testing.F) {
	f.Add(example(f))
	f.Add(string(config.Starter()))
	f.Add("x-a: &a {type: glue}\ncatalogs: {c: {<<: [*a]}}\ngroups:\n  ? g\n  : window: !!str 1:00-2:00\npolicies:\n- name: |\n    p\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, _, err := parse(text)
		if err != nil {
			if faults, ok := errors.AsType[config.Faults](err); !ok || strings.Count(err.Error(), "\n") != len(faults)-1 {
				t.Fatalf("not one line for each fault: %q", err)
			}
			return
		}
		var stored policy.Config
		if body, err := json.Marshal(c); err != nil || json.Unmarshal(body, &stored) != nil || diff(c, &stored) != "" {
			t.Fatalf("storing changed it: %v\n%s", err, diff(c, &stored))
		}
	})
}

func TestUnrelatedNamesAreReadWithOrWithoutTheirCatalog(t *testing.T) {
	const file = "catalogs:\n  lake: {type: %s, unrelated: %s}\n  pond: {type: glue}\n"
	const rest = `rest, uri: "https://example.com"`
	for _, c := range []struct{ kind, written, want, warning, fault string }{
		{kind: rest, written: `[HR.salaries, lake.finance, "tmp_*"]`, want: "lake.HR.salaries lake.finance lake.tmp_*"},
		{kind: rest, written: "lake", want: "lake"},
		{kind: rest, written: "[\"db.`a b`\", \"`a.b`\"]", want: "lake.db.a b lake.`a.b`"},
		{kind: "glue", written: "[HR.Salaries]", want: "lake.hr.salaries"},
		{kind: "glue", written: "[pond.db]", want: "lake.pond.db", warning: "belongs in that catalog's unrelated"},
		{kind: "glue", written: `"hr, finance"`, fault: ":2: …write several patterns as [a, b]"},
		{kind: "glue", written: "[hr..salaries]", fault: ":2: …empty"},
	} {
		read, warnings, err := parse(fmt.Sprintf(file, c.kind, c.written))
		if c.fault != "" {
			wantLine(t, fmt.Sprint(err), c.fault)
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(read.Catalogs["lake"].Unrelated, " "); got != c.want {
			t.Errorf("%s is read as %s, want %s", c.written, got, c.want)
		}
		if all := strings.Join(warnings, "\n"); c.warning != "" && !strings.Contains(all, c.warning) {
			t.Errorf("%s has the warnings %q, want %q", c.written, all, c.warning)
		}
	}
}
