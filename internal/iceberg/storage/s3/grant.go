package s3

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"icetender/internal/iceberg/storage"
)

// renewEarly is how long before they expire that temporary credentials are replaced.
const renewEarly = 5 * time.Minute

func (s *objectStore) ForTable(vended storage.Vended) storage.Store {
	store := &objectStore{connection: s.connection, properties: map[string]string{}}
	maps.Copy(store.properties, vended.Settings)
	maps.Copy(store.properties, s.properties)
	if len(vended.Grants) > 0 {
		store.grants = &grants{renew: vended.Renew}
		store.grants.set(vended.Grants)
	}
	return store
}

func credentialsOf(g *storage.Grant) aws.CredentialsProvider {
	p := g.Properties
	return credentials.NewStaticCredentialsProvider(p["s3.access-key-id"], p["s3.secret-access-key"], p["s3.session-token"])
}

type grants struct {
	renew func(context.Context) ([]storage.Grant, error)

	mu   sync.Mutex
	held []storage.Grant
	// due and end are zero for grants that do not say when they expire.
	due, end time.Time
}

func (g *grants) set(vended []storage.Grant) {
	g.held, g.due, g.end = vended, time.Time{}, time.Time{}
	for _, grant := range vended {
		millis, err := strconv.ParseInt(grant.Properties["s3.session-token-expires-at-ms"], 10, 64)
		if end := time.UnixMilli(millis); err == nil && (g.end.IsZero() || end.Before(g.end)) {
			g.end, g.due = end, end.Add(-min(renewEarly, time.Until(end)/2))
		}
	}
}

// covering is the grant with the longest prefix of the path, or nil.
func (g *grants) covering(ctx context.Context, at location) (*storage.Grant, error) {
	if g == nil {
		return nil, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.due.IsZero() && !time.Now().Before(g.due) {
		switch fresh, err := g.renew(ctx); {
		case err == nil:
			g.set(fresh)
		case time.Now().Before(g.end):
			g.due = time.Now().Add(time.Until(g.end) / 4)
		default:
			// Not wrapped: whatever the catalog said, it does not mean that this file is missing.
			return nil, fmt.Errorf("renewing the catalog's storage credentials: %s", err.Error())
		}
	}
	var best *storage.Grant
	path := identity(at.path)
	for i := range g.held {
		grant := &g.held[i]
		prefix := grant.Prefix
		if scheme, _ := storage.CutScheme(prefix); slices.Contains(schemes, scheme) {
			prefix = identity(prefix)
		}
		if strings.HasPrefix(path, prefix) && (best == nil || len(grant.Prefix) > len(best.Prefix)) {
			best = grant
		}
	}
	return best, nil
}

// lapse makes the next request renew the grants, unless they have been renewed since used was handed out.
func (g *grants) lapse(used *storage.Grant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.held {
		if &g.held[i] == used {
			g.due, g.end = time.Now(), time.Now()
		}
	}
}
