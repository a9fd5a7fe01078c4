package task

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"regexp"
	"sync"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/iceberg/table"
	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// Access is how a task reaches a table's files. It holds secrets.
type Access struct {
	// Env has those of the runner's variables that say where a store is, and which role to assume for it.
	Env map[string]string
	// Properties are the catalog's for its storage. Defaults, Overrides and Grants are as in storage.Vended.
	Properties, Defaults, Overrides map[string]string
	Grants                          []storage.Grant
	// Catalog is nil unless it vends credentials or signs requests, as Signs says. A task calls it only to have a request
	// signed, or if the Grants run out.
	Catalog *policy.Catalog
	Table   name.Table
	Signs   bool
}

// passedOn leaves out the runner's own AWS credentials. An executor has an identity of its own.
var passedOn = []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", s3.DataRoleEnv}

var storageKey = regexp.MustCompile(`^(s3|client|gcs|adls)\.`)

func forStorage(properties map[string]string) map[string]string {
	properties = maps.Clone(properties)
	maps.DeleteFunc(properties, func(key, _ string) bool { return !storageKey.MatchString(key) })
	return properties
}

func storageGrants(grants []storage.Grant) (kept []storage.Grant) {
	for _, grant := range grants {
		if grant.Properties = forStorage(grant.Properties); len(grant.Properties) > 0 {
			kept = append(kept, grant)
		}
	}
	return kept
}

func vendedWith(files storage.FS) storage.Vended {
	if own, is := files.(*drivers.Files); is {
		return own.Vended()
	}
	return storage.Vended{}
}

// NewAccess resolves the catalog's secrets, and gets fresh credentials if the catalog vends them.
func NewAccess(ctx context.Context, base *table.Table, access policy.Access, secrets *secret.Resolver) (Access, error) {
	properties, err := catalog.Properties(ctx, access, secrets)
	if err != nil {
		return Access{}, err
	}
	vended := vendedWith(base.Files)
	a := Access{
		Env: map[string]string{}, Properties: forStorage(properties), Defaults: forStorage(vended.Defaults), Overrides: forStorage(vended.Overrides),
		Grants: storageGrants(vended.Grants), Table: base.Name, Signs: vended.Sign != nil,
	}
	for _, variable := range passedOn {
		if value := os.Getenv(variable); value != "" {
			a.Env[variable] = value
		}
	}
	if len(a.Grants) > 0 {
		// If this fails, the old ones may still serve, and a task that finds otherwise asks the catalog itself.
		if fresh, err := vended.Renew(ctx); err == nil {
			a.Grants = storageGrants(fresh)
		}
	}
	if len(a.Grants) > 0 || a.Signs {
		a.Catalog = &policy.Catalog{Name: access.Catalog.Name, Kind: access.Catalog.Kind, Properties: properties}
	}
	return a, nil
}

// files connects to nothing yet.
func (a Access) files(ctx context.Context) storage.FS {
	fromCatalog := sync.OnceValues(func() (storage.Vended, error) {
		opened, err := catalog.Open(ctx, policy.Access{Catalog: *a.Catalog}, secret.NewResolver())
		if err != nil {
			return storage.Vended{}, err
		}
		loaded, err := opened.Load(ctx, a.Table)
		return vendedWith(loaded.Files), err
	})
	vended := storage.Vended{Defaults: a.Defaults, Overrides: a.Overrides, Grants: a.Grants}
	vended.Renew = func(ctx context.Context) ([]storage.Grant, error) {
		now, err := fromCatalog()
		if err != nil {
			return nil, err
		}
		return now.Renew(ctx)
	}
	if a.Signs {
		vended.Sign = func(request *http.Request, region string, body []byte) error {
			now, err := fromCatalog()
			if err != nil {
				// Not wrapped: whatever the catalog said, it does not mean that a file is missing.
				return errors.New("asking the catalog to sign a request: " + err.Error())
			} else if now.Sign == nil {
				return errors.New("the catalog no longer signs this table's requests")
			}
			return now.Sign(request, region, body)
		}
	}
	return drivers.New(a.Properties).ForTable(vended)
}
