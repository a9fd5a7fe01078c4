package testbed

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// serve starts a server that ends with the test, and waits until it is ready.
func serve(t testing.TB, cmd *exec.Cmd, ready func() bool) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, 10*time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	t.Cleanup(func() { <-ended })
	Eventually(t, cmd.Path+" to start", func() bool {
		select {
		case <-ended:
			said, _ := os.ReadFile(log.Name())
			t.Fatalf("%s did not start: %s", cmd.Path, said)
		default:
		}
		return ready()
	})
}

// answers is ready once a GET has the status.
func answers(address string, status int) func() bool {
	return func() bool {
		response, err := http.Get(address)
		return err == nil && response.Body.Close() == nil && response.StatusCode == status
	}
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, said)
	}
}
