package localstack_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/localstack/emulator"
)

func importedFilesStay(t *testing.T, w *world) {
	// The scenarios before this one have moved the store's clock on, so these commits are old by it.
	age := int(7200 - w.skew.Seconds())
	w.do(t, write{Table: "aged.source", Bucket: w.Bucket, Appends: 3, AgeSeconds: max(age, 0)})
	w.do(t, write{Table: "uncovered.importer", Bucket: w.Bucket, Imports: "aged.source", AgeSeconds: max(age, 0)})

	w.CLI(t, "run", "lake.aged.source")
	step := w.wantRuns(t, "lake.aged.source", "manual succeeded done")[0].Steps[0]
	if !strings.Contains(step.Text, "3 files that lake.uncovered.importer reaches will stay") {
		t.Errorf("the step says: %s", step.Text)
	}
	if got := w.do(t, write{Table: "uncovered.importer"}); len(got.IDs) != 3*rowsPerAppend {
		t.Errorf("the importer reads %d rows", len(got.IDs))
	}

	client := s3.NewFromConfig(w.AWS(emulator.Admin), func(o *s3.Options) { o.UsePathStyle = true })
	stored, err := client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: aws.String(w.Outputs["StateBucket"]), Prefix: aws.String("plans/ownership/")})
	must(t, err)
	if len(stored.Contents) != 3 {
		t.Errorf("the stack's bucket has %d indexes, want one for each of the 3 catalogs", len(stored.Contents))
	}
}
