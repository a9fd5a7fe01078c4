package localstack_test

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/standard-webhooks/standard-webhooks/libraries/go"

	"icetender/localstack/emulator"
)

func signed(t *testing.T, secret, body string, at time.Time) http.Header {
	t.Helper()
	key, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	signature, err := key.Sign("msg_1", at, []byte(body))
	must(t, err)
	return http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {"msg_1"},
		"Webhook-Timestamp": {strconv.FormatInt(at.Unix(), 10)}, "Webhook-Signature": {signature},
	}
}

func badRequestsLeaveNoTrace(t *testing.T, w *world) {
	traces := func() [3]int {
		records, err := dynamodb.NewFromConfig(w.AWS(emulator.Admin)).Scan(t.Context(), &dynamodb.ScanInput{TableName: aws.String(w.Outputs["StateTable"])})
		must(t, err)
		calls := w.Calls("CommitRole")
		return [...]int{len(records.Items), calls["dynamodb:PutItem"], calls["sqs:SendMessage"]}
	}
	before, body, good := traces(), plain("hooked.untouched"), bearer(w.secret)
	for _, c := range []struct {
		what, catalog, body string
		header              http.Header
		want                int
	}{
		{"no credentials", "lake", body, http.Header{}, 401},
		{"a wrong token", "lake", body, bearer("wrong"), 401},
		{"another body's signature", "lake", body, signed(t, w.secret, plain("hooked.other"), time.Now()), 401},
		{"an old timestamp", "lake", body, signed(t, w.secret, body, time.Now().Add(-6*time.Minute)), 401},
		{"malformed JSON", "lake", body[:20], good, 400},
		{"an unknown catalog", "pond", body, good, 404},
		{"a body past the limit", "lake", body + strings.Repeat(" ", 1<<20), good, 413},
		{"no table", "lake", `{"namespace": ["hooked"]}`, good, 422},
		{"a table with no policy", "lake", plain("elsewhere.orders"), good, 202},
	} {
		if status, answer := w.Post(t, c.catalog, c.body, c.header); status != c.want {
			t.Errorf("%s: answered %d %s, want %d", c.what, status, answer, c.want)
		}
	}
	if after := traces(); after != before {
		t.Errorf("records, writes and messages went from %v to %v", before, after)
	}
	if strings.Contains(w.Log(), w.secret) {
		t.Error("the secret is in the log")
	}
}

func secretsRotate(t *testing.T, w *world) {
	rotate := func() (old string) {
		old, w.secret = w.secret, rand.Text()[:24]
		_, err := secretsmanager.NewFromConfig(w.AWS(emulator.Admin)).PutSecretValue(t.Context(),
			&secretsmanager.PutSecretValueInput{SecretId: aws.String(w.Outputs["WebhookSecret"]), SecretString: &w.secret})
		must(t, err)
		w.advance(0)
		return old
	}
	oldest, previous := rotate(), rotate()
	for secret, want := range map[string]int{oldest: 401, previous: 202, w.secret: 202} {
		if status, answer := w.Post(t, "lake", plain("elsewhere.orders"), bearer(secret)); status != want {
			t.Errorf("answered %d %s, want %d", status, answer, want)
		}
	}
}

func unreadableMessagesAreKept(t *testing.T, w *world) {
	bodies := map[string]string{
		"ExpandQueue": "not JSON", "CronQueue": `{"cut": `, "CommitQueue": "{}", "CronWorkQueue": "[1]", "CommitWorkQueue": `{"run": "?"}`,
	}
	missing := map[string]bool{}
	for queue, body := range bodies {
		missing[body] = true
		_, err := sqs.NewFromConfig(w.AWS(emulator.Admin)).SendMessage(t.Context(), &sqs.SendMessageInput{
			QueueUrl: aws.String(w.Physical(queue)), MessageBody: &body, MessageGroupId: &queue, MessageDeduplicationId: &queue,
		})
		must(t, err)
	}
	event := `{"source": "aws.glue", "detail-type": "Glue Data Catalog Table State Change", "detail": {"typeOfChange": "UpdateTable", "databaseName": "evented"}}`
	w.Emit([]byte(event))
	w.Quiet(t)

	w.wantDepth(t, "DeadLetterQueue", len(bodies))
	for range bodies {
		delete(missing, w.take(t, "DeadLetterQueue").Records[0].Body)
	}
	if len(missing) > 0 {
		t.Errorf("these were not kept as they came: %v", missing)
	}
	if kept := w.take(t, "DeadEventQueue").Records[0].Body; kept != event {
		t.Errorf("the dead event is %s", kept)
	}
}
