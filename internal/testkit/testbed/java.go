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

// withSpark is the jars in some of the tools' folders, and then Spark's own. Those bring Hadoop, and the libraries that
// Iceberg leaves to its host.
func withSpark(t testing.TB, folders ...string) (classPath []string) {
	for _, folder := range append(folders, "spark/jars", "spark/home/jars") {
		classPath = append(classPath, Tool(t, folder)+"/*")
	}
	return classPath
}

func source(t testing.TB, program string) string {
	return filepath.Join(Root(t), "internal/testkit/testbed/java", program+".java")
}

// startJava takes a source file, or a class on the class path.
func startJava(t testing.TB, program string, classPath []string, args ...string) *javaProgram {
	t.Helper()
	cmd := exec.Command(Tool(t, "spark/java/bin/java"), append([]string{
		"-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/java.net=ALL-UNNAMED", "-cp", strings.Join(classPath, string(os.PathListSeparator)),
		program,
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

// IcebergREST starts Apache Iceberg's own REST server for the length of the test, and returns its address. The
// settings are those of its JDBC catalog, as key=value.
func IcebergREST(t testing.TB, settings ...string) string {
	t.Helper()
	return "http://127.0.0.1:" + startJava(t, source(t, "RestServer"), withSpark(t, "rest/jars"), append([]string{t.TempDir()}, settings...)...).line(t)
}

// OldIcebergREST is IcebergREST at version 1.8.
func OldIcebergREST(t testing.TB) string {
	t.Helper()
	return "http://127.0.0.1:" + startJava(t, source(t, "RestServer"), withSpark(t, "rest-1.8/jars", "rest/jars"), t.TempDir()).line(t)
}

// HiveMetastore starts Hive 3's or Hive 4's, on the database derby or postgres, and returns its address.
func HiveMetastore(t testing.TB, version int, database string) string {
	t.Helper()
	folder := Tool(t, fmt.Sprint("hive-", version, "/jars"))
	// Spark has an older Hive, whose libraries must stay out.
	classPath := []string{folder + "/*", folder + "/lib/*"}
	for _, pattern := range []string{"hadoop-client-*", "slf4j-api-*", "commons-collections-3*", "commons-cli-*", "httpc*-4*", "jakarta.servlet-api-4*"} {
		found, _ := filepath.Glob(filepath.Join(Tool(t, "spark/home/jars"), pattern))
		classPath = append(classPath, found...)
	}
	address := "jdbc:derby:memory:metastore;create=true"
	if database == "postgres" {
		address = "jdbc:" + PostgreSQL(t).URI + "?user=admin"
	}
	script := fmt.Sprintf("%s/scripts/metastore/upgrade/%s/hive-schema-4.0.0.%[2]s.sql", folder, database)
	return "thrift://127.0.0.1:" + startJava(t, source(t, "Metastore"), classPath, t.TempDir(), script, address).line(t)
}

// JavaWriter writes tables through a catalog of Iceberg's Java library.
type JavaWriter struct{ program *javaProgram }

// NewJavaWriter takes the catalog's name, and its settings as key=value.
func NewJavaWriter(t testing.TB, settings ...string) JavaWriter {
	return JavaWriter{startJava(t, source(t, "Writer"), withSpark(t, "jdbc/jars"), settings...)}
}

// Append commits a file with the ids from first to last, creating the table if need be. With no ids it commits nothing.
// It returns the table's metadata location.
func (w JavaWriter) Append(t testing.TB, table string, first, last int) string {
	t.Helper()
	_, _ = fmt.Fprintln(w.program.in, table, first, last) // A program that has died gives no answer.
	return w.program.line(t)
}

// FlinkUpserts runs a Flink job against a REST catalog, as Upserts.java describes, and returns a function that waits
// for its end. That function says how often the job came halfway.
func FlinkUpserts(t testing.TB, args ...string) (wait func() string) {
	// Flink loads the job's classes by name, so they have to be files.
	classPath, classes := withSpark(t, "flink/jars"), t.TempDir()
	mustRun(t, exec.Command(Tool(t, "spark/java/bin/javac"), "-proc:none", "-d", classes, "-cp", strings.Join(classPath, string(os.PathListSeparator)), source(t, "Upserts")))
	program := startJava(t, "Upserts", append(classPath, classes), args...)
	program.line(t)
	return func() string { return program.line(t) }
}

// Java reads tables on disk with Iceberg's Java library. It is safe for concurrent use.
type Java struct {
	mu      sync.Mutex
	program *javaProgram
}

// NewJava takes seconds, so share it between subtests.
func NewJava(t testing.TB) *Java {
	return &Java{program: startJava(t, source(t, "Reader"), withSpark(t))}
}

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
