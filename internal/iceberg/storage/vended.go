package storage

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Vended is the settings and credentials that a REST catalog sends with a table.
type Vended struct {
	// Defaults fill in what the catalog's own properties leave unset, and Overrides take their place.
	Defaults, Overrides map[string]string
	Grants              []Grant
	// Renew fetches fresh grants when these near their end.
	Renew func(context.Context) ([]Grant, error)
	// Sign, unless nil, has the catalog sign a request to S3. It changes the request's address and headers.
	Sign func(request *http.Request, region string, body []byte) error
}

// Over layers the catalog's settings and the user's own. The user's value of each of the keys wins even over an
// override. They are for addresses, since the catalog's may be one that only it can reach.
func (v Vended) Over(own map[string]string, addresses ...string) map[string]string {
	merged := map[string]string{}
	for _, layer := range []map[string]string{v.Defaults, own, v.Overrides} {
		maps.Copy(merged, layer)
	}
	for _, key := range addresses {
		if own[key] != "" {
			merged[key] = own[key]
		}
	}
	return merged
}

// Grant is a set of credentials that a catalog vended.
type Grant struct {
	// Prefix is the start of the paths that it covers. An empty one covers all.
	Prefix string
	// Properties hold the credentials, as the REST specification names them.
	Properties map[string]string
}

// Has reports whether the grant has a value under a key that starts like this.
func (g Grant) Has(key string) bool {
	for k, value := range g.Properties {
		if value != "" && strings.HasPrefix(k, key) {
			return true
		}
	}
	return false
}

// RenewEarly is how long before they expire that temporary credentials are replaced.
const RenewEarly = 5 * time.Minute

// Grants are one store's share of a table's grants, kept fresh. A nil one has none.
type Grants struct {
	key      string
	identity Identifier
	renew    func(context.Context) ([]Grant, error)

	mu   sync.Mutex
	held []Grant
	// due and end are zero for grants that do not say when they expire.
	due, end time.Time
}

// GrantsWith returns the grants that have a credential under the key, or nil.
func (v Vended) GrantsWith(key string, identity Identifier) *Grants {
	g := &Grants{key: key, identity: identity, renew: v.Renew}
	if g.set(v.Grants); len(g.held) == 0 {
		return nil
	}
	return g
}

func (g *Grants) set(vended []Grant) {
	g.held, g.due, g.end = nil, time.Time{}, time.Time{}
	for _, grant := range vended {
		if !grant.Has(g.key) {
			continue
		}
		g.held = append(g.held, grant)
		for key, value := range grant.Properties {
			millis, err := strconv.ParseInt(value, 10, 64)
			if end := time.UnixMilli(millis); strings.Contains(key, "token-expires-at") && err == nil && (g.end.IsZero() || end.Before(g.end)) {
				g.end, g.due = end, end.Add(-min(RenewEarly, time.Until(end)/2))
			}
		}
	}
}

// Covering is the grant with the longest prefix of the path, or nil.
func (g *Grants) Covering(ctx context.Context, path string) (*Grant, error) {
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
	var best *Grant
	id := g.identity(path)
	for i := range g.held {
		grant := &g.held[i]
		// A prefix may be no more than a scheme.
		covers := strings.HasPrefix(path, grant.Prefix) || strings.HasPrefix(id, grant.Prefix) || strings.Contains(grant.Prefix, "://") && strings.HasPrefix(id, g.identity(grant.Prefix))
		if covers && (best == nil || len(grant.Prefix) > len(best.Prefix)) {
			best = grant
		}
	}
	return best, nil
}

// Lapse makes the next request renew the grants, unless they have been renewed since used was handed out.
func (g *Grants) Lapse(used *Grant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.held {
		if &g.held[i] == used {
			g.due, g.end = time.Now(), time.Now()
		}
	}
}
