package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"icetender/internal/app/local"
	"icetender/internal/engine/spark"
	"icetender/internal/engine/spark/submit"
	"icetender/internal/model/units"
)

// sparkThreshold is the default of --native-max-bytes where there is a Spark. On the same cores Spark is no
// faster, so it gets only the plans that would keep a worker busy for very long.
const sparkThreshold = 64 << 30

// workerOptions are the flags of the commands that execute runs in this process.
type workerOptions struct {
	parallel                            int
	sparkSubmit, sparkMaster, nativeMax string
	sparkConf                           []string
}

func (o *workerOptions) addFlags(command *cobra.Command, parallel int, usage string) {
	flags := command.Flags()
	flags.IntVar(&o.parallel, "parallel", parallel, usage)
	flags.StringVar(&o.sparkSubmit, "spark-submit", "", "hand what needs Spark to the spark-submit at this `path` (default $"+submit.CommandVariable+")")
	flags.StringVar(&o.sparkMaster, "spark-master", "", "run Spark's tasks on the cluster with this `master`, such as yarn or spark://host:7077 (default $"+submit.MasterVariable+", or this machine)")
	flags.StringArrayVar(&o.sparkConf, "spark-conf", nil, "give Spark jobs this `key=value`; may be repeated")
	flags.StringVar(&o.nativeMax, "native-max-bytes", "", "the `size` past which engine auto hands a plan to Spark or, without Spark, splits it over several runs (default "+
		units.FormatSize(sparkThreshold)+" with Spark, no limit without)")
}

// prepare readies this process to execute runs. A stack's workers have settings of their own.
func (o *workerOptions) prepare(ctx context.Context, at *place) (w local.Workers, err error) {
	w = local.Workers{Catalogs: at.catalogs, Parallel: o.parallel}
	switch {
	case o.parallel < 1:
		return w, misuse("--parallel must be 1 or more")
	case at.stack != nil && (o.sparkSubmit+o.sparkMaster+o.nativeMax != "" || len(o.sparkConf) > 0):
		return w, misuse("--spark-submit, --spark-master, --spark-conf and --native-max-bytes are for local runs: a stack has its own parameters")
	case at.stack != nil:
		return w, nil
	}
	if w.SparkSubmit, err = submit.Find(o.sparkSubmit); err != nil {
		return w, misuse("%w", err)
	}
	if w.SparkSubmit == "" && (o.sparkMaster != "" || len(o.sparkConf) > 0) {
		return w, misuse("--spark-master and --spark-conf need --spark-submit or $%s", submit.CommandVariable)
	}
	if w.SparkSubmit != "" {
		if w.SparkTarget, err = submit.ParseTarget(cmp.Or(o.sparkMaster, os.Getenv(submit.MasterVariable)), o.sparkConf); err != nil {
			return w, misuse("%w", err)
		}
		self, err := os.Executable()
		if err != nil {
			return w, err
		}
		w.SparkJob, w.NativeMaxBytes = []string{self, "spark-job", "--state"}, sparkThreshold
	}
	if o.nativeMax != "" {
		if w.NativeMaxBytes, err = units.ParseSize(o.nativeMax); err != nil {
			return w, misuse("--native-max-bytes: %w", err)
		}
	}
	return w, at.local.Attend(ctx)
}

// sparkJobCommand is what the driver of a Spark job starts. Its task holds all that it needs.
func (a *app) sparkJobCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "spark-job",
		Hidden: true,
		Args:   takes(0, 0),
		RunE: does(func(ctx context.Context, _ []string) error {
			a.verbose = true
			return spark.Run(ctx, func(ctx context.Context, job spark.Job) error {
				return a.open(ctx, func(at *place) error { return at.local.SparkJob(ctx, at.catalogs, job) })
			})
		}),
	}
}
