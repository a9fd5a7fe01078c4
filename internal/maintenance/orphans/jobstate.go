package orphans

import (
	"regexp"
	"strings"
)

// jobState matches the checkpoint files of Spark and Flink streaming jobs, which people often put inside the table that
// the job writes. Some of them are written once and needed for ever, so their age does not show that they are unused.
var jobState = regexp.MustCompile(`(^|/)(` + strings.Join([]string{
	// A checkpoint of Spark's Structured Streaming.
	`metadata$`, `(offsets|commits)/\d+$`, `(sources|state)/\d+/`,
	// Flink's checkpoints, which lie in a folder named for the job's id, and its savepoints.
	`[0-9a-f]{32}/(chk-\d+|shared|taskowned)/`, `savepoint-[0-9a-f]{6}-[0-9a-f]{12}/`,
}, "|") + `)`)
