// Package secret resolves ${env:NAME} and ${secretsmanager:ID}, and keeps their values out of messages.
package secret

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

// TTL is how long a value from Secrets Manager is reused, and so how late a rotation is noticed.
const TTL = 5 * time.Minute

var reference = regexp.MustCompile(`\$\{(env|secretsmanager):([^}]*)\}`)

// Resolver replaces references with their values. The zero value is ready, and safe for concurrent use.
type Resolver struct {
	// Fetch reads a secret by its name or ARN. Nil means Secrets Manager, with the process's credentials.
	Fetch func(ctx context.Context, id string) (string, error)

	fetching sync.Mutex
	cache    map[string]cached

	mu     sync.Mutex
	hidden []string
}

type cached struct {
	value   string
	fetched time.Time
}

// NewResolver resolves from the environment and from Secrets Manager, which it calls only when asked to.
func NewResolver() *Resolver { return &Resolver{} }

// Resolve replaces every reference in text. A value is never searched for further references.
func (r *Resolver) Resolve(ctx context.Context, text string) (string, error) {
	var failed error
	resolved := reference.ReplaceAllStringFunc(text, func(match string) string {
		if failed != nil {
			return ""
		}
		parts := reference.FindStringSubmatch(match)
		value, err := r.lookUp(ctx, parts[1], strings.TrimSpace(parts[2]))
		// A secret pasted from a file, or made with echo, ends in a newline that is no part of it.
		if value = strings.TrimRight(value, "\r\n"); err == nil && value == "" {
			err = errEmpty
		}
		if err != nil {
			failed = fmt.Errorf("%s: %w", match, err)
		}
		r.Hide(value)
		return value
	})
	if failed != nil {
		return "", failed
	}
	return resolved, nil
}

// ResolveAll resolves each value of a set of properties into a new map.
func (r *Resolver) ResolveAll(ctx context.Context, properties map[string]string) (map[string]string, error) {
	resolved := make(map[string]string, len(properties))
	for key, text := range properties {
		value, err := r.Resolve(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("%s refers to %w", key, err)
		}
		resolved[key] = value
	}
	return resolved, nil
}

func (r *Resolver) lookUp(ctx context.Context, source, id string) (string, error) {
	if source == "env" {
		value, set := os.LookupEnv(id)
		if !set {
			return "", errUnset
		}
		return value, nil
	}
	id, field, _ := strings.Cut(id, "#")
	value, err := r.fetch(ctx, id)
	if err != nil || field == "" {
		return value, err
	}
	return fieldOf(value, field)
}

func (r *Resolver) fetch(ctx context.Context, id string) (string, error) {
	r.fetching.Lock()
	defer r.fetching.Unlock()
	if held, ok := r.cache[id]; ok && time.Since(held.fetched) < TTL {
		return held.value, nil
	}
	fetch := r.Fetch
	if fetch == nil {
		fetch = fromSecretsManager
	}
	value, err := fetch(ctx, id)
	if err != nil {
		return "", err
	}
	if r.cache == nil {
		r.cache = map[string]cached{}
	}
	r.cache[id] = cached{value, time.Now()}
	return value, nil
}
