//go:build linux || darwin

package spill

import "syscall"

func free(folder string) (bytes int64, known bool) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(folder, &stat)
	return int64(float64(stat.Bavail) * float64(stat.Bsize)), err == nil
}
