// Package testbed gives tests real parts: the pinned Python tools, the binary, and servers on loopback.
// It does not link iceberg-go.
package testbed

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// The dummy AWS identity that every emulator is called with.
const (
	AccessKey = "test"
	SecretKey = "test"
	Region    = "us-east-1"
)

// Missing ends a test that lacks a tool: as a failure in CI, and otherwise as a skip.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Root is the checkout's top folder.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.mod at or above %s", startDir)
		}
	}
}

// startDir is read before any test changes it.
var startDir, _ = os.Getwd()

// Tool is the path of something that make installs, such as "test/bin/python".
func Tool(t testing.TB, path string) string {
	t.Helper()
	tools := os.Getenv("ICETENDER_TOOLS")
	if _, err := os.Stat(filepath.Join(tools, path)); tools == "" || err != nil {
		Missing(t, "%s is not installed under ICETENDER_TOOLS: run the tests with `make test`", path)
	}
	return filepath.Join(tools, path)
}

// Binary is the icetender that `make build` built.
func Binary(t testing.TB) string {
	t.Helper()
	path := os.Getenv("ICETENDER_BIN")
	if _, err := os.Stat(path); err != nil {
		Missing(t, "ICETENDER_BIN names no binary: run the tests with `make test`")
	}
	return path
}

// Env is the environment for a child process: this one's, with the dummy AWS identity in place of any real one.
func Env(extra ...string) []string {
	env := append(os.Environ(),
		"AWS_ACCESS_KEY_ID="+AccessKey, "AWS_SECRET_ACCESS_KEY="+SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION="+Region, "AWS_DEFAULT_REGION="+Region, "AWS_EC2_METADATA_DISABLED=true",
		"PYTHONDONTWRITEBYTECODE=1", "NO_PROXY=127.0.0.1,localhost", "no_proxy=127.0.0.1,localhost")
	return append(env, extra...)
}

// PythonCommand is the pinned interpreter, ready to start. It is killed when the test ends.
func PythonCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, "test/bin/python"), args...)
	// The S3 in memory takes no trailing checksum, and answers a range with the whole object's.
	cmd.Env = Env("AWS_REQUEST_CHECKSUM_CALCULATION=when_required", "AWS_RESPONSE_CHECKSUM_VALIDATION=when_required")
	return cmd
}

// Python runs the pinned interpreter, as in Python(t, "-c", code) or Python(t, "script.py", arg), and returns its stdout.
func Python(t testing.TB, args ...string) []byte {
	t.Helper()
	cmd := PythonCommand(t, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s%s", err, out, &stderr)
	}
	return out
}

// FreePort is a loopback port on which nothing listened a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Eventually polls until done is true, with a deadline that a slow machine meets.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
