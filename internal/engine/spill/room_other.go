//go:build !linux && !darwin

package spill

func free(string) (bytes int64, known bool) { return 0, false }
