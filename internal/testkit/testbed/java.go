package testbed

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// javaProgram is one of the programs in the folder java. It ends when its input does.
type javaProgram struct {
	in  io.Writer
	out *bufio.Reader
	log string
}

func startJava(t testing.TB, program string, classPath []string, args ...string) *javaProgram {
	t.Helper()
	// Spark's own jars come last. They bring Hadoop, and the libraries that Iceberg leaves to its host.
	classPath = append(classPath, Tool(t, "spark/jars")+"/*", Tool(t, "spark/home/jars")+"/*")
	cmd := exec.Command(Tool(t, "spark/java/bin/java"), append([]string{
		"-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.Join(classPath, string(os.PathListSeparator)),
		filepath.Join(Root(t), "internal/testkit/testbed/java", program),
	}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), Env()
	p := &javaProgram{log: filepath.Join(cmd.Dir, "java.log")}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stderr = log
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	p.in, p.out = in, bufio.NewReader(out)
	return p
}

func (p *javaProgram) line(t testing.TB) string {
	t.Helper()
	line, err := p.out.ReadString('\n')
	if err != nil {
		log, _ := os.ReadFile(p.log)
		t.Fatalf("Java gave no answer: %v\n%s", err, log)
	}
	return strings.TrimSpace(line)
}

// IcebergREST starts Apache Iceberg's own REST server for the length of the test, and returns its address.
func IcebergREST(t testing.TB) string {
	t.Helper()
	return "http://127.0.0.1:" + startJava(t, "RestServer.java", []string{Tool(t, "rest/jars") + "/*"}, t.TempDir()).line(t)
}

// Java reads tables on disk with Iceberg's Java library. It is safe for concurrent use.
type Java struct {
	mu      sync.Mutex
	program *javaProgram
}

// NewJava takes seconds, so share it between subtests.
func NewJava(t testing.TB) *Java { return &Java{program: startJava(t, "Reader.java", nil)} }

// JavaTable is a table as Java reads it.
type JavaTable struct {
	// Error is set if it could not.
	Error string
	// Rows are main's, sorted.
	Rows []string
	// Statistics are the paths of the statistics files of main's head.
	Statistics []string
	// MetricsModes are what Java's writers would keep of each primitive column, by id.
	MetricsModes map[int]string
}

// Try loads a metadata file, parses its manifests' headers and reads its rows.
func (j *Java) Try(t testing.TB, metadataLocation string) (table JavaTable) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	_, _ = fmt.Fprintln(j.program.in, metadataLocation) // A program that has died gives no answer.
	if err := json.Unmarshal([]byte(j.program.line(t)), &table); err != nil {
		t.Fatal(err)
	}
	return table
}

// Read is Try, and ends the test if Java fails.
func (j *Java) Read(t testing.TB, metadataLocation string) JavaTable {
	t.Helper()
	table := j.Try(t, metadataLocation)
	if table.Error != "" {
		t.Fatalf("Java cannot read %s: %s", metadataLocation, table.Error)
	}
	return table
}
