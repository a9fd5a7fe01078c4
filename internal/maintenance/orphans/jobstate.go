package orphans

import (
	"regexp"
	"strings"
)

// jobState matches the files in which Spark and Flink keep a streaming job's place. People put those folders inside
// the table that the job writes. Some of the files are written once and needed for ever, so age says nothing of them.
var jobState = regexp.MustCompile(`(^|/)(` + strings.Join([]string{
	// A checkpoint of Spark's Structured Streaming.
	`metadata$`, `(offsets|commits)/\d+$`, `(sources|state)/\d+/`,
	// Flink's checkpoints, which lie in a folder named for the job's id, and its savepoints.
	`[0-9a-f]{32}/(chk-\d+|shared|taskowned)/`, `savepoint-[0-9a-f]{6}-[0-9a-f]{12}/`,
}, "|") + `)`)
