//go:build unix

package local

import (
	"errors"
	"os"
	"syscall"
)

func lockAlone(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// lockShared ignores a file system that has no locks. That is safe, because lockAlone never succeeds there either.
func lockShared(file *os.File) {
	for errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH), syscall.EINTR) {
		continue
	}
}
