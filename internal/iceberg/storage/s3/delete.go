package s3

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"icetender/internal/model/units"
)

const (
	deleteBatch     = 1000
	deletesInFlight = 4
	deleteAttempts  = 3
)

func (s *objectStore) delete(ctx context.Context, objects []location) error {
	// One request is about one bucket, under one set of credentials.
	type scope struct{ bucket, grant string }
	scopes := map[scope][]location{}
	var singles []location
	for _, at := range objects {
		grant, err := s.grants.covering(ctx, at)
		if err != nil {
			return err
		}
		key := scope{bucket: at.bucket}
		if grant != nil {
			key.grant = grant.Prefix
		}
		switch {
		case at.key == "":
			return fmt.Errorf("%s names a bucket, not a file", at.path)
		case strings.ContainsFunc(at.key, alteredByXML):
			singles = append(singles, at)
		default:
			scopes[key] = append(scopes[key], at)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deletesInFlight)
	for _, all := range scopes {
		for batch := range slices.Chunk(all, deleteBatch) {
			group.Go(func() error { return s.deleteBatch(ctx, batch) })
		}
	}
	for _, at := range singles {
		group.Go(func() error {
			return s.call(ctx, "delete", at, func(api client, aim option) error {
				_, err := api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &at.bucket, Key: &at.key}, aim)
				return err
			})
		})
	}
	return group.Wait()
}

// alteredByXML is true of characters that a batch's body may turn into others, and so name another key.
func alteredByXML(r rune) bool { return unicode.IsControl(r) || r >= 0xFFFD && r <= 0xFFFF }

// deleteBatch reads the errors for single keys that S3 sends with a 200, and retries those that are temporary.
func (s *objectStore) deleteBatch(ctx context.Context, batch []location) error {
	bucket := batch[0].bucket
	keys := make([]types.ObjectIdentifier, len(batch))
	for i := range batch {
		keys[i].Key = &batch[i].key
	}
	for attempt := 1; ; attempt++ {
		var failures []types.Error
		err := s.call(ctx, "delete", batch[0], func(api client, aim option) error {
			out, err := api.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)}}, aim)
			if err == nil {
				failures = slices.DeleteFunc(out.Errors, func(e types.Error) bool { return aws.ToString(e.Code) == "NoSuchKey" })
			}
			return err
		})
		if err != nil || len(failures) == 0 {
			return err
		}
		keys = nil
		for _, failure := range failures {
			code := aws.ToString(failure.Code)
			if (code == "InternalError" || code == "SlowDown") && attempt < deleteAttempts {
				keys = append(keys, types.ObjectIdentifier{Key: failure.Key})
				continue
			}
			cause := fmt.Errorf("%s: %s", code, aws.ToString(failure.Message))
			if code == "AccessDenied" {
				cause = fmt.Errorf("%w (%w)", fs.ErrPermission, cause)
			}
			return fmt.Errorf("could not delete %d of %s, such as s3://%s/%s: %w",
				len(failures), units.Count(len(batch), "file"), bucket, aws.ToString(failure.Key), cause)
		}
	}
}
