// Package disk is the storage driver for local and mounted file systems.
package disk

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"icetender/internal/iceberg/storage"
)

// Driver takes paths with no scheme and with file:.
var Driver = storage.Driver{
	Schemes:       []string{"", "file"},
	Open:          func(map[string]string) storage.Store { return store{} },
	NewIdentifier: newIdentifier,
}

type store struct{}

// nameOf is the name that the operating system has for a path.
func nameOf(path string) (string, error) {
	scheme, name := storage.CutScheme(path)
	if scheme == "file" {
		// As in PyIceberg, file://warehouse/t is a relative path.
		name = strings.TrimPrefix(name, "//")
		if strings.HasPrefix(name, "localhost/") {
			name = strings.TrimPrefix(name, "localhost")
		}
	}
	if name == "" {
		return "", errors.New("a file's path is empty")
	}
	return name, nil
}

func (store) Region(string) string { return "" }

func (store) Check(path string) error {
	_, err := nameOf(path)
	return err
}

// ForTable ignores what was vended, because a disk takes no credentials.
func (s store) ForTable(storage.Vended) storage.Store { return s }

// newIdentifier identifies a file by its absolute path with links resolved. It resolves each folder once.
func newIdentifier() storage.Identifier {
	var folders sync.Map
	return func(path string) string {
		name, err := nameOf(path)
		if err != nil {
			return path
		}
		folder, base := filepath.Split(name)
		resolved, known := folders.Load(folder)
		if !known {
			resolved = resolve(folder)
			folders.Store(folder, resolved)
		}
		name = filepath.Join(resolved.(string), base)
		if info, err := os.Lstat(name); err == nil && info.Mode()&os.ModeSymlink != 0 {
			return resolve(name)
		}
		return name
	}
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

// Relative reports whether a path is on disk and depends on the working directory. If so, it gives the part that does
// not: every file that the path can mean ends in that suffix.
func Relative(path string) (suffix string, ok bool) {
	if scheme, _ := storage.CutScheme(path); !slices.Contains(Driver.Schemes, scheme) {
		return "", false
	}
	name, err := nameOf(path)
	if err != nil || filepath.IsAbs(name) {
		return "", false
	}
	return filepath.Join("/", name), true
}
