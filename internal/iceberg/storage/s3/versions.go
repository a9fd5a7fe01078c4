package s3

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
)

func (s *objectStore) Retention(ctx context.Context, path string) (r storage.Retention, err error) {
	at, err := parse(path)
	if err != nil {
		return r, err
	}
	err = s.call(ctx, "read the versioning of the bucket of", at, func(api client, aim option) error {
		out, err := api.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: &at.bucket}, aim)
		if err == nil {
			r.Versioned, r.Suspended = out.Status == types.BucketVersioningStatusEnabled, out.Status == types.BucketVersioningStatusSuspended
		}
		return err
	})
	if err != nil {
		return r, err
	}
	err = s.call(ctx, "read the lifecycle rules of the bucket of", at, func(api client, aim option) error {
		out, err := api.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: &at.bucket}, aim)
		if errorCode(err) == "NoSuchLifecycleConfiguration" {
			return nil
		} else if err != nil {
			return err
		}
		for _, rule := range out.Rules {
			if rule.Status == types.ExpirationStatusEnabled {
				r.Rules = append(r.Rules, ruleOf(rule))
			}
		}
		return nil
	})
	return r, err
}

func ruleOf(rule types.LifecycleRule) storage.Rule {
	// Zero days is a rule that acts at once, not the absence of one.
	days := func(n *int32) time.Duration { return max(time.Duration(aws.ToInt32(n))*units.Day, 1) }
	filter := cmp.Or(rule.Filter, &types.LifecycleRuleFilter{})
	and := cmp.Or(filter.And, &types.LifecycleRuleAndOperator{})
	r := storage.Rule{
		Prefix: aws.ToString(cmp.Or(and.Prefix, filter.Prefix, rule.Prefix)), //nolint:staticcheck // older rules still have their prefix there
		Selective: filter.Tag != nil || len(and.Tags) > 0 ||
			cmp.Or(filter.ObjectSizeGreaterThan, filter.ObjectSizeLessThan, and.ObjectSizeGreaterThan, and.ObjectSizeLessThan) != nil,
	}
	if expiration := rule.NoncurrentVersionExpiration; expiration != nil {
		// A rule that keeps the newest few versions never clears a deleted file, which has only one.
		r.ExpiresVersions, r.Selective = days(expiration.NoncurrentDays), r.Selective || aws.ToInt32(expiration.NewerNoncurrentVersions) > 0
	}
	for _, transition := range rule.NoncurrentVersionTransitions {
		if class := transition.StorageClass; class == types.TransitionStorageClassGlacier || class == types.TransitionStorageClassDeepArchive {
			r.ArchivesVersions = min(cmp.Or(r.ArchivesVersions, days(transition.NoncurrentDays)), days(transition.NoncurrentDays))
		}
	}
	if abort := rule.AbortIncompleteMultipartUpload; abort != nil {
		r.AbortsUploads = days(abort.DaysAfterInitiation)
	}
	return r
}

// Versions reads one page, which has the newest thousand: the key sorts before all others that start with it.
func (s *objectStore) Versions(ctx context.Context, path string) (versions []storage.Object, err error) {
	at, err := parse(path)
	if err != nil {
		return nil, err
	}
	err = s.call(ctx, "list the versions of", at, func(api client, aim option) error {
		out, err := api.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &at.bucket, Prefix: &at.key, EncodingType: types.EncodingTypeUrl}, aim)
		if err != nil {
			return err
		}
		for _, v := range out.Versions {
			key := aws.ToString(v.Key)
			if out.EncodingType == types.EncodingTypeUrl {
				if key, err = url.QueryUnescape(key); err != nil {
					return err
				}
			}
			if key == at.key {
				versions = append(versions, storage.Object{Path: path, Size: aws.ToInt64(v.Size), Modified: aws.ToTime(v.LastModified), Version: aws.ToString(v.VersionId)})
			}
		}
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	slices.SortStableFunc(versions, func(a, b storage.Object) int { return b.Modified.Compare(a.Modified) })
	return versions, err
}

func (s *objectStore) OpenVersion(ctx context.Context, version storage.Object) (storage.File, error) {
	at, err := parse(version.Path)
	if err != nil {
		return nil, err
	}
	at.version = &version.Version
	return s.open(ctx, at)
}
