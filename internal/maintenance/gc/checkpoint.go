package gc

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// The options by which snapshot expiry and orphan cleanup protect streaming writers.
const (
	KeepCheckpoints  = "keep-checkpoints"
	CheckpointMaxAge = "checkpoint-max-age"
)

// The keys of Flink's checkpoint in a snapshot's summary.
const (
	FlinkJob        = "flink.job-id"
	FlinkOperator   = "flink.operator-id"
	FlinkCheckpoint = "flink.max-committed-checkpoint-id"
)

// CheckpointOptions describes those options.
func CheckpointOptions() []policy.Option {
	return []policy.Option{
		{Key: KeepCheckpoints, Kind: policy.Bool, Default: "true",
			Doc: "Keep the snapshots and files that Flink, Kafka Connect and Spark streaming jobs need in order to restart."},
		{Key: CheckpointMaxAge, Kind: policy.Duration, Default: (30 * units.Day).String(),
			Doc: "How long keep-checkpoints protects a streaming job that a newer job of the same engine has followed, or that has never committed."},
	}
}

// Writer is a streaming job that finds its place again by searching a branch's history for its last commit.
type Writer struct{ Engine, ID string }

// WritersOf is the streaming jobs whose checkpoints a snapshot carries.
func WritersOf(s *table.Snapshot) (writers []Writer) {
	if s.Summary == nil {
		return nil
	}
	summary := s.Summary.Properties
	for key := range summary {
		if group, found := strings.CutPrefix(key, "kafka.connect.offsets."); found {
			writers = append(writers, Writer{"Kafka Connect", group})
		}
	}
	slices.SortFunc(writers, func(a, b Writer) int { return strings.Compare(a.ID, b.ID) })
	if summary[FlinkCheckpoint] != "" {
		writers = append(writers, Writer{"Flink", strings.TrimSuffix(summary[FlinkJob]+"-"+summary[FlinkOperator], "-")})
	}
	if summary["spark.sql.streaming.epochId"] != "" {
		writers = append(writers, Writer{"Spark", summary["spark.sql.streaming.queryId"]})
	}
	return writers
}
