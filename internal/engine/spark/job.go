// Package spark is the executor that has Spark spread the work over a cluster. A Spark job is a PySpark driver and a runner, which
// is icetender's own executable, started by the driver. This package is the runner's end of the pipe between them.
// Its subpackages start such jobs, on EMR Serverless and with spark-submit, and do their tasks.
package spark

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"icetender/infra"
	"icetender/internal/config/secret"
	"icetender/internal/model/run"
)

const (
	// protocol is the version of what the driver and the runner say to each other.
	protocol = 3
	// jobVariable is how the driver tells the runner of its ticket and its pipe.
	jobVariable   = "ICETENDER_SPARK_JOB"
	emrIDVariable = "SERVERLESS_EMR_JOB_ID"
)

// Job is what a runner knows when it starts.
type Job struct {
	Ticket run.Ticket
	// ID is the cluster's id for this job, or "" if the cluster did not say.
	ID     string
	Driver Driver
}

// InJob reports whether the driver started this process.
func InJob() bool { return os.Getenv(jobVariable) != "" }

// Run connects to the driver and calls work. Work's context ends if the driver dies.
func Run(ctx context.Context, work func(context.Context, Job) error) error {
	var started struct {
		run.Ticket
		Protocol          int
		Requests, Replies uintptr
	}
	if json.Unmarshal([]byte(os.Getenv(jobVariable)), &started) != nil {
		return errors.New("only icetender's Spark driver can start this command")
	}
	if started.Protocol != protocol {
		return fmt.Errorf("the Spark driver and this executable come from different releases of icetender: the driver uses version %d of their protocol, and the executable version %d", started.Protocol, protocol)
	}
	requests := os.NewFile(started.Requests, "requests")
	defer func() { _ = requests.Close() }()
	if timeout, _ := time.ParseDuration(os.Getenv(infra.TimeoutVariable)); timeout > 0 {
		var release func()
		ctx, release = context.WithTimeout(ctx, timeout)
		defer release()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	session := NewSession(requests, os.NewFile(started.Replies, "replies"), secret.NewResolver(), cancel)
	return work(ctx, Job{Ticket: started.Ticket, ID: cmp.Or(os.Getenv(infra.JobIDVariable), os.Getenv(emrIDVariable)), Driver: session})
}

// Main is Run for an executable that does nothing else in a job. It returns the exit status.
func Main(work func(context.Context, Job) error) int {
	if err := Run(context.Background(), work); err != nil {
		// EMR copies lines that look like exceptions into the job's state details.
		fmt.Fprintln(os.Stderr, "RunnerError:", err)
		return 1
	}
	return 0
}
