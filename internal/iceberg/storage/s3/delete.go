package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"icetender/internal/backoff"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
)

const (
	deleteBatch     = 1000
	deletesInFlight = 4
	// deletesPerSecond leaves most of a prefix's 3,500 writes a second, which each key counts against, to the table's
	// own writers.
	deletesPerSecond = 1000
	// deleteAttempts, with deleteRetries, spends about a minute on a store that is too busy.
	deleteAttempts = 7
)

var deleteRetries = backoff.Policy{First: time.Second, Most: 20 * time.Second}

// withMD5 adds the checksum that other stores demand of a batch. S3 itself takes the SDK's CRC32.
func withMD5(o *s3.Options) {
	if o.BaseEndpoint != nil {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

func (s *objectStore) delete(ctx context.Context, objects []location) error {
	// One request is about one bucket, under one set of credentials.
	type scope struct{ bucket, grant string }
	scopes := map[scope][]location{}
	var singles []location
	for _, at := range objects {
		grant, err := s.grants.Covering(ctx, at.path)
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

// deleteBatch sends again, after a pause, whatever S3 was too busy for.
func (s *objectStore) deleteBatch(ctx context.Context, batch []location) (err error) {
	keys := make([]types.ObjectIdentifier, len(batch))
	for i := range batch {
		keys[i].Key = &batch[i].key
	}
	for attempt := 1; ; attempt++ {
		if err := s.deletes.WaitN(ctx, len(keys)); err != nil {
			return err
		}
		if keys, err = s.deleteKeys(ctx, batch, keys); len(keys) == 0 || attempt == deleteAttempts {
			return err
		}
		if err := deleteRetries.Wait(ctx, attempt); err != nil {
			return err
		}
	}
}

// deleteKeys reads the errors for single keys that S3 sends with a 200. It returns the keys that are worth another try.
func (s *objectStore) deleteKeys(ctx context.Context, batch []location, keys []types.ObjectIdentifier) (again []types.ObjectIdentifier, err error) {
	bucket := batch[0].bucket
	var failures []types.Error
	err = s.call(ctx, "delete", batch[0], func(api client, aim option) error {
		out, err := api.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &bucket, Delete: &types.Delete{Objects: keys, Quiet: new(true)}}, aim, withMD5)
		if err == nil {
			failures = slices.DeleteFunc(out.Errors, func(e types.Error) bool { return aws.ToString(e.Code) == "NoSuchKey" })
		}
		return err
	})
	if errors.Is(err, storage.ErrThrottled) {
		return keys, err
	}
	for _, failure := range failures {
		code := aws.ToString(failure.Code)
		cause := fmt.Errorf("%s: %s", code, aws.ToString(failure.Message))
		if code == "AccessDenied" {
			cause = fmt.Errorf("%w (%w)", fs.ErrPermission, cause)
		} else if throttles(code) {
			cause = fmt.Errorf("%w (%w)", storage.ErrThrottled, cause)
		}
		err = fmt.Errorf("could not delete %d of %s, such as s3://%s/%s: %w", len(failures), units.Count(len(batch), "file"), bucket, aws.ToString(failure.Key), cause)
		if code != "InternalError" && !throttles(code) {
			return nil, err
		}
		again = append(again, types.ObjectIdentifier{Key: failure.Key})
	}
	return again, err
}
