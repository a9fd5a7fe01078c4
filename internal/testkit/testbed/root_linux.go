package testbed

import (
	"os"
	"syscall"
)

// notAsRoot lets root start a program that refuses to run as root. In a user namespace of its own, the program has
// another id, and can still read root's files.
func notAsRoot() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	other := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: other, GidMappings: other}
}
