package doctor_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"

	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
	"icetender/internal/testkit/testbed"
)

const (
	abort         = "<AbortIncompleteMultipartUpload><DaysAfterInitiation>1</DaysAfterInitiation></AbortIncompleteMultipartUpload>"
	expire        = "<NoncurrentVersionExpiration><NoncurrentDays>7</NoncurrentDays></NoncurrentVersionExpiration>"
	abortsUploads = "<Rule><Status>Enabled</Status><Filter/>" + abort + "</Rule>"
)

func TestVersionsAndUploadsThatNoRuleClears(t *testing.T) {
	rule := func(status, filter, action string) string {
		return "<Rule><Status>" + status + "</Status><Filter>" + filter + "</Filter>" + action + "</Rule>"
	}
	for _, c := range []struct {
		versioned   bool
		rules, says string
	}{
		{false, "", "aborts unfinished uploads"},
		{false, abortsUploads, ""},
		{false, rule("Disabled", "", abort), "aborts unfinished uploads"},
		{false, rule("Enabled", "<Prefix>a/</Prefix>", abort), ""},
		{false, rule("Enabled", "<Prefix>a/data/</Prefix>", abort), "aborts unfinished uploads"},
		{true, abortsUploads, "frees nothing"},
		{true, rule("Enabled", "", abort+expire), ""},
		{true, abortsUploads + rule("Enabled", "<Tag><Key>k</Key><Value>v</Value></Tag>", expire), "frees nothing"},
		{true, abortsUploads + rule("Enabled", "", strings.Replace(expire, "</NoncurrentDays>", "</NoncurrentDays><NewerNoncurrentVersions>2</NewerNoncurrentVersions>", 1)), "frees nothing"},
	} {
		clinic := newClinic(t, "lake")
		clinic.table("a", "s3://lake/a", nil)
		if clinic.s3.SetLifecycle(c.rules); c.versioned {
			must(t, clinic.s3.Backend.SetVersioningConfiguration("lake", gofakes3.VersioningConfiguration{Status: gofakes3.VersioningEnabled}))
		}
		if c.says == "" {
			clinic.want()
		} else if findings := clinic.want("warning lifecycle [lake.db.a]"); !strings.Contains(findings[len(findings)-1].Message, c.says) {
			t.Errorf("with the rules %s: %+v", c.rules, findings)
		}
	}

	clinic := newClinic(t, "lake")
	clinic.table("a", "s3://lake/a", nil)
	clinic.s3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("lifecycle") {
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		}
		return r.URL.Query().Has("lifecycle")
	})
	clinic.want("warning lifecycle []")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTrashThatNoPolicyWillEmpty(t *testing.T) {
	c := newClinic(t, "lake.db.a")
	c.table("a", "s3://lake/a", nil)
	c.table("uncovered", "s3://lake/uncovered", nil)
	fill := func(location string, age time.Duration) *trash.Trash {
		listed, err := trash.List(t.Context(), drivers.New(c.s3.Properties()), location)
		must(t, err)
		must(t, listed.NewBin("r-1", "snapshot-expiry", time.Now().Add(-age), 7*units.Day).WriteCover(t.Context(), trash.Cover{}))
		return listed
	}
	fill("s3://lake/a", 0)
	fill("s3://lake/uncovered", 0)
	c.want("warning trash [lake.db.a]", "warning trash [lake.db.uncovered]")

	expiry := policy.Policy{Name: "expire", Type: "snapshot-expiry", Attach: []string{"lake"}, Enabled: true, DryRun: true}
	c.config.Policies = append(c.config.Policies, expiry)
	c.want("warning trash [lake.db.a]", "warning trash [lake.db.uncovered]")
	c.config.Policies[1].DryRun = false
	c.want()

	fill("s3://lake/a", 20*units.Day)
	must(t, fill("s3://lake/uncovered", 0).Hold(t.Context(), "r-1", time.Now()))
	c.want("warning trash [lake.db.a]", "warning trash [lake.db.uncovered]")
}
