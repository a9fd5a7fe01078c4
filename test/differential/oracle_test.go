package differential

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"icetender/internal/testkit/testbed"
)

// oracle is the address of testdata/oracle.py, whose one Spark session serves every seed.
type oracle string

// state is what a table holds, by name.
type state struct {
	Snapshots []string
	Refs      map[string]string
	Files     []string
}

// reading is what Spark reads from a table.
type reading struct {
	state
	// Rows is keyed by branch, read with the current schema, and by snapshot id, read with the snapshot's.
	Rows map[string][]row
	// FullestPartition is the most data files that one partition of the main branch has.
	FullestPartition int
	// EqualityDeletes counts the keys in the main branch's equality delete files.
	EqualityDeletes int
	// Misread maps file to data sequence numbers, for main's files that were compacted before format 3.
	// Iceberg 1.10 gives their rows the first as their last update. The specification, and our rewrite, give the second.
	Misread map[int64]int64
}

// row has its lineage from format 3 on.
type row struct {
	Values      string
	ID, Updated *int64
}

type arguments map[string]any

func startOracle(t *testing.T) oracle {
	python := testbed.Tool(t, "test/bin/python")
	script, err := filepath.Abs("testdata/oracle.py")
	must(t, err)
	// It is not tied to the test's context: it must see its input end, and stop its JVM.
	cmd := exec.Command(python, script)
	cmd.Dir = t.TempDir()
	cmd.Env = testbed.Env("SPARK_LOCAL_IP=127.0.0.1", "PYSPARK_PYTHON="+python,
		"SPARK_HOME="+testbed.Tool(t, "spark/home"), "JAVA_HOME="+testbed.Tool(t, "spark/java"))
	log, err := os.Create(filepath.Join(cmd.Dir, "spark.log"))
	must(t, err)
	defer log.Close()
	cmd.Stderr = log
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http://") {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return oracle(lines.Text())
		}
	}
	printed, _ := os.ReadFile(log.Name())
	t.Fatalf("Spark did not start:\n%s", printed)
	return ""
}

func ask[T any](t *testing.T, o oracle, method string, with arguments) (answer T) {
	t.Helper()
	request, err := json.Marshal(with)
	must(t, err)
	response, err := http.Post(string(o)+"/"+method, "application/json", bytes.NewReader(request))
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("Spark could not %s:\n%s", method, body)
	}
	must(t, json.Unmarshal(body, &answer))
	return answer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
