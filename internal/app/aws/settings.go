package aws

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"icetender/internal/control/queue"
)

// Format is the version of what a stack tells its functions and the CLI.
const Format = "1"

// Settings describe a deployed stack. Functions read them from their environment, and the CLI
// from the stack's outputs.
type Settings struct {
	Name        string
	Account     string
	Table       string
	Bucket      string
	Queues      map[queue.Name]string
	DeadLetters string
	DeadEvents  string
	EventBus    string
	// WebhookSecret is the secret's ARN.
	WebhookSecret string
	// SecretPrefix starts the name of every secret that the stack may read for a catalog.
	SecretPrefix string
	// DataRole is the role that is assumed for catalogs and data files, if any.
	DataRole string
	// CatalogPolicy is the user's own IAM policy for the roles that talk to catalogs, if any.
	CatalogPolicy string
	// NativeMaxBytes is the largest plan that engine auto keeps for the worker.
	NativeMaxBytes int64
	Spark          Spark
	// These are parameters that only the CLI is told of.
	DataBuckets, GlueDatabases []string
	WorkerConcurrency          int
}

// Spark is the stack's EMR Serverless application. Application is empty where Spark is left out.
type Spark struct {
	Application string
	// Role is the jobs' runtime role.
	Role string
	// VPC is true when jobs run in one, and so may reach more than AWS's own services.
	VPC               bool
	MaxJobs, MaxVCPUs int
}

// The variables that a Spark job needs too.
const (
	envFormat = "ICETENDER_FORMAT"
	envName   = "ICETENDER_STACK_NAME"
	envTable  = "ICETENDER_TABLE"
	envBucket = "ICETENDER_BUCKET"
	// envDataRole is also read by package s3, as DataRoleEnv.
	envDataRole  = "ICETENDER_DATA_ROLE_ARN"
	envNativeMax = "ICETENDER_NATIVE_MAX_MIB"
)

// Archive is where deletion plans are kept. The template's roles and lifecycle rules name the prefix too.
func (s Settings) Archive() string { return "s3://" + s.Bucket + "/plans/" }

// JobEnv is the environment that FromEnv needs in a Spark job, which cannot reach the queues.
func (s Settings) JobEnv() map[string]string {
	env := map[string]string{
		envFormat: Format, envName: s.Name, envTable: s.Table, envBucket: s.Bucket,
		envNativeMax: strconv.FormatInt(s.NativeMaxBytes>>20, 10),
	}
	if s.DataRole != "" {
		env[envDataRole] = s.DataRole
	}
	return env
}

// read fills Settings through get, which is given each value's variable and output.
func read(get func(variable, output string) string) (Settings, error) {
	switch format := get(envFormat, "Format"); format {
	case Format:
	case "":
		return Settings{}, errors.New("it is not an icetender stack, or its deployment has not finished")
	default:
		return Settings{}, fmt.Errorf("it has format %s and this build reads format %s: use the release that deployed it", format, Format)
	}
	var err error
	number := func(variable, output string) int {
		value := get(variable, output)
		n, bad := strconv.Atoi(value)
		if value != "" && (bad != nil || n < 0) {
			err = fmt.Errorf("%s is %q, not a whole number", output, value)
		}
		return n
	}
	list := func(output string) (items []string) {
		for item := range strings.FieldsFuncSeq(get("", output), func(r rune) bool { return r == ',' }) {
			items = append(items, strings.TrimSpace(item))
		}
		return items
	}
	s := Settings{
		DataBuckets: list("DataBuckets"), GlueDatabases: list("GlueDatabases"), WorkerConcurrency: number("", "WorkerConcurrency"),
		Name:    get(envName, "StackName"),
		Account: get("ICETENDER_ACCOUNT", "Account"),
		Table:   get(envTable, "StateTable"),
		Bucket:  get(envBucket, "StateBucket"),
		Queues: map[queue.Name]string{
			queue.Expand:     get("ICETENDER_EXPAND_QUEUE", "ExpandQueue"),
			queue.Cron:       get("ICETENDER_CRON_QUEUE", "CronQueue"),
			queue.Commit:     get("ICETENDER_COMMIT_QUEUE", "CommitQueue"),
			queue.CronWork:   get("ICETENDER_CRON_WORK_QUEUE", "CronWorkQueue"),
			queue.CommitWork: get("ICETENDER_COMMIT_WORK_QUEUE", "CommitWorkQueue"),
		},
		DeadLetters:    get("ICETENDER_DEAD_LETTER_QUEUE", "DeadLetterQueue"),
		DeadEvents:     get("ICETENDER_DEAD_EVENT_QUEUE", "DeadEventQueue"),
		EventBus:       get("ICETENDER_EVENT_BUS", "EventBus"),
		WebhookSecret:  get("ICETENDER_WEBHOOK_SECRET_ARN", "WebhookSecret"),
		SecretPrefix:   get("ICETENDER_SECRET_PREFIX", "SecretPrefix"),
		CatalogPolicy:  get("ICETENDER_CATALOG_POLICY", "CatalogPolicy"),
		DataRole:       get(envDataRole, "DataRole"),
		NativeMaxBytes: int64(number(envNativeMax, "NativeMaxMiB")) << 20,
		Spark: Spark{
			Application: get("ICETENDER_SPARK_APPLICATION", "SparkApplication"),
			Role:        get("ICETENDER_SPARK_ROLE", "SparkJobRole"),
			VPC:         get("ICETENDER_SPARK_VPC", "SparkInVpc") == "true",
			MaxJobs:     number("ICETENDER_SPARK_MAX_JOBS", "SparkMaxJobs"),
			MaxVCPUs:    number("ICETENDER_SPARK_MAX_VCPUS", "SparkMaxVcpus"),
		},
	}
	if s.Table == "" || s.Bucket == "" {
		return Settings{}, errors.New("it names no state table or no bucket")
	}
	return s, err
}
