package dynamo

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"icetender/internal/control/store"
)

func TestACallThatHangsIsMadeAgain(t *testing.T) {
	defer func(old time.Duration) { answerTimeout = old }(answerTimeout)
	answerTimeout = 500 * time.Millisecond
	var hung atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.ReadAll(r.Body); !hung.Swap(true) {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
	if _, err := New(cfg, "state").Get(t.Context(), store.Key{Partition: "p"}); err != nil {
		t.Error(err)
	}
}
