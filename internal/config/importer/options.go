package importer

import (
	"math"
	"slices"
	"strconv"

	"icetender/internal/model/units"
)

// Each of these carries one value over, and reports whether the source had it.

// count rounds up, and makes 0 into 1. Every count here is a threshold or a minimum to keep, so a larger one is safer.
func (r *rule) count(option string, from *object, key string) bool {
	n, ok := from.number(key, math.MaxInt32)
	if ok {
		r.set(option, strconv.Itoa(max(1, int(math.Ceil(n)))))
	}
	return ok
}

func (r *rule) size(option string, from *object, key string) bool {
	text := from.text(key)
	if text == "" {
		return false
	}
	bytes, err := units.ParseSize(text)
	switch {
	case err != nil:
		from.fault(key, "%v", err)
	case bytes == 0 && option != "min-file-size-bytes":
		from.fault(key, "expected a size above 0")
	case bytes > 0 && bytes%(1<<20) == 0:
		r.set(option, strconv.FormatInt(bytes>>20, 10)+"MiB")
	default:
		r.set(option, strconv.FormatInt(bytes, 10))
	}
	return true
}

// age sets older-than from a number of days.
func (r *rule) age(from *object, key string) bool {
	days, ok := from.number(key, math.MaxInt32)
	hours := int(math.Ceil(days * 24))
	switch {
	case !ok:
	case days > 100_000:
		r.set("older-than", "100000d")
		r.dryRunBecause("%s is longer than icetender supports, so older-than is 100000d", key)
	case r.kind == orphans && hours < 24:
		r.set("older-than", "3d")
		r.note("%s is under a day, which would delete files that are still being written, so older-than is 3d", key)
	case hours%24 == 0:
		r.set("older-than", strconv.Itoa(hours/24)+"d")
	default:
		r.set("older-than", strconv.Itoa(hours)+"h")
	}
	return ok
}

func (r *rule) strategy(from *object, key string) bool {
	text := from.text(key)
	switch strategy := fold(text); {
	case text == "":
	case slices.Contains([]string{"binpack", "sort"}, strategy):
		r.set("strategy", strategy)
	case strategy == "zorder":
		r.dryRunBecause("z-order needs its columns: set strategy: zorder and sort-order, since bin-packing would not keep the order")
	default:
		r.dryRunBecause("%s %q is not carried over", key, text)
	}
	return text != ""
}

// sparkOptions carries over those of rewrite_data_files's options that icetender has.
func (r *rule) sparkOptions(from *object) {
	for _, key := range []string{"target-file-size-bytes", "min-file-size-bytes", "max-file-size-bytes"} {
		r.size(key, from, key)
	}
	r.count("min-input-files", from, "min-input-files")
	r.count("delete-file-threshold", from, "delete-file-threshold")
	if ratio, ok := from.number("delete-ratio-threshold", 1); ok {
		r.set("delete-ratio-threshold", strconv.FormatFloat(ratio, 'f', -1, 64))
	}
}
