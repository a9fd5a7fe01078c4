package cli_test

import (
	"testing"

	"icetender/internal/maintenance/runner"
	"icetender/internal/model/name"
	"icetender/internal/model/sample"
)

func TestFilesAreSmallOnlyIfTheTablesPolicyWouldMergeThem(t *testing.T) {
	p := newProject(t, "orders")
	inspect := func() sample.Sample {
		return decode[struct{ Tables []runner.Inspection }](p, p.ok("inspect", "demo", "--json")).Tables[0].Sample
	}
	if s := inspect(); s.SmallFiles != s.DataFiles || s.TargetFileBytes != 512<<20 {
		t.Errorf("at the defaults: %+v", s)
	}
	p.edit("commitTrigger: true", "commitTrigger: true, options: {target-file-size-bytes: 1MiB, min-file-size-bytes: 100}")
	if s := inspect(); s.SmallFiles != 0 || s.DataFiles == 0 || s.TargetFileBytes != 1<<20 {
		t.Errorf("under the policy's sizes: %+v", s)
	}

	// The dashboard shows the last run's sample, and that run need not include the compaction policy.
	p.ok("run", "--only", "compaction")
	p.ok("run", "--only", "manifest-rewrite")
	here := p.openState()
	defer here.Close()
	health, err := here.State.Health(t.Context(), name.Table{Catalog: "demo", Namespace: []string{"sales"}, Name: "orders"})
	p.must(err)
	if s := health.Sample; s.SmallFiles != 0 || s.SmallBelow() != 100 || s.Manifests != 1 {
		t.Errorf("after a run of another policy: %+v", s)
	}
}
