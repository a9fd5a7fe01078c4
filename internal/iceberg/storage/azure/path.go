package azure

import (
	"fmt"
	"path"
	"strings"

	"icetender/internal/iceberg/storage"
)

// location is a path as it was written, with its parts. The account and the domain are empty if it names only a
// container, and the domain is otherwise one such as core.windows.net.
type location struct{ path, account, domain, container, name string }

// parse takes container@account.dfs.domain/name, the same with blob, account.dfs.domain/container/name and
// container/name.
func parse(text string) (location, error) {
	_, rest := storage.CutScheme(text)
	authority, name, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
	container, host, both := strings.Cut(authority, "@")
	if !both && strings.Contains(authority, ".") {
		host = authority
		container, name, _ = strings.Cut(name, "/")
	}
	at := location{path: text, container: container, name: name}
	if labels := strings.SplitN(strings.TrimSuffix(strings.ToLower(host), ":443"), ".", 3); len(labels) == 3 && (labels[1] == "dfs" || labels[1] == "blob") {
		at.account, at.domain = labels[0], labels[2]
	} else if host != "" {
		return at, fmt.Errorf("%s does not have a host such as account.dfs.core.windows.net", text)
	}
	if container == "" {
		return at, fmt.Errorf("%s names no container", text)
	}
	return at, nil
}

// plain is a name as Azure may read it. It takes a backslash for a slash, and drops the dots at the end of a segment.
// An account with a hierarchical namespace also resolves empty segments, . and .. as a disk does.
func plain(name string) string {
	if !strings.Contains(name, `\`) && !strings.Contains(name, "//") && !strings.Contains(name, "./") && !strings.HasPrefix(name, "/") && !strings.HasSuffix(name, ".") {
		return name
	}
	segments := strings.Split(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")[1:]
	for i, segment := range segments {
		segments[i] = strings.TrimRight(segment, ".")
	}
	if strings.HasSuffix(name, "/") {
		return storage.AsFolder(strings.Join(segments, "/"))
	}
	return strings.Join(segments, "/")
}

// identity is abfss://container/name. The Blob and the Data Lake endpoints serve the same files, and a path need not
// name its account, so the host is left out. Names that Azure may take for one have one identity too. At worst that
// keeps a file.
func identity(text string) string {
	at, err := parse(text)
	if err != nil {
		// Some writers put a bare account's name, or an emulator's address, for the host.
		_, rest := storage.CutScheme(text)
		authority, name, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
		var both bool
		if at.container, _, both = strings.Cut(authority, "@"); !both {
			return text
		}
		at.name = name
	}
	return "abfss://" + at.container + "/" + plain(at.name)
}
