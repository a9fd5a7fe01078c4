//go:build !unix

package local

import "os"

// Without flock no process can tell that it is alone, so leases decide.
func lockAlone(*os.File) bool { return false }

func lockShared(*os.File) {}
