package localstack_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"icetender/localstack/emulator"
	"icetender/localstack/iam"
	"icetender/localstack/stacktest"
)

var roles = []string{"CommitRole", "DispatchRole", "ExpandRole", "ReconcileRole", "SettleRole", "SparkJobRole", "TickRole", "WorkerRole"}

func otherBucketsAreOutOfReach(t *testing.T, w *world) {
	bucket := w.Bucket + "-other"
	must(t, w.CreateBucket(t.Context(), bucket))
	w.do(t, write{Table: "aged.foreign", Bucket: bucket, Appends: 1})
	w.wantOutput(t, stacktest.Operator, 1, bucket, "run", "lake.aged.foreign")
	if denials := w.TakeDenials(); len(denials) == 0 || !strings.HasPrefix(denials[0], "WorkerRole is not authorized to perform s3:GetObject") {
		t.Errorf("the denials are %q", denials)
	}
}

func doctorChecksTheStack(t *testing.T, w *world) {
	w.fragment(t, "unnamed.orders")
	narrow := &world{Stack: stacktest.Start(t, emulator.Options{Backend: w.backend, NoFunctions: true, Parameters: map[string]string{"DataBuckets": "one", "GlueDatabases": "sales,un*x"}})}
	narrow.Apply(t, "catalogs: {lake: {type: glue}}\npolicies: [{name: compact, type: compaction, attach: [lake.unnamed]}]")
	for _, says := range []string{"may not use the bucket " + w.Bucket, "may not use the Glue database unnamed"} {
		narrow.wantOutput(t, emulator.Admin, 1, says, "doctor", "--max-tables", "1")
	}
	for _, role := range []string{"ExpandRole", "WorkerRole"} {
		if narrow.Outputs[role] != narrow.Physical(role+".Arn") || narrow.Outputs[role] == "" {
			t.Errorf("the output %s is %q", role, narrow.Outputs[role])
		}
	}
}

// wantHolders checks which of a stack's roles may do something.
func wantHolders(t *testing.T, s *stacktest.Stack, action, resource string, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(slices.Clone(roles), func(role string) bool {
		return !s.Policy(role).Allows(iam.Need{Action: action, Resource: resource})
	})
	if !slices.Equal(got, want) {
		t.Errorf("%v may %s on %s, want %v", got, action, resource, want)
	}
}

func rolesAreNarrow(t *testing.T, w *world) {
	secret := "arn:aws:secretsmanager:us-east-1:" + w.Account + ":secret:"
	wantHolders(t, w.Stack, "s3:DeleteObject", "arn:aws:s3:::"+w.Bucket+"/file", "SparkJobRole", "WorkerRole")
	wantHolders(t, w.Stack, "s3:GetObjectVersion", "arn:aws:s3:::"+w.Bucket+"/file", "WorkerRole")
	wantHolders(t, w.Stack, "s3:DeleteObjectVersion", "arn:aws:s3:::"+w.Bucket+"/file")
	wantHolders(t, w.Stack, "s3:GetObject", "arn:aws:s3:::"+w.Bucket+"2/file")
	wantHolders(t, w.Stack, "s3:PutObject", w.Physical("StateBucket.Arn")+"/jobs/driver.py", "WorkerRole")
	wantHolders(t, w.Stack, "glue:DeleteTable", "arn:aws:glue:us-east-1:"+w.Account+":table/sales/orders")
	wantHolders(t, w.Stack, "secretsmanager:GetSecretValue", w.Outputs["WebhookSecret"], "CommitRole")
	wantHolders(t, w.Stack, "secretsmanager:GetSecretValue", secret+"icetender/edge-AbCdEf", "ExpandRole", "SparkJobRole", "WorkerRole")
	wantHolders(t, w.Stack, "secretsmanager:GetSecretValue", secret+"payroll-AbCdEf")
	wantHolders(t, w.Stack, "emr-serverless:StartJobRun", w.Physical("SparkApplication.Arn"), "WorkerRole")
	for _, role := range roles {
		for _, s := range w.Policy(role).Statement {
			if s.Sid == "" || slices.Contains(s.Resource, "*") || strings.Contains(strings.Join(s.Action, ""), "*") {
				t.Errorf("%s has a statement with no name, or for every action or resource: %+v", role, s)
			}
		}
	}
}

// recorder is a test whose failures are only noted.
type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func denialFailsTheTest(t *testing.T, w *world) {
	var inner recorder
	t.Run("inner", func(t *testing.T) {
		inner.TB = t
		s := stacktest.Start(&inner, emulator.Options{Backend: w.backend, NoFunctions: true})
		_, err := sqs.NewFromConfig(s.AWS("TickRole")).PurgeQueue(t.Context(), &sqs.PurgeQueueInput{QueueUrl: aws.String(s.Physical("CronQueue"))})
		if err == nil {
			t.Error("the call went through")
		}
	})
	if len(inner.failures) != 1 || !strings.Contains(inner.failures[0], "TickRole is not authorized to perform sqs:PurgeQueue") {
		t.Errorf("the test's failures are %q", inner.failures)
	}
}

func everyParameterCanBeSet(t *testing.T, w *world) {
	const account, key = "arn:aws:iam::111122223333:", "arn:aws:kms:us-east-1:111122223333:key/"
	s := stacktest.Start(t, emulator.Options{Backend: w.backend, NoFunctions: true, Parameters: map[string]string{
		"DataBuckets": "one,two", "GlueDatabases": "sales,logs_*", "SecretPrefix": "lake/", "DataRoleArn": account + "role/data",
		"DataKmsKeyArns": key + "a," + key + "b", "StateKmsKeyArn": key + "state", "LogsKmsKeyArn": key + "logs",
		"CatalogPolicyArn": account + "policy/own", "PermissionsBoundaryArn": account + "policy/boundary",
		"SubnetIds": "subnet-1,subnet-2", "SparkSubnetIds": "subnet-3", "SecurityGroupIds": "sg-1", "SparkApplicationId": "00own",
		"Webhook": "false", "GlueEvents": "false", "AlarmTopicArn": "arn:aws:sns:us-east-1:111122223333:pager", "Dashboard": "true",
	}})
	table := "arn:aws:glue:us-east-1:" + s.Account + ":table/"
	wantHolders(t, s, "s3:PutObject", "arn:aws:s3:::one/file", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "s3:ListBucket", "arn:aws:s3:::two", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "glue:UpdateTable", table+"logs_eu/app", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "glue:GetTable", table+"sales/orders", "ExpandRole", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "glue:GetTable", table+"sales_old/orders")
	wantHolders(t, s, "sts:AssumeRole", account+"role/data", "ExpandRole", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "kms:GenerateDataKey", key+"b", "SparkJobRole", "WorkerRole")
	wantHolders(t, s, "kms:Decrypt", key+"state", roles...)
	if s.Outputs["WebhookUrl"] != "" || s.Outputs["SparkApplication"] != "00own" || s.Physical("SparkApplication") != "" {
		t.Errorf("the stack has a webhook, or an application of its own: %v", s.Outputs)
	}
}
