package testbed

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// MinIO is a real S3 server on loopback.
type MinIO struct {
	URL    string
	Client *s3.Client
}

// NewMinIO starts the server for the length of the test. That takes a second or two, so share it between subtests.
func NewMinIO(t testing.TB) *MinIO {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", FreePort(t))
	cmd := exec.CommandContext(t.Context(), Tool(t, "minio/bin/minio"), "server", "--quiet", "--address", address, "--certs-dir", t.TempDir(), t.TempDir())
	cmd.Env = Env("MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+minioSecret, "MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_API_ODIRECT=off")
	m := &MinIO{URL: "http://" + address}
	m.Client = s3.New(s3.Options{BaseEndpoint: &m.URL, Region: Region, UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(AccessKey, minioSecret, "")})
	serve(t, cmd, answers(m.URL+"/minio/health/cluster", http.StatusOK))
	return m
}

// minioSecret is longer than SecretKey, which MinIO would refuse.
const minioSecret = SecretKey + "-for-minio"

// Properties are the catalog properties that reach the server.
func (m *MinIO) Properties() map[string]string {
	properties := s3Properties(m.URL)
	properties["s3.secret-access-key"] = minioSecret
	return properties
}

// Bucket makes a bucket, which keeps versions or does not, and returns its path.
func (m *MinIO) Bucket(t testing.TB, name string, versioned bool) string {
	t.Helper()
	if _, err := m.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name}); err != nil {
		t.Fatal(err)
	}
	if versioned {
		m.SetVersioning(t, name, types.BucketVersioningStatusEnabled)
	}
	return "s3://" + name
}

// SetVersioning enables or suspends a bucket's versioning.
func (m *MinIO) SetVersioning(t testing.TB, bucket string, status types.BucketVersioningStatus) {
	t.Helper()
	_, err := m.Client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{Bucket: &bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: status}})
	if err != nil {
		t.Fatal(err)
	}
}

// ExpireVersions gives a bucket one lifecycle rule, which expires the old versions under a prefix.
func (m *MinIO) ExpireVersions(t testing.TB, bucket, prefix string, days int32) {
	t.Helper()
	rule := types.LifecycleRule{
		ID: new("old"), Status: types.ExpirationStatusEnabled, Filter: &types.LifecycleRuleFilter{Prefix: &prefix},
		NoncurrentVersionExpiration: &types.NoncurrentVersionExpiration{NoncurrentDays: &days},
	}
	_, err := m.Client.PutBucketLifecycleConfiguration(t.Context(), &s3.PutBucketLifecycleConfigurationInput{
		Bucket: &bucket, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{rule}},
	})
	if err != nil {
		t.Fatal(err)
	}
}
