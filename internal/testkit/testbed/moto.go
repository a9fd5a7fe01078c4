package testbed

import (
	"bufio"
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// motoScript serves until its stdin closes, so that it cannot outlive a test process that is killed.
const motoScript = `
import logging, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
`

// AWS is moto, behind a GlueFront.
type AWS struct {
	// URL is the endpoint of every service.
	URL string
	*GlueFront
}

// Moto starts moto for the length of the test. That takes seconds, so share it between subtests.
func Moto(t testing.TB) *AWS {
	t.Helper()
	cmd := PythonCommand(t, "-c", motoScript)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		_ = cmd.Wait()
		t.Fatalf("moto did not start: %s", &stderr)
	}
	front := NewGlueFront(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + strings.TrimSpace(port)}))
	server := httptest.NewServer(front)
	t.Cleanup(server.Close)
	return &AWS{URL: server.URL, GlueFront: front}
}

// Env is the environment for a child process whose every AWS call goes to moto.
func (a *AWS) Env() []string { return Env("AWS_ENDPOINT_URL=" + a.URL) }

// Properties are a Glue catalog's, with its files on this S3, as PyIceberg and icetender both take them.
func (a *AWS) Properties() map[string]string {
	properties := s3Properties(a.URL)
	for _, key := range []string{"endpoint", "region", "access-key-id", "secret-access-key"} {
		properties["glue."+key] = properties["s3."+key]
	}
	return properties
}

// CreateBucket makes a bucket.
func (a *AWS) CreateBucket(t testing.TB, bucket string) {
	t.Helper()
	answer := httptest.NewRecorder()
	if a.ServeHTTP(answer, httptest.NewRequest(http.MethodPut, a.URL+"/"+bucket, nil)); answer.Code != http.StatusOK {
		t.Fatalf("creating bucket %s: %d %s", bucket, answer.Code, answer.Body)
	}
}
