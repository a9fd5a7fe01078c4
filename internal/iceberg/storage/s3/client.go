package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/time/rate"

	"icetender/internal/iceberg/storage"
)

// defaultRegion is where the first request goes when none is set. S3 answers with the bucket's own.
const defaultRegion = "us-east-1"

type objectStore struct {
	*connection
	properties map[string]string
	// grants is nil unless a catalog vends credentials.
	grants *storage.Grants
	// sign is nil unless a catalog signs requests.
	sign func(request *http.Request, region string, body []byte) error
}

// connection is shared by all tables of a catalog.
type connection struct {
	connect func() (client, error)
	regions sync.Map // bucket to Region, as S3 corrected it
	// deletes paces the keys that are deleted.
	deletes *rate.Limiter
}

type client struct {
	*s3.Client
	checksums bool
}

type option = func(*s3.Options)

func newObjectStore(properties map[string]string) *objectStore {
	connect := sync.OnceValues(func() (client, error) {
		cfg, err := AWSConfig(context.Background(), properties, "s3")
		if err != nil {
			return client{}, err
		}
		checksums := cfg.RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired
		return client{checksums: checksums, Client: s3.NewFromConfig(cfg, func(o *s3.Options) {
			o.Region = cmp.Or(o.Region, defaultRegion)
			// Uploads carry a CRC32 of our own in a header, which more stores accept than the SDK's trailer.
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
			o.ContinueHeaderThresholdBytes = -1
			o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
				r.MaxAttempts, r.MaxBackoff, r.RateLimiter = 5, 2*time.Second, ratelimit.None
			})
			if isTrue(properties["s3.anonymous"]) {
				o.Credentials = nil
			}
		})}, nil
	})
	return &objectStore{connection: &connection{connect: connect, deletes: rate.NewLimiter(deletesPerSecond, 2*deleteBatch)}, properties: properties}
}

func isTrue(value string) bool { return strings.EqualFold(value, "true") }

// call makes one request about a bucket. It makes it again if S3 names another Region, or if
// vended credentials have lapsed early.
func (s *objectStore) call(ctx context.Context, verb string, at location, request func(client, option) error) error {
	api, err := s.connect()
	for moved, renewed := false, false; err == nil; {
		var grant *storage.Grant
		if grant, err = s.grants.Covering(ctx, at.path); err != nil {
			break
		}
		var sentTo string
		err = request(api, func(o *s3.Options) {
			s.aim(o, at.bucket, grant)
			sentTo = o.Region
		})
		switch region := bucketRegion(err); {
		case err == nil:
			return nil
		case !moved && region != "" && region != sentTo:
			s.regions.Store(at.bucket, region)
			moved, err = true, nil
		case !renewed && grant != nil && lapsed(err):
			s.grants.Lapse(grant)
			renewed, err = true, nil
		}
	}
	return &fs.PathError{Op: verb, Path: at.path, Err: explain(err)}
}

// aim sets where one request goes, and who signs it.
func (s *objectStore) aim(o *s3.Options, bucket string, grant *storage.Grant) {
	var vended map[string]string
	if grant != nil {
		vended = grant.Properties
		o.Credentials = credentialsOf(grant)
	}
	get := func(key string) string { return cmp.Or(s.properties[key], vended[key]) }
	o.Region = cmp.Or(vended["s3.region"], vended["client.region"], s.properties["s3.region"], s.properties["client.region"], o.Region)
	if region, corrected := s.regions.Load(bucket); corrected {
		o.Region = region.(string)
	}
	if s.sign != nil && grant == nil {
		o.Credentials, o.HTTPClient = nil, remoteSigner{s.sign, o.Region, o.HTTPClient}
	}
	if endpoint := get("s3.endpoint"); endpoint != "" {
		if !strings.Contains(endpoint, "://") {
			endpoint = "https://" + endpoint
		}
		o.BaseEndpoint = &endpoint
	}
	o.UsePathStyle = isTrue(get("s3.path-style-access")) || o.BaseEndpoint != nil && !isTrue(get("s3.force-virtual-addressing"))
}

func response(err error) *http.Response {
	if failed, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && failed.Response != nil && failed.Response.Response != nil {
		return failed.Response.Response
	}
	return &http.Response{}
}

func bucketRegion(err error) string { return response(err).Header.Get("X-Amz-Bucket-Region") }

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func lapsed(err error) bool {
	code := errorCode(err)
	// The answer to a HEAD has no body, so an expired token shows only as its status.
	return code == "BadRequest" || code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired" || code == "InvalidAccessKeyId"
}

// explain turns the SDK's error into a short one, and one of fs's where that fits.
func explain(err error) error {
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		if sending, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
			return sending.Err
		}
		return err
	}
	switch code := refusal.ErrorCode(); {
	// The answer to a HEAD has no body, and so no code but its status.
	case code == "NoSuchKey", code == "NoSuchVersion", code == "NotFound":
		return fs.ErrNotExist
	case response(err).StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	case response(err).StatusCode == http.StatusNotImplemented:
		return fmt.Errorf("%w (%s: %s)", errors.ErrUnsupported, code, refusal.ErrorMessage())
	case throttles(code):
		return fmt.Errorf("%w (%s: %s)", storage.ErrThrottled, code, refusal.ErrorMessage())
	case response(err).StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w (%s: %s)", fs.ErrPermission, code, refusal.ErrorMessage())
	default:
		return fmt.Errorf("%s: %s", code, refusal.ErrorMessage())
	}
}

func throttles(code string) bool {
	return code == "SlowDown" || code == "ServiceUnavailable" || code == "TooManyRequests"
}
