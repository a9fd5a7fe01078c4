package emr

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"icetender/internal/engine/spark/submit"
)

const (
	release = "emr-7.13.0"
	account = "123456789012"
	creator = "arn:aws:iam::" + account + ":root"
)

// Job is what a test can see of a job.
type Job struct {
	ID, State, Details string
	Request            Request
	// Log is the file with all that the job has printed.
	Log string
}

// Ended reports whether the job is in a final state.
func (j Job) Ended() bool {
	return j.State == "SUCCESS" || j.State == "FAILED" || j.State == "CANCELLED"
}

type job struct {
	Job
	submission
	application               string
	process                   submit.Process
	created, started, updated time.Time
	// stopAs, once set, is the state in which the job will end.
	stopAs, stopWhy string
}

// accept is called with the lock held.
func (s *Server) accept(application string, request Request, submitted submission) *job {
	id := "00" + strings.ToLower(rand.Text()[:14])
	now := s.options.Now()
	j := &job{submission: submitted, application: application, process: submit.Process(filepath.Join(s.options.Dir, id)), created: now, updated: now}
	j.Job = Job{ID: id, State: "SUBMITTED", Request: request, Log: j.process.Log()}
	s.living++
	go func() {
		timeout := time.AfterFunc(time.Duration(*cmp.Or(request.ExecutionTimeoutMinutes, new(int64(720))))*time.Minute, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.stop(j, "CANCELLED", "Job execution timed out")
		})
		defer timeout.Stop()
		s.live(j)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.living--
		s.changed.Broadcast()
	}()
	return j
}

// stop is called with the lock held.
func (s *Server) stop(j *job, state, why string) {
	if j.Ended() || j.stopAs != "" {
		return
	}
	j.stopAs, j.stopWhy = state, why
	_ = j.process.Stop(why) // it ends as stopAs all the same
	s.changed.Broadcast()
}

// live takes a job through its states.
func (s *Server) live(j *job) {
	s.move(j, "PENDING", "")
	s.move(j, "SCHEDULED", "")
	state, details := "SUCCESS", ""
	if err := s.execute(j); err != nil {
		state, details = "FAILED", "Job failed. "+err.Error()
	}
	s.mu.Lock()
	if j.stopAs != "" {
		state, details = j.stopAs, j.stopWhy
	}
	s.mu.Unlock()
	s.move(j, state, details)
}

func (s *Server) execute(j *job) error {
	if err := s.admit(j); err != nil {
		return err
	}
	dir, command, env, err := s.stage(j)
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	s.mu.Lock()
	if j.stopAs != "" {
		close(ended)
	} else {
		err = j.process.Start(dir, command, env, func() { close(ended) })
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	s.move(j, "RUNNING", "")
	<-ended
	if failure := j.process.Failure(); failure != "" {
		err = errors.New(failure)
	}
	return errors.Join(err, s.uploadLog(j))
}

// admit waits while jobs are held, and then applies the quota.
func (s *Server) admit(j *job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.faults.Hold && j.stopAs == "" {
		s.changed.Wait()
	}
	if j.stopAs != "" {
		return errors.New(j.stopWhy)
	}
	// Of the others only the drivers are sure to be there: a job that rewrites nothing starts no executor.
	vcpus := j.vcpus()
	for _, other := range s.jobs {
		if !other.started.IsZero() && !other.Ended() {
			vcpus += int(other.driver.cores)
		}
	}
	if vcpus > s.options.MaxVCPUs {
		return fmt.Errorf("ServiceQuotaExceededException: the account has reached its limit of %d vCPUs", s.options.MaxVCPUs)
	}
	j.started = s.options.Now()
	return nil
}

// move changes a job's state, and emits the event without the lock, since its receiver will call back.
func (s *Server) move(j *job, state, details string) {
	s.mu.Lock()
	previous, faults := j.State, s.faults
	j.State, j.Details, j.updated = state, fmt.Sprintf("%.256s", details), s.options.Now()
	event, _ := json.Marshal(map[string]any{
		"version": "0", "id": rand.Text(), "source": "aws.emr-serverless", "detail-type": "EMR Serverless Job Run State Change",
		"account": account, "region": s.options.AWS.Region, "time": j.updated.UTC().Format(time.RFC3339), "resources": []string{},
		"detail": map[string]any{
			"jobRunId": j.ID, "jobRunName": j.Request.Name, "applicationId": j.application, "arn": s.arn(j), "releaseLabel": release,
			"state": state, "previousState": previous, "createdBy": creator, "createdAt": j.created.UTC(), "updatedAt": j.updated.UTC(),
		},
	})
	s.mu.Unlock()
	if s.options.Emit == nil || faults.LoseEvents {
		return
	}
	s.options.Emit(event)
	if faults.DoubleEvents {
		s.options.Emit(event)
	}
}

// billed charges for every worker that the job could have, a minute at least, with 20 GB of disk free.
func (j *job) billed() map[string]float64 {
	var hours float64
	if !j.started.IsZero() {
		hours = max(j.updated.Sub(j.started), time.Minute).Hours()
	}
	n := float64(j.executors)
	return map[string]float64{
		"vCPUHour":      hours * float64(j.vcpus()),
		"memoryGBHour":  hours * (j.driver.memoryGB + n*j.executor.memoryGB),
		"storageGBHour": hours * (j.driver.diskGB - 20 + n*(j.executor.diskGB-20)),
	}
}
