package storage

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Versioner reaches what a store keeps of files that were deleted or replaced.
type Versioner interface {
	// Retention describes the bucket or disk that a path is in.
	Retention(ctx context.Context, path string) (Retention, error)
	// Versions are those of one file that have contents, newest first. A disk has none.
	Versions(ctx context.Context, path string) ([]Object, error)
	// OpenVersion is Open for one of them.
	OpenVersion(ctx context.Context, version Object) (File, error)
}

// OpenObject opens the object's version if it has one, and otherwise the file at its path.
func OpenObject(ctx context.Context, files FS, object Object) (File, error) {
	if object.Version != "" {
		return files.OpenVersion(ctx, object)
	}
	return files.Open(ctx, object.Path)
}

// Retention is what a bucket or disk does with files that are deleted, and with uploads that are never finished.
type Retention struct {
	// Renames is set for a store that moves a file without copying it.
	Renames bool
	// Versioned is set if a delete leaves the file's contents as an old version. Suspended is set if it once did.
	Versioned, Suspended bool
	Rules                []Rule
}

// Rule is one of a bucket's lifecycle rules. A zero duration means that the rule does not do that.
type Rule struct {
	// Prefix is the start of the keys that it covers. Selective is set if it also goes by their tags or sizes.
	Prefix    string
	Selective bool
	// ExpiresVersions and ArchivesVersions count from when a version stops being current. An archived version cannot be
	// read at once.
	ExpiresVersions, ArchivesVersions time.Duration
	AbortsUploads                     time.Duration
}

func (r Rule) covers(path string) bool {
	return strings.HasPrefix(strings.TrimPrefix(Bare(path), "/"), r.Prefix)
}

// KeepsVersion reports whether the version that a delete leaves is sure to stay readable for so long.
func (r Retention) KeepsVersion(path string, period time.Duration) bool {
	sooner := func(d time.Duration) bool { return d > 0 && d < period }
	return r.Versioned && !slices.ContainsFunc(r.Rules, func(rule Rule) bool {
		return rule.covers(path) && (sooner(rule.ExpiresVersions) || sooner(rule.ArchivesVersions))
	})
}

// ClearsVersions reports whether a rule expires all old versions in a folder.
func (r Retention) ClearsVersions(folder string) bool {
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool {
		return rule.covers(AsFolder(folder)) && !rule.Selective && rule.ExpiresVersions > 0
	})
}

// ClearsUploads reports whether a rule aborts all unfinished uploads in a folder.
func (r Retention) ClearsUploads(folder string) bool {
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool {
		return rule.covers(AsFolder(folder)) && !rule.Selective && rule.AbortsUploads > 0
	})
}
