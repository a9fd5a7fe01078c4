package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"icetender/internal/testkit/testbed"
)

// spark is a standalone master and two workers of one core, on loopback.
type spark struct {
	// dir has all that Spark writes: its logs, its event logs and its scratch space.
	dir, master string
	env         []string
	workers     []int
}

// The jobs are short, so a JVM's start matters more than its peak.
const quickJVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// startSpark does not wait for the cluster, since jobs do.
func startSpark(t *testing.T) *spark {
	port := strconv.Itoa(testbed.FreePort(t))
	s := &spark{dir: t.TempDir(), master: "spark://127.0.0.1:" + port}
	s.env = testbed.Env("SPARK_HOME="+testbed.Tool(t, "spark/home"), "JAVA_HOME="+testbed.Tool(t, "spark/java"), "PYSPARK_PYTHON="+testbed.Tool(t, "test/bin/python"),
		"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_DIRS="+s.dir, "SPARK_CONF_DIR="+s.dir, "SPARK_DAEMON_JAVA_OPTS="+quickJVM, "SPARK_SUBMIT_OPTS="+quickJVM)
	must(t, os.WriteFile(filepath.Join(s.dir, "spark-defaults.conf"), fmt.Appendf(nil, `spark.master %s
spark.submit.deployMode cluster
spark.driver.host 127.0.0.1
spark.ui.enabled false
spark.eventLog.enabled true
spark.eventLog.dir %s
spark.executor.cores 1
spark.executor.extraJavaOptions %s
spark.scheduler.minRegisteredResourcesRatio 1
spark.cores.max 2
`, s.master, s.dir, quickJVM), 0o600))
	s.daemon(t, "master.Master", "127.0.0.1", "--port", port)
	testbed.Eventually(t, "Spark's master", func() bool { return strings.Contains(s.written(t, "master.Master"), "ALIVE") })
	// Spark speculates only on another host, and tells hosts apart by their names.
	for _, host := range []string{"127.0.0.1", "localhost"} {
		s.workers = append(s.workers, s.daemon(t, "worker.Worker", host, "--cores", "1", "--memory", "1g", "--work-dir", filepath.Join(s.dir, host), s.master))
	}
	return s
}

func (s *spark) daemon(t *testing.T, class, host string, arguments ...string) (pid int) {
	log, err := os.Create(filepath.Join(s.dir, class+"."+host))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), testbed.Tool(t, "spark/home/bin/spark-class"), slices.Concat([]string{"org.apache.spark.deploy." + class, "--host", host, "--webui-port", "0"}, arguments)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.env, log, log, time.Minute
	// The worker stops its executors first.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd.Process.Pid
}

// written is the text of the files in Spark's folder whose names start like this, apart from programs.
func (s *spark) written(t *testing.T, prefix string) string { return textUnder(t, s.dir, prefix) }

func textUnder(t *testing.T, dir, prefix string) string {
	var all strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), prefix) {
			// Spark may remove a file at any time.
			if info, err := entry.Info(); err == nil && info.Size() < 16<<20 {
				text, _ := os.ReadFile(path)
				all.Write(text)
			}
		}
		return nil
	}))
	return all.String()
}

// attempt is a task's process, and its executor's.
type attempt struct{ pid, executor int }

type process struct {
	parent int
	name   string
}

// processes leaves out those that have ended and wait to be collected.
func processes(t *testing.T) map[int]process {
	listed, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,stat=,comm=").Output()
	must(t, err)
	all := map[int]process{}
	for line := range strings.Lines(string(listed)) {
		var pid int
		var p process
		var state string
		if _, err := fmt.Sscan(line, &pid, &p.parent, &state, &p.name); err == nil && !strings.HasPrefix(state, "Z") {
			all[pid] = p
		}
	}
	return all
}

// attempts are those that run under this cluster's workers.
func (s *spark) attempts(t *testing.T) (found []attempt) {
	all := processes(t)
	for pid, p := range all {
		for above := pid; filepath.Base(p.name) == filepath.Base(testbed.Binary(t)) && above > 1; above = all[above].parent {
			if slices.Contains(s.workers, all[above].parent) {
				found = append(found, attempt{pid, above})
			}
		}
	}
	return found
}

func awaitEnd(t *testing.T, attempts ...attempt) {
	t.Helper()
	if len(attempts) == 0 {
		t.Fatal("no task was running")
	}
	testbed.Eventually(t, "the tasks' processes to end", func() bool {
		all := processes(t)
		return !slices.ContainsFunc(attempts, func(a attempt) bool { return all[a.pid] != process{} })
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
