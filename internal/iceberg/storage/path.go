package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// location is a parsed path: a bucket and a key, or with no bucket a name on disk.
type location struct {
	path   string
	bucket string
	key    string
}

func (l location) onDisk() bool { return l.bucket == "" }

func parse(path string) (location, error) {
	scheme, rest := cutScheme(path)
	switch scheme {
	case "", "file":
		if scheme == "file" {
			// As in PyIceberg, file://warehouse/t is a relative path.
			rest = strings.TrimPrefix(rest, "//")
			if strings.HasPrefix(rest, "localhost/") {
				rest = strings.TrimPrefix(rest, "localhost")
			}
		}
		if rest == "" {
			return location{}, errors.New("a file's path is empty")
		}
		return location{path: path, key: rest}, nil
	case "s3", "s3a", "s3n":
		bucket, key, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
		if bucket == "" {
			return location{}, fmt.Errorf("%s names no bucket", path)
		}
		return location{path: path, bucket: bucket, key: key}, nil
	}
	return location{}, fmt.Errorf("%s: %w", path, ErrUnsupported)
}

// cutScheme gives the scheme in lower case and what follows its colon, or "" and the whole path.
func cutScheme(path string) (scheme, rest string) {
	i := strings.IndexAny(path, ":/")
	if i < 2 || !strings.HasPrefix(path[i:], ":/") {
		return "", path
	}
	return strings.ToLower(path[:i]), path[i+1:]
}

func asFolder(path string) string {
	if path == "" || strings.HasSuffix(path, "/") {
		return path
	}
	return path + "/"
}

// Identity is the same for all spellings of one file or folder, and is itself a path to it:
// s3://bucket/key with the key untouched, or an absolute path with links resolved.
// A path of any other scheme is returned as it is.
func Identity(path string) string { return new(Identities).Of(path) }

// Identities gives many paths their Identity, resolving each folder on disk once.
// The zero value is ready, and safe for concurrent use.
type Identities struct {
	folders sync.Map
}

// Of is the path's Identity.
func (ids *Identities) Of(path string) string {
	if strings.HasPrefix(path, "s3://") {
		return path
	}
	at, err := parse(path)
	if err != nil {
		return path
	}
	if !at.onDisk() {
		return "s3://" + at.bucket + "/" + at.key
	}
	folder, base := filepath.Split(at.key)
	resolved, known := ids.folders.Load(folder)
	if !known {
		resolved = resolve(folder)
		ids.folders.Store(folder, resolved)
	}
	name := filepath.Join(resolved.(string), base)
	if info, err := os.Lstat(name); err == nil && info.Mode()&os.ModeSymlink != 0 {
		return resolve(name)
	}
	return name
}

// resolve makes name absolute, and follows the links in as much of it as exists.
func resolve(name string) string {
	if !filepath.IsAbs(name) {
		if wd, err := os.Getwd(); err == nil {
			name = wd + string(filepath.Separator) + name
		}
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	name = filepath.Clean(name)
	parent := filepath.Dir(name)
	if parent == name {
		return name
	}
	return filepath.Join(resolve(parent), filepath.Base(name))
}

// Bare is a path without its scheme and its host or bucket. Some engines compare paths in this form and others do
// not, so two paths that differ only there may or may not be the same file.
func Bare(path string) string {
	scheme, rest := cutScheme(path)
	if afterSlashes, hasHost := strings.CutPrefix(rest, "//"); scheme != "" && hasHost {
		if i := strings.IndexByte(afterSlashes, '/'); i >= 0 {
			return afterSlashes[i:]
		}
		return ""
	}
	return rest
}
