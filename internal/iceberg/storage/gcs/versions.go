package gcs

import (
	"cmp"
	"context"
	"slices"
	"time"

	api "google.golang.org/api/storage/v1"

	"icetender/internal/iceberg/storage"
	"icetender/internal/model/units"
)

// Retention leaves soft delete aside, because an object that it keeps cannot be read and checked before it is restored.
func (s *store) Retention(ctx context.Context, path string) (r storage.Retention, err error) {
	err = s.call(ctx, "read the settings of the bucket of", path, attempts, func(ctx context.Context, service *api.Service, at object) error {
		bucket, err := service.Buckets.Get(at.bucket).Context(ctx).Do()
		if err != nil {
			return err
		}
		// Google clears an unfinished upload after a week by itself.
		r = storage.Retention{Versioned: bucket.Versioning != nil && bucket.Versioning.Enabled, Rules: []storage.Rule{{AbortsUploads: 7 * units.Day}}}
		for _, rule := range cmp.Or(bucket.Lifecycle, &api.BucketLifecycle{}).Rule {
			r.Rules = append(r.Rules, rulesOf(rule)...)
		}
		return nil
	})
	return r, err
}

// rulesOf takes a rule for one that deletes a version at once, unless it counts days from when the version was replaced.
// Its other conditions, such as an age, may have been met by then.
func rulesOf(rule *api.BucketLifecycleRule) (rules []storage.Rule) {
	c := rule.Condition
	if rule.Action == nil || rule.Action.Type != "Delete" || c == nil || c.IsLive != nil && *c.IsLive {
		return nil
	}
	prefixes := c.MatchesPrefix
	if len(prefixes) == 0 {
		prefixes = []string{""}
	}
	for _, prefix := range prefixes {
		rules = append(rules, storage.Rule{
			Prefix: prefix, Selective: len(c.MatchesSuffix)+len(c.MatchesStorageClass) > 0 || c.NumNewerVersions > 0,
			ExpiresVersions: max(time.Duration(c.DaysSinceNoncurrentTime)*units.Day, 1),
		})
	}
	return rules
}

// Versions stops at the first other name, since the path sorts before all others that start with it.
func (s *store) Versions(ctx context.Context, path string) (versions []storage.Object, err error) {
	err = s.list(ctx, path, true, func(o storage.Object) bool {
		if o.Path == path {
			versions = append(versions, o)
		}
		return o.Path == path
	})
	slices.SortFunc(versions, func(a, b storage.Object) int { return cmp.Compare(generationOf(b), generationOf(a)) })
	return versions, err
}
