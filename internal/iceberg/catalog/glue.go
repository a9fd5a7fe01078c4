package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

type glueStore struct {
	api         *glue.Client
	id          *string
	skipArchive bool
	// links has a databaseNote for each database that has been seen.
	links sync.Map
}

func openGlue(ctx context.Context, s setup) (backend, error) {
	cfg, err := s3.AWSConfig(ctx, s.properties, "glue")
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS Region is set: set glue.region or AWS_REGION")
	}
	attempts, err := strconv.Atoi(cmp.Or(s.properties["glue.max-retries"], "6"))
	if err != nil || attempts < 1 {
		return nil, errors.New("its glue.max-retries must be a whole number above 0")
	}
	store := &glueStore{id: optional(s.properties["glue.id"]), skipArchive: !strings.EqualFold(s.properties["glue.skip-archive"], "false")}
	store.api = glue.NewFromConfig(cfg, func(o *glue.Options) {
		o.BaseEndpoint = cmp.Or(optional(s.properties["glue.endpoint"]), o.BaseEndpoint)
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter, r.Backoff = attempts, ratelimit.None, retry.BackoffDelayerFunc(glueBackoff)
		})
	})
	return clientSide{store, s.wrap(s.files)}, nil
}

// glueBackoff retries with growing delays when Glue answers with an error such as throttling. If Glue cannot be reached
// at all, it retries only once.
func glueBackoff(attempt int, err error) (time.Duration, error) {
	if _, unsent := errors.AsType[*smithyhttp.RequestSendError](err); !unsent {
		return retries.Delay(attempt), nil
	}
	if attempt > 1 {
		return 0, err
	}
	return 0, nil
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func (g *glueStore) close() error { return nil }

// metadataLocation is "" for a view and for a table of another catalog, even if it has Iceberg's parameters. An update
// could erase a materialized view's definition, and Glue refreshes such a view itself.
func metadataLocation(t *types.Table) string {
	if aws.ToBool(t.IsMaterializedView) || t.ViewDefinition != nil || t.FederatedTable != nil {
		return ""
	}
	return icebergPointer(t.Parameters)
}

func (g *glueStore) get(ctx context.Context, t name.Table) (*types.Table, error) {
	if len(t.Namespace) != 1 {
		return nil, failf(outcome.CodeTableMissing, "Glue has one level of namespace, so write catalog.database.table")
	}
	out, err := g.api.GetTable(ctx, &glue.GetTableInput{CatalogId: g.id, DatabaseName: &t.Namespace[0], Name: &t.Name})
	if err != nil {
		return nil, glueError(err)
	}
	if out.Table == nil {
		return nil, errors.New("the response to Glue's GetTable has no table in it")
	}
	return out.Table, g.checkNotLink(ctx, t, out.Table)
}

func (g *glueStore) read(ctx context.Context, t name.Table) (pointer, error) {
	current, err := g.get(ctx, t)
	if err != nil {
		return pointer{}, err
	}
	location := metadataLocation(current)
	if location == "" && icebergPointer(current.Parameters) != "" {
		return pointer{}, failf(outcome.CodeNotIceberg, "Glue lists it as a view or a federated table, which only its own service may change")
	} else if location == "" {
		return pointer{}, failf(outcome.CodeNotIceberg, "its Glue parameters lack table_type=ICEBERG or a metadata_location")
	}
	return pointer{location: location, swap: func(ctx context.Context, next Loaded) error {
		if aws.ToString(current.VersionId) == "" {
			return errNoVersion
		}
		_, err := g.api.UpdateTable(ctx, &glue.UpdateTableInput{
			CatalogId: g.id, DatabaseName: &t.Namespace[0], TableInput: pointingAt(current, next.Location),
			VersionId: current.VersionId, SkipArchive: &g.skipArchive,
		})
		return glueError(err)
	}}, nil
}

// checkCommit asks for an update of a version that the table cannot have. Glue checks the permission first.
func (g *glueStore) checkCommit(ctx context.Context, loaded Loaded) error {
	current, err := g.get(ctx, loaded.Name)
	if err != nil {
		return err
	} else if aws.ToString(current.VersionId) == "" {
		return errNoVersion
	}
	same := pointingAt(current, "")
	same.Parameters = current.Parameters
	_, err = g.api.UpdateTable(ctx, &glue.UpdateTableInput{
		CatalogId: g.id, DatabaseName: &loaded.Name.Namespace[0], TableInput: same, VersionId: new(strconv.Itoa(math.MaxInt32)), SkipArchive: new(true),
	})
	switch err = glueError(err); {
	case err == nil:
		return failf(outcome.CodeCommitRejected, "Glue ignores the VersionId of an update, so a commit could overwrite another")
	case errors.Is(err, ErrConflict):
		return nil
	case !errors.Is(err, errMissing) && !errors.As(err, new(answered)):
		return err
	}
	return errors.ErrUnsupported
}

var errNoVersion = failf(outcome.CodeCommitRejected, "Glue gave no VersionId, without which a commit could overwrite another")

// pointingAt is the table's whole definition with a new pointer: UpdateTable erases what is left out.
// Maintenance changes no column, so the columns stay as their writer described them.
func pointingAt(t *types.Table, location string) *types.TableInput {
	parameters := maps.Clone(t.Parameters)
	parameters[keyPrevious], parameters[keyLocation] = parameters[keyLocation], location
	return &types.TableInput{
		Name: t.Name, Description: t.Description, Owner: t.Owner, Parameters: parameters,
		LastAccessTime: t.LastAccessTime, LastAnalyzedTime: t.LastAnalyzedTime, Retention: t.Retention,
		PartitionKeys: t.PartitionKeys, StorageDescriptor: t.StorageDescriptor, TableType: t.TableType,
		ViewOriginalText: t.ViewOriginalText, ViewExpandedText: t.ViewExpandedText,
	}
}

func glueError(err error) error {
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		if sending, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
			return sending.Err
		}
		if err != nil && strings.Contains(err.Error(), "get identity") {
			return failf(outcome.CodeAccessDenied, "no AWS credentials were found")
		}
		return err
	}
	short := fmt.Errorf("%s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
	switch refusal.ErrorCode() {
	case "EntityNotFoundException":
		return errMissing
	case "ConcurrentModificationException":
		return ErrConflict
	case "AccessDeniedException", "AccessDenied", "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException":
		return failure{outcome.CodeAccessDenied, short}
	case "ResourceNumberLimitExceededException":
		return failure{outcome.CodeCommitRejected, short}
	case "ThrottlingException", "InternalServiceException", "OperationTimeoutException":
		return short
	}
	return answered{short}
}
