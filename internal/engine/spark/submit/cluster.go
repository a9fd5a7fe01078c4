// Package submit runs Spark jobs with spark-submit. Their drivers are on this machine, and their tasks here or on a cluster.
package submit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"icetender/infra"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

// The variables that choose a Spark.
const (
	// CommandVariable names spark-submit. Without it there is no Spark.
	CommandVariable = "ICETENDER_SPARK_SUBMIT"
	// JarsVariable lists jars, or folders of them, to use in place of Packages. It is "none" for a Spark that has them.
	JarsVariable = "ICETENDER_SPARK_JARS"
	// MasterVariable is the default of Target's Master.
	MasterVariable = "ICETENDER_SPARK_MASTER"
)

// Packages are what Spark 3.5 fetches for a job, unless JarsVariable is set.
const Packages = "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.0,org.apache.iceberg:iceberg-aws-bundle:1.10.0," +
	"org.xerial:sqlite-jdbc:3.50.3.0,org.postgresql:postgresql:42.7.7"

const (
	requestVersion = 1
	// keepFor is how long an ended job's log stays.
	keepFor = 30 * 24 * time.Hour
)

// Settings say where jobs run.
type Settings struct {
	// Dir gets a folder for each job.
	Dir string
	// Runner is the command that the driver starts, in the working directory of the process that submits.
	Runner []string
	// SparkSubmit is what Find returned. Without it the cluster takes no new plan, but it can still follow and
	// cancel the jobs that another process started.
	SparkSubmit string
	Target      Target
}

// Cluster is a supervisor.Cluster whose jobs are processes of this machine.
type Cluster struct {
	settings Settings
}

// New keeps its jobs in the settings' folder, which must be an absolute path.
func New(settings Settings) *Cluster { return &Cluster{settings} }

// Find resolves the given spark-submit, or else the one that CommandVariable names. It is "" if there is neither.
func Find(command string) (string, error) {
	if command = cmp.Or(command, os.Getenv(CommandVariable)); command == "" {
		return "", nil
	}
	found, err := exec.LookPath(command)
	if err != nil {
		return "", fmt.Errorf("finding spark-submit: %w", err)
	}
	return filepath.Abs(found)
}

type request struct {
	Version int           `json:"version"`
	Command []string      `json:"command"`
	Timeout time.Duration `json:"timeout"`
}

// Unreachable implements supervisor.Cluster. A job's driver reaches whatever this process does.
func (c *Cluster) Unreachable(policy.Catalog) string {
	if c.settings.SparkSubmit == "" {
		return run.NoSpark
	}
	return ""
}

// Prepare implements supervisor.Cluster.
func (c *Cluster) Prepare(_ context.Context, spec run.JobSpec) (run.Request, error) {
	cores := min(runtime.NumCPU(), cmp.Or(spec.MaxVCPUs, runtime.NumCPU()))
	command := append([]string{c.settings.SparkSubmit}, c.settings.Target.arguments(spec.Task.JobOptions, cores)...)
	jars, err := jarArguments()
	if err != nil {
		return run.Request{}, fmt.Errorf("%w: %s: %w", run.ErrRejected, JarsVariable, err)
	}
	command = append(command, jars...)
	command = append(command, c.process(spec.Token).file("driver.py"))
	command = append(command, infra.DriverArguments(spec.Ticket.Run, spec.Ticket.Attempt, c.settings.Runner...)...)
	body, err := json.Marshal(request{requestVersion, command, spec.Timeout})
	return run.Request{Token: spec.Token, VCPUs: cores, Body: body}, err
}

// Loopback is the configuration that keeps a local Spark from listening to other machines.
var Loopback = map[string]string{
	"spark.driver.bindAddress": "127.0.0.1",
	"spark.driver.host":        "127.0.0.1",
	"spark.ui.enabled":         "false",
}

func jarArguments() (_ []string, err error) {
	switch os.Getenv(JarsVariable) {
	case "":
		return []string{"--packages", Packages}, nil
	case "none":
		return nil, nil
	}
	var jars []string
	for _, path := range filepath.SplitList(os.Getenv(JarsVariable)) {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		found := []string{path}
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if info.IsDir() {
			if found, _ = filepath.Glob(filepath.Join(path, "*.jar")); found == nil {
				return nil, fmt.Errorf("the folder %s has no jar files", path)
			}
		}
		jars = append(jars, found...)
	}
	return []string{"--jars", strings.Join(jars, ",")}, nil
}

// A job's id is its token, so a second Submit finds the first job.
func (c *Cluster) process(jobID string) Process {
	return Process(filepath.Join(c.settings.Dir, filepath.Base(jobID)))
}

// Submit implements supervisor.Cluster.
func (c *Cluster) Submit(_ context.Context, stored run.Request) (string, error) {
	var r request
	if err := json.Unmarshal(stored.Body, &r); err != nil || r.Version != requestVersion {
		return "", fmt.Errorf("%w: another version of icetender prepared its request. Start the run again", run.ErrRejected)
	}
	id, p := stored.Token, c.process(stored.Token)
	if _, err := os.Stat(p.Log()); err == nil {
		return id, nil
	}
	c.prune()
	if err := os.MkdirAll(string(p), 0o700); err != nil {
		return "", err
	}
	if err := os.WriteFile(p.file("driver.py"), infra.Driver, 0o600); err != nil {
		return "", err
	}
	if r.Timeout > 0 {
		if err := os.WriteFile(p.file("deadline"), []byte(time.Now().Add(r.Timeout).Format(time.RFC3339Nano)), 0o600); err != nil {
			return "", err
		}
	}
	env := append(os.Environ(), infra.JobIDVariable+"="+id, infra.TimeoutVariable+"="+r.Timeout.String())
	return id, p.Start("", r.Command, env, func() {})
}

func (c *Cluster) prune() {
	entries, _ := os.ReadDir(c.settings.Dir)
	for _, entry := range entries {
		p := c.process(entry.Name())
		if status, err := os.Stat(p.Log()); err == nil && time.Since(status.ModTime()) > keepFor {
			if running, err := p.Running(); err == nil && !running {
				_ = os.RemoveAll(string(p)) // the next submit tries again
			}
		}
	}
}

// Status implements supervisor.Cluster. It also stops a job that is past its timeout.
func (c *Cluster) Status(_ context.Context, jobID string) (run.JobStatus, error) {
	p := c.process(jobID)
	running, err := p.Running()
	if err != nil {
		return run.JobStatus{}, err
	}
	if !running {
		return run.JobStatus{Ended: true, Error: p.Failure(), Logs: p.Log()}, nil
	}
	text, _ := os.ReadFile(p.file("deadline"))
	if deadline, unset := time.Parse(time.RFC3339Nano, string(text)); unset == nil && time.Now().After(deadline) {
		err = p.Stop("the job ran past its timeout")
	}
	return run.JobStatus{Logs: p.Log()}, err
}

// Cancel implements supervisor.Cluster.
func (c *Cluster) Cancel(_ context.Context, jobID string) error {
	return c.process(jobID).Stop("the job was cancelled")
}
