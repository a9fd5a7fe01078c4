// Package emr runs Spark jobs on EMR Serverless. It links no Iceberg library, so that the Lambda functions that read no table stay small.
package emr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/emrserverless"
	"github.com/aws/aws-sdk-go-v2/service/emrserverless/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// Settings name a stack's application and what its jobs need.
type Settings struct {
	ApplicationID string
	RoleARN       string
	// Bucket gets the job's programs under jobs/, and its logs under logs/.
	Bucket string
	// InVPC is whether the application has a network of the user's.
	InVPC bool
	// Env is the runner's environment. Anyone who may describe a job can read it.
	Env map[string]string
	// Tags go on every job, beside those for its table and policies.
	Tags map[string]string
	// Executable is the runner, and Arguments are given to it. The default is this process's executable.
	Executable string
	Arguments  []string
}

// Cluster is a supervisor.Cluster.
type Cluster struct {
	settings  Settings
	region    string
	api       *emrserverless.Client
	s3        *s3.Client
	runnerSum func() ([]byte, error)
}

// New makes no request.
func New(cfg aws.Config, settings Settings) *Cluster {
	c := &Cluster{settings: settings, region: cfg.Region, api: emrserverless.NewFromConfig(cfg), s3: s3.NewFromConfig(cfg)}
	c.runnerSum = sync.OnceValues(c.hashRunner)
	return c
}

// Submit implements supervisor.Cluster.
func (c *Cluster) Submit(ctx context.Context, stored run.Request) (string, error) {
	var r request
	if err := json.Unmarshal(stored.Body, &r); err != nil || r.Version != requestVersion {
		return "", fmt.Errorf("%w: another version of icetender prepared its request. Start the run again", run.ErrRejected)
	}
	out, err := c.api.StartJobRun(ctx, r.input(stored.Name()))
	if err == nil {
		return aws.ToString(out.JobRunId), nil
	}
	// AWS does not document its answer to a repeated token. The API declares a conflict error, so that may be it.
	if _, conflict := errors.AsType[*types.ConflictException](err); conflict {
		if id, err := c.find(ctx, r.Application, stored.Name()); id != "" || err != nil {
			return id, err
		}
	}
	return "", classify(err)
}

// find looks for a job by its name among those of the last day.
func (c *Cluster) find(ctx context.Context, application, name string) (string, error) {
	in := &emrserverless.ListJobRunsInput{ApplicationId: &application, CreatedAtAfter: new(time.Now().Add(-24 * time.Hour))}
	for pages := emrserverless.NewListJobRunsPaginator(c.api, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", fmt.Errorf("looking for the Spark job %s: %w", name, err)
		}
		for _, job := range page.JobRuns {
			if aws.ToString(job.Name) == name {
				return aws.ToString(job.Id), nil
			}
		}
	}
	return "", nil
}

// temporary matches the validation errors that are about the application's state and not about the request.
var temporary = regexp.MustCompile(`(?i)\b(stopping|starting|creating|concurrent|queued?|capacity)\b`)

// classify sorts StartJobRun's errors into run.ErrBusy, run.ErrRejected, and those after which the job may or may
// not have started.
func classify(err error) error {
	refusal, answered := errors.AsType[smithy.APIError](err)
	response, _ := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered || response == nil {
		return fmt.Errorf("starting the Spark job: %w", err)
	}
	status, code := response.HTTPStatusCode(), refusal.ErrorCode()
	text := code + ": " + refusal.ErrorMessage()
	switch {
	case status == http.StatusTooManyRequests, code == "ThrottlingException", code == "ServiceQuotaExceededException",
		code == "ConflictException", code == "ValidationException" && temporary.MatchString(text):
		return fmt.Errorf("%w: %s", run.ErrBusy, text)
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, strings.Contains(code, "Expired"):
		return fmt.Errorf("starting the Spark job: %s", text)
	default:
		return fmt.Errorf("%w: %s", run.ErrRejected, text)
	}
}

func ended(state types.JobRunState) bool {
	return state == types.JobRunStateSuccess || state == types.JobRunStateFailed || state == types.JobRunStateCancelled
}

// Status implements supervisor.Cluster.
func (c *Cluster) Status(ctx context.Context, jobID string) (run.JobStatus, error) {
	out, err := c.api.GetJobRun(ctx, &emrserverless.GetJobRunInput{ApplicationId: &c.settings.ApplicationID, JobRunId: &jobID})
	if _, unknown := errors.AsType[*types.ResourceNotFoundException](err); unknown {
		return run.JobStatus{Ended: true, Error: fmt.Sprintf("EMR Serverless has no job %s in application %s", jobID, c.settings.ApplicationID)}, nil
	} else if err != nil {
		return run.JobStatus{}, fmt.Errorf("getting the state of the Spark job %s: %w", jobID, err)
	}
	job := out.JobRun
	status := run.JobStatus{
		Ended: ended(job.State),
		Logs:  fmt.Sprintf("s3://%s/logs/applications/%s/jobs/%s/", c.settings.Bucket, c.settings.ApplicationID, jobID),
	}
	if status.Ended {
		status.Error, status.Cost = failure(job), price(job)
		status.Crowded = job.State == types.JobRunStateFailed && crowded.MatchString(aws.ToString(job.StateDetails))
		if status.Lasted = time.Duration(aws.ToInt32(job.TotalExecutionDurationSeconds)) * time.Second; status.Lasted == 0 && job.StartedAt != nil {
			status.Lasted = aws.ToTime(cmp.Or(job.EndedAt, job.UpdatedAt)).Sub(*job.StartedAt)
		}
	}
	return status, nil
}

// crowded matches the details of a job that was accepted, and then found no room.
var crowded = regexp.MustCompile(`(?i)ServiceQuotaExceeded|MaxCapacityExceeded|maximum (vCPU|capacity)|insufficient capacity`)

func failure(job *types.JobRun) string {
	if job.State == types.JobRunStateSuccess {
		return ""
	}
	// A timeout ends as a cancellation too, and only the details tell them apart.
	return fmt.Sprintf("the Spark job ended as %s: %s", job.State, cmp.Or(aws.ToString(job.StateDetails), "EMR Serverless gave no reason"))
}

func price(job *types.JobRun) run.Cost {
	if billed := job.BilledResourceUtilization; billed != nil {
		return run.EMRCost(aws.ToFloat64(billed.VCPUHour), aws.ToFloat64(billed.MemoryGBHour), aws.ToFloat64(billed.StorageGBHour))
	}
	// Without a bill the cost is an estimate: the usage leaves out the one-minute minimum, and its storage includes
	// the disk that is free of charge.
	used := cmp.Or(job.TotalResourceUtilization, &types.TotalResourceUtilization{})
	return run.Cost{USD: run.EMRCost(aws.ToFloat64(used.VCPUHour), aws.ToFloat64(used.MemoryGBHour), 0).USD, Estimated: true}
}

// Cancel implements supervisor.Cluster. A job that has ended needs no cancelling.
func (c *Cluster) Cancel(ctx context.Context, jobID string) error {
	_, err := c.api.CancelJobRun(ctx, &emrserverless.CancelJobRunInput{ApplicationId: &c.settings.ApplicationID, JobRunId: &jobID})
	if err == nil {
		return nil
	}
	if status, unknown := c.Status(ctx, jobID); unknown == nil && status.Ended {
		return nil
	}
	return fmt.Errorf("cancelling the Spark job %s: %w", jobID, err)
}

// Unreachable implements supervisor.Cluster.
func (c *Cluster) Unreachable(catalog policy.Catalog) string {
	return Unreachable(catalog, c.region, c.settings.InVPC)
}

// ParseEvent reads the detail of an "EMR Serverless Job Run State Change" event. The name may be missing.
func ParseEvent(detail json.RawMessage) (jobID, jobName string, hasEnded bool, err error) {
	var event struct {
		JobRunID, JobRunName string
		State                types.JobRunState
	}
	if json.Unmarshal(detail, &event) != nil || event.JobRunID == "" {
		return "", "", false, errors.New("the event names no EMR Serverless job")
	}
	return event.JobRunID, event.JobRunName, ended(event.State), nil
}
