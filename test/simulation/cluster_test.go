package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"icetender/internal/engine/spark/emr"
	"icetender/internal/maintenance"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// cluster models EMR Serverless: idempotent on the token, slow to start, and sending best-effort events.
type cluster struct {
	world *world
	jobs  []*job
	// answers, while it has any, are the errors of the next submits. After errNoReply the job starts anyway.
	answers  []error
	startsIn time.Duration
	silent   bool
	peak     int
	// crowded is how many of the next jobs fail for want of room. With unbilled, a job ends before its usage is known.
	crowded  int
	unbilled bool
}

type job struct {
	id, token string
	process   *process
	status    run.JobStatus
}

func (*cluster) Unreachable(c policy.Catalog) string {
	return emr.Unreachable(policy.Catalog{Properties: map[string]string{"s3.region": c.Properties["s3.region"]}}, "us-east-1", false)
}

func (*cluster) Prepare(_ context.Context, spec run.JobSpec) (run.Request, error) {
	body, err := json.Marshal(spec.Ticket)
	return run.Request{Token: spec.Token, VCPUs: 4, Body: body}, err
}

func (c *cluster) Submit(ctx context.Context, request run.Request) (string, error) {
	w := c.world
	answer := w.call(ctx, "submit")
	if answer == nil && len(c.answers) > 0 {
		answer, c.answers = c.answers[0], c.answers[1:]
	}
	if answer == errThrottled { //nolint:errorlint // the model's own errors are never wrapped
		answer = run.ErrBusy
	}
	if answer != nil && answer != errNoReply { //nolint:errorlint // as above
		return "", answer
	}
	j := c.find(func(j *job) bool { return j.token == request.Name() })
	if j == nil {
		j = &job{id: fmt.Sprint("job-", len(c.jobs)+1), token: request.Name()}
		c.jobs = append(c.jobs, j)
		c.peak = max(c.peak, c.live())
		if err := c.launch(j, request); err != nil {
			return "", err
		}
	}
	if answer == nil {
		answer = w.reply()
	}
	if answer != nil {
		return "", answer
	}
	return j.id, nil
}

func (c *cluster) launch(j *job, request run.Request) error {
	w := c.world
	var ticket run.Ticket
	crowded := c.crowded > 0
	c.crowded--
	j.process = w.spawn(func(ctx context.Context) error {
		if w.sleep(ctx, c.startsIn); crowded {
			return errors.New("the quota is used up")
		}
		return w.worker().SparkJob(ctx, ticket, j.id)
	}, func(err error) {
		j.status = run.JobStatus{Ended: true, Logs: "s3://logs/" + j.id, Cost: run.Cost{USD: 0.25}, Crowded: crowded, Lasted: time.Hour}
		if c.unbilled {
			j.status.Cost = run.Cost{}
		}
		if err != nil {
			j.status.Error = err.Error()
		}
		c.emit(j)
		if w.chance(w.faults.double) {
			c.emit(j)
		}
	})
	c.emit(j)
	return json.Unmarshal(request.Body, &ticket)
}

func (c *cluster) emit(j *job) {
	if w := c.world; !c.silent && !w.chance(w.faults.lose) {
		w.spawn(func(ctx context.Context) error { return w.supervisor().Settle(ctx, j.id, j.token) }, nil)
	}
}

func (c *cluster) find(match func(*job) bool) *job {
	for _, j := range c.jobs {
		if match(j) {
			return j
		}
	}
	return nil
}

func (c *cluster) live() (n int) {
	for _, j := range c.jobs {
		if !j.status.Ended {
			n++
		}
	}
	return n
}

func (c *cluster) Status(ctx context.Context, id string) (run.JobStatus, error) {
	err := c.world.call(ctx, "status")
	return c.find(func(j *job) bool { return j.id == id }).status, err
}

func (c *cluster) Cancel(ctx context.Context, id string) error {
	err := c.world.call(ctx, "cancel")
	if err == nil {
		c.find(func(j *job) bool { return j.id == id }).process.dead = true
	}
	return err
}

func (c *cluster) Count(context.Context, maintenance.Job, name.Table, string) (int64, error) {
	return 0, errors.New("the modelled types count no rows")
}
