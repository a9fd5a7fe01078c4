package compaction

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/apache/iceberg-go/table"

	"icetender/internal/engine"
	"icetender/internal/engine/native"
	"icetender/internal/maintenance/compaction/filter"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
	"icetender/internal/model/sample"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// The options' keys.
const (
	keyStrategy    = "strategy"
	keySortOrder   = "sort-order"
	keyWhere       = "where"
	keyTarget      = "target-file-size-bytes"
	keyMin         = "min-file-size-bytes"
	keyMax         = "max-file-size-bytes"
	keyMinInputs   = "min-input-files"
	keyDeleteFiles = "delete-file-threshold"
	keyDeleteRatio = "delete-ratio-threshold"
	keyQuiet       = "partition-quiet-period"
	keyMaxBytes    = "max-bytes-per-run"
	keyReencode    = "re-encode"
	keyMergeQuiet  = "merge-quiet-period"
	keyMergeWait   = "merge-max-wait"
	keyBranch      = "branch"
	keyOldSpecs    = "rewrite-old-specs"
)

// The strategies.
const (
	strategyBinpack = "binpack"
	strategySort    = "sort"
	strategyZOrder  = "zorder"
	strategyHilbert = "hilbert"
)

const (
	defaultTarget = 512 << 20
	// A file under leastSplit is never split, since its parts would be mostly metadata.
	leastSplit = 64 << 10
	// defaultSettle is how long a partition must be left alone before its sorted runs become one.
	defaultSettle = 24 * time.Hour
	// mostSize keeps sums of sizes from overflowing.
	mostSize = 1 << 50
)

// Spec implements maintenance.Type.
func (Type) Spec() policy.Spec {
	return policy.Spec{
		Name:          "compaction",
		Doc:           "Rewrites small, oversized and heavily deleted data files, and leaves each other file one deletion vector or position delete file in place of its equality deletes.",
		Order:         10,
		CommitTrigger: true,
		Check:         checkOptions,
		Conflict:      conflict, FileSizes: fileSizes, Branch: branchOf,
		Options: []policy.Option{
			{Key: keyStrategy, Kind: policy.Text, Default: strategyBinpack, Values: []string{strategyBinpack, strategySort, strategyZOrder, strategyHilbert},
				Doc: "binpack merges small files. sort orders the rows by one column after another. zorder and hilbert cluster them by several columns at once."},
			{Key: keySortOrder, Kind: policy.Text, Check: checkSortOrder,
				Doc: "The columns to order by, as in \"day DESC NULLS LAST, id\". The default is the table's sort order."},
			{Key: keyWhere, Kind: policy.Text, Check: func(text string) error { _, err := filter.Parse(text); return err },
				Doc: "A SQL filter. Only files that may contain matching rows are rewritten. All of their rows are kept, whether they match or not."},
			{Key: keyTarget, Kind: policy.Size, Min: 1, Default: fmt.Sprint(defaultTarget), Property: "write.target-file-size-bytes",
				Doc: "The target size of new data files."},
			{Key: keyMin, Kind: policy.Size, Doc: "Files under this size are merged. The default is 75% of the target."},
			{Key: keyMax, Kind: policy.Size, Min: 1, Doc: "Files over this size are split. The default is 180% of the target."},
			{Key: keyMinInputs, Kind: policy.Count, Min: 1, Default: "5",
				Doc: "The number of small files in a partition at which a merge starts. Fewer are merged if together they reach the target size."},
			{Key: keyDeleteFiles, Kind: policy.Count, Min: 1, Doc: "A data file to which at least this many delete files apply is rewritten, whatever its size."},
			{Key: keyDeleteRatio, Kind: policy.Ratio, Default: "0.3", Doc: "A data file with at least this share of its rows deleted is rewritten, whatever its size."},
			{Key: keyQuiet, Kind: policy.Duration, Doc: "A partition is not compacted until nothing has been written to it for this long. Its sorted runs are then merged into one, which otherwise happens after a day."},
			{Key: keyMergeQuiet, Kind: policy.Duration, Default: (30 * time.Minute).String(),
				Doc: "A triggered run waits until no batch MERGE, UPDATE or DELETE has committed for this long. Set it to 0s to never wait."},
			{Key: keyMergeWait, Kind: policy.Duration, Default: (4 * time.Hour).String(),
				Doc: "The longest time for which a series of batch MERGE, UPDATE or DELETE commits can keep a triggered run waiting."},
			{Key: keyMaxBytes, Kind: policy.Size, Min: 1, Doc: "The most data that one run rewrites. The partitions that benefit most go first."},
			{Key: keyReencode, Kind: policy.Bool, Default: "false", Doc: "Encodes and compresses every row group and page again, even one that could be copied as it is."},
			{Key: keyOldSpecs, Kind: policy.Bool, Default: "false", Doc: "Rewrites the files of older partition specs into the table's current one."},
			{Key: keyBranch, Kind: policy.Text, Default: table.MainBranch, Doc: "The branch to compact."},
		},
	}
}

func branchOf(o policy.Options) string { return cmp.Or(o[keyBranch], table.MainBranch) }

func fileSizes(o policy.Options) sample.FileSizes {
	s := sample.FileSizes{TargetFileBytes: min(o.Int(keyTarget), mostSize), SortColumns: sample.JoinColumns(sortColumns(o[keySortOrder]))}
	if o.Has(keyMin) {
		// No file is smaller than 1 byte, and 0 would stand for the default.
		s.MinFileBytes = max(o.Int(keyMin), 1)
	}
	return s
}

func sizesOf(o policy.Options) engine.Sizes {
	sizes := fileSizes(o)
	s := engine.Sizes{Min: sizes.SmallBelow(), Target: sizes.TargetFileBytes, Max: sizes.TargetFileBytes*9/5 + 1}
	if o.Has(keyMax) {
		s.Max = min(o.Int(keyMax), 2*mostSize)
	}
	return s
}

func checkSizes(s engine.Sizes) (key string, err error) {
	switch {
	case s.Min >= s.Target:
		return keyMin, fmt.Errorf("%s must be under the target size, %s", units.FormatSize(s.Min), units.FormatSize(s.Target))
	case s.Max <= s.Target:
		return keyMax, fmt.Errorf("%s must be over the target size, %s", units.FormatSize(s.Max), units.FormatSize(s.Target))
	}
	return "", nil
}

func checkOptions(o policy.Options) (key string, err error) {
	switch {
	case o.Has(keySortOrder) && cmp.Or(o[keyStrategy], strategyBinpack) == strategyBinpack:
		return keySortOrder, errors.New("it needs strategy: sort, zorder or hilbert")
	case o.Has(keyTarget):
		return checkSizes(sizesOf(o))
	case o.Has(keyMin) && o.Has(keyMax) && o.Int(keyMin) >= o.Int(keyMax):
		return keyMin, fmt.Errorf("it must be under %s", keyMax)
	}
	return "", nil
}

// conflict says why two policies cannot share a table, which is when one would split the files that the other makes. It
// returns "" if they can.
func conflict(a, b policy.Options) string {
	if !a.Has(keyTarget) && !b.Has(keyTarget) || branchOf(a) != branchOf(b) {
		return ""
	}
	band := func(o policy.Options) engine.Sizes {
		if !o.Has(keyTarget) {
			o = policy.Options{keyTarget: fmt.Sprint(defaultTarget), keyMin: o[keyMin], keyMax: o[keyMax]}
		}
		return sizesOf(o)
	}
	x, y := band(a), band(b)
	if x.Target > y.Target {
		x, y = y, x
	}
	// It is harmless if one policy merges the other's files further, because that ends. Splitting them would go on for
	// ever.
	if y.Target <= x.Max {
		return ""
	}
	return fmt.Sprintf("one makes files of %s, and the other splits those over %s; give both the same %s, or raise %s",
		units.FormatSize(y.Target), units.FormatSize(x.Max), keyTarget, keyMax)
}

// settings are the options in force on one table.
type settings struct {
	strategy, sortOrder string
	order               *order
	// intoSpec is the current partition spec, if files are to be moved into it.
	intoSpec *int
	// sortBytes and sharedCurves are as in engine.Capabilities.
	sortBytes    int64
	sharedCurves bool
	// settle is how long after their last write sorted runs are merged for good.
	settle time.Duration
	// where is nil if every file may be picked.
	where       filter.Expr
	sizes       engine.Sizes
	minInputs   int
	deleteFiles int
	deleteRatio float64
	quiet       time.Duration
	mergeQuiet  time.Duration
	mergeWait   time.Duration
	maxBytes    int64
	reencode    bool
	// tiered is set for commit-triggered runs, which merge only files of similar size. They run so often that they
	// would otherwise rewrite a large file for every few new rows.
	tiered bool
	// alone and skipUnreadable are as in maintenance.Input.
	alone, skipUnreadable bool
	mostPlanned           int
	// keysUpTo is the highest sequence number of an equality delete that calls for work.
	keysUpTo int64
}

func settingsOf(in input, m table.Metadata) (s settings, err error) {
	o := in.Options.Options
	s = settings{
		strategy: o[keyStrategy], sortOrder: o[keySortOrder], sizes: sizesOf(o), minInputs: int(o.Int(keyMinInputs)),
		mostPlanned: mostPlanned, keysUpTo: math.MaxInt64, deleteFiles: math.MaxInt, deleteRatio: o.Float(keyDeleteRatio),
		quiet: o.Duration(keyQuiet), maxBytes: o.Int(keyMaxBytes), reencode: o.Bool(keyReencode),
		mergeQuiet: o.Duration(keyMergeQuiet), mergeWait: o.Duration(keyMergeWait), settle: cmp.Or(o.Duration(keyQuiet), defaultSettle),
		tiered: in.Trigger == run.OnCommit, alone: in.Alone, skipUnreadable: in.SkipUnreadable,
		sortBytes: in.Executor.SortBytes, sharedCurves: in.Executor.SharedCurves,
	}
	if o.Bool(keyOldSpecs) {
		s.intoSpec = new(m.DefaultPartitionSpec())
	}
	if s.order, err = orderOf(s, m); err != nil {
		return s, err
	}
	if s.sharedCurves && s.order.curved() && in.Table != nil {
		// Spark's own procedure writes what the native engine cannot, and it shares no curve.
		s.sharedCurves = native.Executor{}.Check(in.Table, engine.Plan{}) == nil
	}
	if key, err := checkSizes(s.sizes); err != nil {
		return s, outcome.Refuse(outcome.CodeBadOption, "%s: %v", key, err)
	}
	s.sizes.Max = max(s.sizes.Max, leastSplit)
	if o.Has(keyDeleteFiles) {
		s.deleteFiles = int(o.Int(keyDeleteFiles))
	}
	if o.Has(keyWhere) {
		s.where, err = filter.Parse(o[keyWhere])
	}
	return s, err
}
