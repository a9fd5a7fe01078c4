package policy_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

var spec = policy.Spec{Name: "test", Options: []policy.Option{
	{Key: "size", Kind: policy.Size, Min: 1, Property: "write.size", Default: "512"},
	{Key: "age", Kind: policy.Duration, Property: "age-ms", Default: "120h0m0s"},
	{Key: "keep", Kind: policy.Count, Min: 1, Property: "keep", Default: "1"},
	{Key: "share", Kind: policy.Ratio},
}}

func TestOptionsFallBackToTheTableAndThenToDefaults(t *testing.T) {
	r, err := spec.Resolve(policy.Options{"size": "100"}, map[string]string{"write.size": "nonsense", "age-ms": " 90000 ", "keep": ""})
	sources := map[string]policy.Source{"size": policy.FromPolicy, "age": policy.FromTable, "keep": policy.FromDefault}
	if err != nil || r.Int("size") != 100 || r.Duration("age") != 90*time.Second || r.Int("keep") != 1 || !maps.Equal(r.Sources, sources) {
		t.Errorf("got %v, %v", r, err)
	}
	r, err = spec.Resolve(nil, map[string]string{"age-ms": "9223372036854775807"})
	if err != nil || r.Duration("age") < 290*365*units.Day {
		t.Errorf("for ever is %v, %v", r.Duration("age"), err)
	}
}

func TestWhatCannotBeReadIsNeverTakenForUnset(t *testing.T) {
	for _, property := range [][2]string{{"age-ms", "7d"}, {"age-ms", "-1"}, {"keep", "0"}, {"keep", "ten"}} {
		if _, err := spec.Resolve(nil, map[string]string{property[0]: property[1]}); err == nil || !strings.Contains(err.Error(), "table property "+property[0]) {
			t.Errorf("%v: %v", property, err)
		}
	}
	if _, err := spec.Resolve(policy.Options{"from-a-later-release": "1"}, nil); err == nil {
		t.Error("an unknown option was ignored")
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	// A want that starts with ! is part of the error.
	for key, cases := range map[string]map[string]string{
		"size": {
			"256MiB": "268435456", "256 mib": "268435456", "256\u00a0MB": "256000000", "1.5GiB": "1610612736", "1_048_576": "1048576",
			"256M": "!write 256MiB or 256MB", "1,5GB": "!expected a size", "1.500": "!whole number", "-1": "!expected a size", "0": "!or more", "9999999TiB": "!under 8 EiB",
		},
		"age": {
			"7d": "168h0m0s", "7 Days": "168h0m0s", "1d 12h": "36h0m0s", "1.5h": "1h30m0s", "90s": "1m30s", "2w": "336h0m0s", "0": "0s",
			"7": "!with its unit", "3M": "!minutes or months", "1 month": "!with its unit", "-1d": "!with its unit", "999999d": "!under 292 years",
		},
		"keep":  {"010": "10", "10.0": "10", "1_000": "1000", "1,000": "!whole number", "1.000": "!whole number", "0x10": "!whole number"},
		"share": {"0.3": "0.3", "30 %": "0.3", "1": "1", "30": "!from 0 to 1", "0,3": "!from 0 to 1", "NaN": "!from 0 to 1"},
	} {
		option, _ := spec.Option(key)
		for text, want := range cases {
			got, err := option.Canonical(text)
			if message, wrong := strings.CutPrefix(want, "!"); wrong != (err != nil) || wrong && !strings.Contains(err.Error(), message) || !wrong && got != want {
				t.Errorf("%s %q: got %q, %v; want %s", key, text, got, err, want)
			}
		}
	}
}

func TestJobOptionsTakeOnlySizingAndTuning(t *testing.T) {
	for setting, allowed := range map[string]bool{
		"spark.executor.memory=8G": true, "spark.sql.shuffle.partitions=400": true, "spark.dynamicAllocation.enabled=false": true,
		"spark.executor.memory=8": false, "spark.executor.memory=8g --jars x": false, "spark.executor.cores=4\n": false,
		"spark.jars=a.jar": false, "spark.driver.extraJavaOptions=-Da": false, "spark.sql.catalog.lake.uri=x": false,
		"spark.emr-serverless.driverEnv.A=b": false, "spark.sql.files.ignoreCorruptFiles=true": false, "spark.speculation=true": false,
	} {
		key, value, _ := strings.Cut(setting, "=")
		if err := policy.CheckJobOption(key, value); (err == nil) != allowed {
			t.Errorf("%q: %v", setting, err)
		}
	}
	for _, key := range policy.JobOptionKeys() {
		if policy.CheckJobOption(key, "1 x") == nil || policy.CredentialShaped(key) {
			t.Errorf("%s takes free text or looks like a credential", key)
		}
	}
}

func TestJobOptionsMergeByTheLargerThenTheEarlier(t *testing.T) {
	got := policy.MergeJobOptions(
		map[string]string{"spark.executor.memory": "4096m", "spark.driver.memory": "2g", "spark.executor.cores": "4", "spark.network.timeout": "5min", "spark.io.compression.codec": "lz4"},
		nil,
		map[string]string{"spark.executor.memory": "8g", "spark.driver.memory": "2048m", "spark.executor.cores": "16", "spark.network.timeout": "120s", "spark.io.compression.codec": "zstd", "spark.task.cpus": "2"})
	want := map[string]string{"spark.executor.memory": "8g", "spark.driver.memory": "2g", "spark.executor.cores": "16", "spark.network.timeout": "5min", "spark.io.compression.codec": "lz4", "spark.task.cpus": "2"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAGroupsWindowOpens(t *testing.T) {
	for _, c := range [][4]string{
		{"22:00-06:00", "", "2026-03-02T05:59:30Z", "2026-03-02T05:59:30Z"},
		{"22:00-06:00", "", "2026-03-02T06:00:00Z", "2026-03-02T22:00:00Z"},
		{"9:00 – 24:00", "Asia/Kolkata", "2026-03-02T00:00:10Z", "2026-03-02T03:30:00Z"},
		{"02:00-03:00", "Europe/Berlin", "2026-03-29T00:00:00Z", "2026-03-30T00:00:00Z"}, // the clocks skip that day's
	} {
		now, _ := time.Parse(time.RFC3339, c[2])
		if got := (policy.Group{Window: c[0], TimeZone: c[1]}).Opens(now).Format(time.RFC3339); got != c[3] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}
