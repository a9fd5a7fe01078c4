package localstack_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"

	"icetender/internal/app/aws/telemetry"
	"icetender/internal/model/ledger"
	"icetender/internal/outcome"
	"icetender/internal/testkit/testbed"
	"icetender/localstack/cfn"
	"icetender/localstack/emulator"
)

// metricsFromNow returns a function that sums what CloudWatch would take from the log after this call:
// the metrics that a line declares, if it has their values and the stack's dimension.
func (w *world) metricsFromNow(t *testing.T) func() map[string]float64 {
	type embedded struct {
		Stack string
		AWS   struct {
			CloudWatchMetrics []struct {
				Namespace string
				Metrics   []struct{ Name string }
			}
		} `json:"_aws"`
	}
	start := len(w.Log())
	return func() map[string]float64 {
		sums := map[string]float64{}
		for line := range strings.Lines(w.Log()[start:]) {
			if !strings.Contains(line, `"_aws"`) {
				continue
			}
			e, values := decode[embedded](t, []byte(line)), decode[map[string]any](t, []byte(line))
			if directive := e.AWS.CloudWatchMetrics[0]; directive.Namespace == "icetender" && e.Stack == w.Name {
				for _, metric := range directive.Metrics {
					sums[metric.Name] += values[metric.Name].(float64)
				}
			}
		}
		return sums
	}
}

func runsAreAnnounced(t *testing.T, w *world) {
	w.fragment(t, "hooked.announced")
	metrics := w.metricsFromNow(t)
	w.notify(t, "hooked.announced")
	w.Quiet(t)
	r := w.wantRuns(t, "lake.hooked.announced", "commit succeeded done")[0]

	var details []telemetry.Detail
	for _, event := range w.Announced() {
		if detail := decode[telemetry.Detail](t, []byte(event.Detail)); detail.ID == r.ID && event.Source == "icetender" && event.DetailType == "icetender Run Finished" {
			details = append(details, detail)
		}
	}
	if diff := cmp.Diff([]telemetry.Detail{{Version: 1, Stack: w.Name, Report: r.Report()}}, details); diff != "" {
		t.Errorf("the run's events:\n%s", diff)
	}
	if diff := cmp.Diff(map[string]float64{"Runs": 1, "CostUSD": r.Cost.USD}, metrics()); diff != "" {
		t.Errorf("the run's metrics:\n%s", diff)
	}
}

func (w *world) loseFirst(t *testing.T, prefix string) {
	files := s3.NewFromConfig(w.AWS(emulator.Admin))
	listed, err := files.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &w.Bucket, Prefix: &prefix})
	must(t, err)
	_, err = files.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &w.Bucket, Key: listed.Contents[0].Key})
	must(t, err)
}

func troubleIsCounted(t *testing.T, w *world) {
	metrics := w.metricsFromNow(t)
	w.do(t, write{Table: "thrifty.orders", Bucket: w.Bucket, Appends: 1})
	w.notify(t, "thrifty.orders")
	w.Quiet(t)
	w.Quiet(t, "Tick", "Reconcile")

	w.fragment(t, "polled.hidden")
	w.forbidden.Store(new("polled"))
	for range 2 {
		w.advance(time.Minute)
		w.Quiet(t, "Tick")
	}
	w.forbidden.Store(nil)

	w.fragment(t, "hooked.holed")
	w.loseFirst(t, "hooked.holed/data/")
	w.notify(t, "hooked.holed")
	w.Quiet(t)
	w.CLI(t, "pause", "lake.hooked.holed")
	if step := w.runs(t, "lake.hooked.holed")[0].Steps[0]; step.Code != outcome.CodeBadFiles || step.After.DataFiles != 2 {
		t.Errorf("the compaction around a missing file is %+v", step)
	}

	w.do(t, write{Table: "hooked.broken", Bucket: w.Bucket, Appends: 1})
	w.loseFirst(t, "hooked.broken/metadata/snap-")
	w.notify(t, "hooked.broken")
	w.Quiet(t)
	for range ledger.MaxFailures {
		w.advance(2 * time.Hour)
		w.Quiet(t, "Reconcile")
	}
	w.CLI(t, "pause", "lake.hooked.broken")

	sums := metrics()
	if sums["FailedRuns"] != ledger.MaxFailures {
		t.Errorf("%v runs failed before the table was parked, want %d", sums["FailedRuns"], ledger.MaxFailures)
	}
	template, err := cfn.Load(filepath.Join(testbed.Root(t), "template.yaml"))
	must(t, err)
	watched := map[string]bool{}
	for _, resource := range template.Resources {
		if resource.Properties["Namespace"] == "icetender" {
			metric := resource.Properties["MetricName"].(string)
			watched[metric] = sums[metric] > 0
		}
	}
	if diff := cmp.Diff(map[string]bool{"FilesSetAside": true, "ListingFailures": true, "ParkedTables": true, "SpentBudgets": true, "Ticks": true, "Reconciles": true}, watched); diff != "" {
		t.Errorf("the metrics that alarms watch, and whether each was written:\n%s", diff)
	}
}
