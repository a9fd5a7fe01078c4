//go:build !unix

package submit

import (
	"errors"
	"os"
	"os/exec"
)

var errNotUnix = errors.New("a local Spark needs Linux or macOS")

func tryLock(*os.File, bool) (bool, error) { return false, errNotUnix }
func waitForLock(*os.File)                 {}
func inOwnGroup(*exec.Cmd)                 {}
func killGroup(int) error                  { return errNotUnix }
