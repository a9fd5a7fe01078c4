package telemetry

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// Namespace holds the metrics.
const Namespace = "icetender"

// Metric is one of a fixed few. CloudWatch bills each by the hours in which it has data, so the only
// dimension is the stack, and an idle stack writes only Ticks and Reconciles.
type Metric string

// The metrics. The template's alarms and dashboard name them.
const (
	Ticks        Metric = "Ticks"
	Reconciles   Metric = "Reconciles"
	ParkedTables Metric = "ParkedTables"
	SpentBudgets Metric = "SpentBudgets"
	Runs         Metric = "Runs"
	FailedRuns   Metric = "FailedRuns"
	// ListingFailures counts the crons and polls that do not reach all of their tables.
	ListingFailures Metric = "ListingFailures"
	// ThrottledSteps and FilesSetAside count work that was left undone, though no run failed.
	ThrottledSteps Metric = "ThrottledSteps"
	FilesSetAside  Metric = "FilesSetAside"
	CostUSD        Metric = "CostUSD"
)

// Metrics writes log lines in CloudWatch's embedded metric format, which costs no call.
type Metrics struct {
	Log   *slog.Logger
	Stack string
}

// Put records the values that are not zero. Attrs are added to the log line, but do not become dimensions.
func (m Metrics) Put(ctx context.Context, values map[Metric]float64, attrs ...any) {
	var names []map[string]Metric
	for _, metric := range slices.Sorted(maps.Keys(values)) {
		if values[metric] != 0 {
			names, attrs = append(names, map[string]Metric{"Name": metric}), append(attrs, string(metric), values[metric])
		}
	}
	if len(names) == 0 {
		return
	}
	directive := map[string]any{"Namespace": Namespace, "Dimensions": [][]string{{"Stack"}}, "Metrics": names}
	m.Log.InfoContext(ctx, "metrics", append(attrs,
		"Stack", m.Stack,
		"_aws", map[string]any{"Timestamp": time.Now().UnixMilli(), "CloudWatchMetrics": []any{directive}},
	)...)
}
