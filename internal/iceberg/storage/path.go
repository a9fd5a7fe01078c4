package storage

import "strings"

// CutScheme gives the scheme in lower case and what follows its colon, or "" and the whole path.
func CutScheme(path string) (scheme, rest string) {
	i := strings.IndexAny(path, ":/")
	if i < 2 || !strings.HasPrefix(path[i:], ":/") {
		return "", path
	}
	return strings.ToLower(path[:i]), path[i+1:]
}

// AsFolder ends a path with a slash.
func AsFolder(path string) string {
	if path == "" || strings.HasSuffix(path, "/") {
		return path
	}
	return path + "/"
}

// Bare is a path without its scheme and its host or bucket. Some engines compare paths in this form and others do
// not, so two paths that differ only there may or may not be the same file.
func Bare(path string) string {
	scheme, rest := CutScheme(path)
	if afterSlashes, hasHost := strings.CutPrefix(rest, "//"); scheme != "" && hasHost {
		if i := strings.IndexByte(afterSlashes, '/'); i >= 0 {
			return afterSlashes[i:]
		}
		return ""
	}
	return rest
}

// Root is a path's scheme and its host or bucket, or "" for a path that has neither.
func Root(path string) string { return strings.TrimSuffix(path, Bare(path)) }
