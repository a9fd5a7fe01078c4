package submit_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"icetender/internal/engine/spark/submit"
	"icetender/internal/model/run"
	"icetender/internal/testkit/testbed"
)

// start submits one job twice, with a shell script for spark-submit. It returns a cluster that has not seen the job.
func start(t *testing.T, script string, timeout time.Duration) (other *submit.Cluster, id string) {
	t.Helper()
	settings := submit.Settings{Dir: t.TempDir(), SparkSubmit: filepath.Join(t.TempDir(), "spark submit"), Runner: []string{"runner"}}
	if err := os.WriteFile(settings.SparkSubmit, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	other, cluster := submit.New(settings), submit.New(settings)
	request, err := cluster.Prepare(t.Context(), run.JobSpec{Ticket: run.Ticket{Run: "r-1", Attempt: 2}, Token: "token", Timeout: timeout})
	for range 2 {
		if err == nil {
			id, err = cluster.Submit(t.Context(), request)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = other.Cancel(t.Context(), id) })
	return other, id
}

func ending(t *testing.T, cluster *submit.Cluster, id string) (status run.JobStatus) {
	t.Helper()
	testbed.Eventually(t, "the job to end", func() bool {
		var err error
		if status, err = cluster.Status(t.Context(), id); err != nil {
			t.Fatal(err)
		}
		return status.Ended
	})
	return status
}

func TestJobRunsOnceAndLeavesNothingBehind(t *testing.T) {
	cluster, id := start(t, `echo "$ICETENDER_SPARK_JOB_ID $*"; sleep 1000 &`, 0)
	status := ending(t, cluster, id)
	log, _ := os.ReadFile(status.Logs)
	if status.Error != "" {
		t.Errorf("status is %+v", status)
	}
	if strings.Count(string(log), "\n") != 1 || !strings.HasPrefix(string(log), id) || !strings.HasSuffix(string(log), "driver.py r-1 2 runner\n") {
		t.Errorf("the log is %q", log)
	}
}

func TestEndingsAreExplained(t *testing.T) {
	for want, c := range map[string]struct {
		script  string
		timeout time.Duration
		cancel  bool
	}{
		"status 3: java.io.IOException: disk full": {script: "echo 'java.io.IOException: disk full'; echo '  at Main'; exit 3"},
		"status 1: JAVA_HOME is not set":           {script: "echo JAVA_HOME is not set; exit 1"},
		"was killed":                               {script: "kill -KILL 0"},
		"past its timeout":                         {script: "sleep 1000", timeout: time.Nanosecond},
		"cancelled":                                {script: "sleep 1000", cancel: true},
	} {
		cluster, id := start(t, c.script, c.timeout)
		if c.cancel {
			if err := cluster.Cancel(t.Context(), id); err != nil {
				t.Fatal(err)
			}
		}
		if status := ending(t, cluster, id); !strings.HasSuffix(status.Error, want) {
			t.Errorf("the error is %q, want %q", status.Error, want)
		}
	}
}

func TestThereIsNoLocalSparkUnlessOneIsNamed(t *testing.T) {
	t.Setenv(submit.CommandVariable, "")
	if found, err := submit.Find(""); found != "" || err != nil {
		t.Errorf("got %v, %v", found, err)
	}
	t.Setenv(submit.CommandVariable, filepath.Join(t.TempDir(), "missing"))
	if _, err := submit.Find(""); err == nil {
		t.Error("a missing spark-submit was accepted")
	}
}

func TestAJobGoesToTheUsersClusterWithTheirSettings(t *testing.T) {
	t.Setenv(submit.JarsVariable, "none")
	for _, c := range []struct {
		master   string
		settings []string
		want     string
	}{
		{"local[3]", []string{"spark.ui.enabled=true"}, "--master local[3] --conf spark.driver.bindAddress=127.0.0.1 --conf spark.driver.host=127.0.0.1 " +
			"--conf spark.driver.memory=6g --conf spark.executor.memory=6g --conf spark.ui.enabled=true"},
		{"yarn", []string{"spark.yarn.queue=a b=c", "spark.executor.memory=9g"}, "--master yarn --conf spark.executor.memory=6g --conf spark.yarn.queue=a b=c"},
		{submit.FromDefaults, nil, "--conf spark.executor.memory=6g"},
	} {
		target, err := submit.ParseTarget(c.master, c.settings)
		if err != nil {
			t.Fatal(err)
		}
		cluster := submit.New(submit.Settings{Dir: "/jobs", SparkSubmit: "spark-submit", Target: target})
		request, err := cluster.Prepare(t.Context(), run.JobSpec{Token: "t", Task: run.Task{JobOptions: map[string]string{"spark.executor.memory": "6g"}}})
		var body struct{ Command []string }
		if err := errors.Join(err, json.Unmarshal(request.Body, &body)); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(body.Command, " "); !strings.HasPrefix(got, "spark-submit --deploy-mode client "+c.want+" /jobs/t/driver.py") {
			t.Errorf("for %s the command is %s", c.master, got)
		}
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"host:7077", "spark.a=b", "is not a Spark master"},
		{"yarn", "spark.submit.deployMode=cluster", "client mode"},
		{"yarn", "spark.master=local", "--spark-master"},
		{"yarn", "hunter2", "spark.KEY=VALUE"},
		{"yarn", "spark.hadoop.fs.s3a.secret.key=hunter2", "spark-defaults.conf"},
	} {
		if _, err := submit.ParseTarget(c[0], c[1:2]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s with %s: %v", c[0], c[1], err)
		}
	}
}
