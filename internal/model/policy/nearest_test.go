package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// attach is a compaction policy. A pattern that starts with - is an exclude.
func attach(policyName string, patterns ...string) policy.Policy {
	p := policy.Policy{Name: policyName, Type: "compaction", Order: 1, Enabled: true}
	for _, pattern := range patterns {
		if excluded, ok := strings.CutPrefix(pattern, "-"); ok {
			p.Exclude = append(p.Exclude, excluded)
		} else {
			p.Attach = append(p.Attach, pattern)
		}
	}
	return p
}

func configOf(policies ...policy.Policy) *policy.Config {
	return &policy.Config{Policies: policies, Catalogs: map[string]policy.Catalog{"c": {Kind: policy.REST}, "glue": {Kind: policy.Glue}}}
}

func nearest(t *testing.T, c *policy.Config, written string) policy.Selection {
	t.Helper()
	table, err := name.ParseTable(written)
	if err != nil {
		t.Fatal(err)
	}
	return c.Nearest(table)
}

func wantPolicies(t *testing.T, c *policy.Config, byTable map[string]string) {
	t.Helper()
	for table, want := range byTable {
		var got []string
		for _, p := range nearest(t, c, table).Policies() {
			got = append(got, p.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gets %q, want %q", table, got, want)
		}
	}
}

func TestTheNearestPolicyWins(t *testing.T) {
	c := configOf(attach("catalog", "c"), attach("table", "c.a.b.app_1"), attach("outer", "c.a"), attach("glob", "c.a.b.app_*"), attach("inner", "c.a.b"))
	want := map[string]string{
		"c.a.b.app_1": "table", "c.a.b.app_2": "glob", "c.a.b.t": "inner", "c.a.b.deep.app_2": "inner",
		"c.a.t": "outer", "c.A.t": "catalog", "c.`a.b`.t": "catalog", "glue.a.t": "",
	}
	wantPolicies(t, c, want)
	if got := fmt.Sprint(nearest(t, c, "c.a.b.app_2")[0].Shadowed); got != "[{inner namespace c.a.b} {outer namespace c.a} {catalog catalog c}]" {
		t.Errorf("shadowed: %s", got)
	}

	var stored policy.Config
	if text, err := json.Marshal(c); err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatal("the configuration did not survive being stored", err)
	}
	slices.Reverse(stored.Policies)
	wantPolicies(t, &stored, want)
}

func TestEachTypeIsDecidedAloneAndInChainOrder(t *testing.T) {
	expire := attach("expire", "c.a.t")
	expire.Type, expire.Order = "snapshot-expiry", 3
	wantPolicies(t, configOf(expire, attach("pack", "c"), attach("sort", "c")), map[string]string{"c.a.t": "pack sort expire", "c.a.u": "pack sort"})
}

func TestAnExcludedTableNeverFallsThrough(t *testing.T) {
	c := configOf(attach("harsh", "c"), attach("mild", "c.a", "-c.a.keep", "-c.a.tmp_*", "-c.a.vault"),
		attach("own", "c.a.tmp_own"), attach("one", "c.b", "-c.b.t"), attach("two", "c.b"))
	wantPolicies(t, c, map[string]string{
		"c.a.t": "mild", "c.a.keep": "", "c.a.tmp_1": "", "c.a.vault.t": "", "c.a.tmp_own": "own", "c.b.t": "two", "c.z.t": "harsh",
	})
}

func TestADisabledPolicySwitchesItsTypeOff(t *testing.T) {
	off := attach("off", "c.a")
	off.Enabled = false
	c := configOf(attach("all", "c"), off, attach("beside", "c.a"), attach("nearer", "c.a.on"))
	wantPolicies(t, c, map[string]string{"c.a.t": "", "c.a.on": "nearer", "c.b.t": "all"})
}

func TestGlueFoldsCase(t *testing.T) {
	c := configOf(attach("p", "glue.Sales", "-glue.SALES.Tmp_*"))
	wantPolicies(t, c, map[string]string{"glue.sales.t": "p", "glue.SALES.T": "p", "glue.sales.tmp_1": ""})
}

func TestPoliciesThatCannotShareATableRefuseIt(t *testing.T) {
	a, b, other := attach("first", "c.a.x*"), attach("second", "c.a.*y"), attach("expire", "c")
	a.CommitTrigger, b.CommitTrigger, other.Type = true, true, "snapshot-expiry"
	c := configOf(a, b, other)
	wantPolicies(t, c, map[string]string{"c.a.xy": "", "c.a.x": "first expire"})
	if err := nearest(t, c, "c.a.xy").Err(); !errors.Is(err, policy.ErrConflict) || !strings.Contains(err.Error(), `"first" and "second"`) {
		t.Errorf("got %v", err)
	}
}

func TestScopesCoverEachTableOnce(t *testing.T) {
	for patterns, want := range map[string]string{
		"c.a.t c c.b":           "[c]",
		"c.a.x* c.a.b.t c.ab":   "[c.a c.ab]",
		"c.a.t":                 "[c.a.t c.a.t]", // a table, or a nested namespace
		"glue.A.T glue.a.t c.z": "[c.z glue.a.t]",
	} {
		if got := fmt.Sprint(configOf().ScopesOf(strings.Fields(patterns)...)); got != want {
			t.Errorf("%s: got %s, want %s", patterns, got, want)
		}
	}
}

func TestAFingerprintFollowsWhatAPolicyDoes(t *testing.T) {
	p := attach("p", "c")
	moved, changed := attach("p", "c.a"), p
	moved.TimeTrigger, changed.Options = "@daily", policy.Options{"min-input-files": "2"}
	if moved.Fingerprint() != p.Fingerprint() || changed.Fingerprint() == p.Fingerprint() {
		t.Errorf("%s, moved %s, changed %s", p.Fingerprint(), moved.Fingerprint(), changed.Fingerprint())
	}
}
