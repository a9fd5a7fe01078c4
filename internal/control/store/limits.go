package store

import (
	"fmt"
	"time"
	"unicode/utf8"
)

// Further limits, in bytes, beside MaxBody and MaxWrites.
const (
	// MaxPartition bounds a partition and an index's name.
	MaxPartition = 2000
	// MaxSort bounds a sort key and a rank.
	MaxSort = 1023
	// MaxSwap bounds the keys and bodies of one Swap together.
	MaxSwap = 3900 << 10
)

// CheckKey refuses a key that DynamoDB could not hold.
func CheckKey(key Key) error {
	switch {
	case key.Partition == "":
		return fmt.Errorf("record %.60q has no partition", key.Sort)
	case len(key.Partition) > MaxPartition, len(key.Sort) > MaxSort:
		return fmt.Errorf("key %.60q is past the limit of %d bytes for a partition or %d for a sort key", key, MaxPartition, MaxSort)
	case !utf8.ValidString(key.Partition), !utf8.ValidString(key.Sort):
		return fmt.Errorf("key %.60q is not UTF-8", key)
	}
	return nil
}

// CheckWrites refuses writes that DynamoDB could not apply as one transaction.
func CheckWrites(writes []Write) error {
	if len(writes) > MaxWrites {
		return fmt.Errorf("%d writes at once are past the limit of %d", len(writes), MaxWrites)
	}
	seen := make(map[Key]bool, len(writes))
	total := 0
	for _, w := range writes {
		if err := CheckKey(w.Key); err != nil {
			return err
		}
		if seen[w.Key] {
			return fmt.Errorf("record %q is written twice at once", w.Key)
		}
		seen[w.Key] = true
		if w.Delete {
			continue
		}
		if len(w.Body) > MaxBody {
			return fmt.Errorf("record %q of %d bytes is past the limit of %d", w.Key, len(w.Body), MaxBody)
		}
		if w.Index != "" {
			if err := CheckKey(Key{Partition: w.Index, Sort: w.Rank}); err != nil {
				return fmt.Errorf("index of record %q: %w", w.Key, err)
			}
		}
		total += len(w.Partition) + len(w.Sort) + len(w.Index) + len(w.Rank) + len(w.Body)
	}
	if total > MaxSwap {
		return fmt.Errorf("writes of %d bytes at once are past the limit of %d", total, MaxSwap)
	}
	return nil
}

// ExpirySeconds is an expiry in Unix seconds, rounded up so that nothing is dropped early.
func ExpirySeconds(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
