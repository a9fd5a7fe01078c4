package policy

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// JobOption is the form of one allowed Spark setting's value.
type JobOption struct {
	// Form is a regular expression that the whole value matches, in lower case.
	Form *regexp.Regexp
	// Expected describes the form to a user.
	Expected string
	// units, if set, scale a value by its suffix, so that two can be compared.
	units map[string]float64
}

func jobOption(form, expected string, units map[string]float64) JobOption {
	return JobOption{regexp.MustCompile(`^(?:` + form + `)$`), expected, units}
}

// sparkBytes are Spark's size suffixes, all binary. What a bare number counts depends on the setting.
func sparkBytes(bare float64) map[string]float64 {
	return map[string]float64{"": bare, "b": 1, "k": 1 << 10, "kb": 1 << 10, "m": 1 << 20, "mb": 1 << 20,
		"g": 1 << 30, "gb": 1 << 30, "t": 1 << 40, "tb": 1 << 40}
}

var (
	plain       = map[string]float64{"": 1}
	jobMemory   = jobOption(`[1-9]\d{0,8}[kmgt]b?`, "a whole amount of memory with Spark's unit, such as 8g or 4096m", sparkBytes(1<<20))
	jobOverhead = jobOption(`\d{1,9}([kmgt]b?)?`, "a whole amount of memory, such as 2g or 512m", sparkBytes(1<<20))
	jobBytes    = jobOption(`-1|\d{1,15}(b|[kmgt]b?)?`, "a whole size with Spark's unit, such as 128m", sparkBytes(1))
	jobDisk     = jobOption(`[1-9]\d{1,3}gb?`, "a number of gigabytes, such as 100g", sparkBytes(1<<30))
	jobCount    = jobOption(`[1-9]\d{0,8}`, "a whole number, 1 or more", plain)
	jobOrZero   = jobOption(`\d{1,9}`, "a whole number, 0 or more", plain)
	jobShare    = jobOption(`0(\.\d{1,6})?|1(\.0+)?`, "a ratio from 0 to 1, such as 0.2", plain)
	jobSwitch   = jobOption(`true|false`, "true or false", nil)
	jobTime     = jobOption(`\d{1,9}(ms|s|m|min|h)`, "a time with Spark's unit, such as 120s or 10min",
		map[string]float64{"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600})
	jobDiskType = jobOption(`standard|shuffle_optimized`, "standard or shuffle_optimized", nil)
	jobCodec    = jobOption(`lz4|lzf|snappy|zstd`, "lz4, lzf, snappy or zstd", nil)
)

// jobOptions is the allow-list. It holds sizing and tuning only. Nothing here takes a class, a path, an address
// or free text, and nothing changes what is read or written, as speculation or ignoreCorruptFiles would.
var jobOptions = map[string]JobOption{
	"spark.driver.cores":                              jobCount,
	"spark.driver.memory":                             jobMemory,
	"spark.driver.memoryOverhead":                     jobOverhead,
	"spark.driver.memoryOverheadFactor":               jobShare,
	"spark.driver.maxResultSize":                      jobBytes,
	"spark.executor.cores":                            jobCount,
	"spark.executor.instances":                        jobOrZero,
	"spark.executor.memory":                           jobMemory,
	"spark.executor.memoryOverhead":                   jobOverhead,
	"spark.executor.memoryOverheadFactor":             jobShare,
	"spark.executor.heartbeatInterval":                jobTime,
	"spark.dynamicAllocation.enabled":                 jobSwitch,
	"spark.dynamicAllocation.initialExecutors":        jobOrZero,
	"spark.dynamicAllocation.minExecutors":            jobOrZero,
	"spark.dynamicAllocation.maxExecutors":            jobCount,
	"spark.dynamicAllocation.executorIdleTimeout":     jobTime,
	"spark.dynamicAllocation.executorAllocationRatio": jobShare,
	"spark.emr-serverless.driver.disk":                jobDisk,
	"spark.emr-serverless.driver.disk.type":           jobDiskType,
	"spark.emr-serverless.executor.disk":              jobDisk,
	"spark.emr-serverless.executor.disk.type":         jobDiskType,
	"spark.emr-serverless.memoryOverheadFactor":       jobShare,
	"spark.emr-serverless.allocation.batch.size":      jobCount,
	"spark.default.parallelism":                       jobCount,
	"spark.io.compression.codec":                      jobCodec,
	"spark.memory.fraction":                           jobShare,
	"spark.memory.storageFraction":                    jobShare,
	"spark.memory.offHeap.enabled":                    jobSwitch,
	"spark.memory.offHeap.size":                       jobBytes,
	"spark.network.timeout":                           jobTime,
	"spark.rpc.message.maxSize":                       jobCount,
	"spark.shuffle.compress":                          jobSwitch,
	"spark.shuffle.io.maxRetries":                     jobOrZero,
	"spark.shuffle.io.retryWait":                      jobTime,
	"spark.task.cpus":                                 jobCount,
	"spark.task.maxFailures":                          jobCount,
	"spark.sql.adaptive.enabled":                      jobSwitch,
	"spark.sql.adaptive.advisoryPartitionSizeInBytes": jobBytes,
	"spark.sql.adaptive.coalescePartitions.enabled":   jobSwitch,
	"spark.sql.adaptive.skewJoin.enabled":             jobSwitch,
	"spark.sql.autoBroadcastJoinThreshold":            jobBytes,
	"spark.sql.broadcastTimeout":                      jobCount,
	"spark.sql.files.maxPartitionBytes":               jobBytes,
	"spark.sql.iceberg.vectorization.enabled":         jobSwitch,
	"spark.sql.shuffle.partitions":                    jobCount,
}

// JobOptionKeys lists the Spark settings that a policy may set, in order.
func JobOptionKeys() []string { return slices.Sorted(maps.Keys(jobOptions)) }

// FindJobOption gives the form of an allowed setting.
func FindJobOption(key string) (JobOption, bool) {
	o, ok := jobOptions[key]
	return o, ok
}

// CheckJobOption refuses a setting that is not on the allow-list, or a value of the wrong form.
// A value that passes holds no space or quote, so it is safe among spark-submit's parameters.
func CheckJobOption(key, value string) error {
	o, ok := jobOptions[key]
	if !ok {
		return errors.New("not allowed: jobOptions takes only Spark's sizing and tuning settings")
	}
	if !o.Form.MatchString(strings.ToLower(value)) {
		return errors.New("expected " + o.Expected)
	}
	return nil
}

// CheckDisk refuses a setting that asks for a disk of a size that EMR Serverless does not have.
func CheckDisk(options map[string]string, key string) error {
	most := 200.0
	if options[key+".type"] == "shuffle_optimized" {
		most = 2000
	}
	if bytes, is := jobDisk.Amount(options[key]); is && strings.HasSuffix(key, ".disk") && (bytes < 20<<30 || bytes > most*(1<<30)) {
		return errors.New("expected 20g to 200g, or up to 2000g if its type is shuffle_optimized")
	}
	return nil
}

// Amount is a value's magnitude, if it has one: bytes for a size, and seconds for a time.
func (o JobOption) Amount(value string) (float64, bool) {
	value = strings.ToLower(value)
	digits := strings.TrimRight(value, "abcdefghijklmnopqrstuvwxyz")
	n, err := strconv.ParseFloat(digits, 64)
	unit, ok := o.units[value[len(digits):]]
	return n * unit, ok && err == nil
}

// MergeJobOptions combines the settings of the steps that share one job, given in the order in which they run. Of two
// amounts it takes the larger (8g over 4096m). For any other setting, the earlier step wins.
func MergeJobOptions(steps ...map[string]string) map[string]string {
	var merged map[string]string
	for _, step := range steps {
		for key, value := range step {
			if merged == nil {
				merged = map[string]string{}
			}
			earlier, set := merged[key]
			a, aOK := jobOptions[key].Amount(earlier)
			b, bOK := jobOptions[key].Amount(value)
			if !set || aOK && bOK && b > a {
				merged[key] = value
			}
		}
	}
	return merged
}
