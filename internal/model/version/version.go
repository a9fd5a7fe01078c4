// Package version says which build of icetender this is.
package version

import "runtime/debug"

// stamp is set by the linker.
var stamp string

// String is the release, the module's version after `go install`, or "dev".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
