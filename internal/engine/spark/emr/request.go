package emr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/emrserverless"
	"github.com/aws/aws-sdk-go-v2/service/emrserverless/types"

	"icetender/infra"
	"icetender/internal/model/policy"
	"icetender/internal/model/run"
)

const (
	requestVersion = 1
	// IcebergJar is where the releases emr-7.x keep Iceberg's Spark runtime.
	IcebergJar = "/usr/share/aws/iceberg/lib/iceberg-spark3-runtime.jar"

	minTimeoutMinutes, maxTimeoutMinutes = 5, 7 * 24 * 60
	maxTagLength                         = 256
)

// request is the stored form of a StartJobRun call.
type request struct {
	Version        int               `json:"version"`
	Application    string            `json:"application"`
	Role           string            `json:"role"`
	EntryPoint     string            `json:"entryPoint"`
	Arguments      []string          `json:"arguments"`
	Parameters     string            `json:"parameters"`
	LogURI         string            `json:"logUri"`
	TimeoutMinutes int64             `json:"timeoutMinutes"`
	Tags           map[string]string `json:"tags"`
}

// Prepare implements supervisor.Cluster. The request holds no filter and no catalog property, and the table's
// name only in a tag.
func (c *Cluster) Prepare(ctx context.Context, spec run.JobSpec) (run.Request, error) {
	parameters, vcpus, err := c.configure(spec)
	if err != nil {
		return run.Request{}, fmt.Errorf("%w: %w", run.ErrRejected, err)
	}
	published, err := c.publish(ctx)
	if err != nil {
		return run.Request{}, err
	}
	body, err := json.Marshal(request{
		Version:        requestVersion,
		Application:    c.settings.ApplicationID,
		Role:           c.settings.RoleARN,
		EntryPoint:     published.driver,
		Arguments:      infra.DriverArguments(spec.Ticket.Run, spec.Ticket.Attempt, append([]string{"./" + runnerDir + "/" + runnerName}, c.settings.Arguments...)...),
		Parameters:     parameters + " --conf spark.archives=" + published.runner + "#" + runnerDir,
		LogURI:         "s3://" + c.settings.Bucket + "/logs/",
		TimeoutMinutes: min(max(int64(math.Ceil(spec.Timeout.Minutes())), minTimeoutMinutes), maxTimeoutMinutes),
		Tags:           c.tags(spec.Task),
	})
	return run.Request{Token: spec.Token, VCPUs: vcpus, Body: body}, err
}

// configure returns the job's spark-submit parameters, and the most vCPUs that it can take.
func (c *Cluster) configure(spec run.JobSpec) (string, int, error) {
	for key, value := range spec.Task.JobOptions {
		if err := policy.CheckJobOption(key, value); err != nil {
			return "", 0, fmt.Errorf("jobOptions %s: %w", key, err)
		}
	}
	conf, vcpus, err := size(spec)
	if err != nil {
		return "", 0, err
	}
	conf["spark.jars"] = IcebergJar
	env := map[string]string{"AWS_REGION": c.region, infra.TimeoutVariable: spec.Timeout.String()}
	maps.Copy(env, c.settings.Env)
	for key, value := range env {
		if value != "" {
			conf["spark.emr-serverless.driverEnv."+key] = value
		}
	}
	var parameters []string
	for _, key := range slices.Sorted(maps.Keys(conf)) {
		// EMR splits the parameters at spaces, by rules that it does not document.
		if strings.ContainsAny(conf[key], " \t\r\n\"'\\") {
			return "", 0, fmt.Errorf("the Spark setting %s has a space, a quote or a backslash in its value, which EMR Serverless cannot be given safely", key)
		}
		parameters = append(parameters, "--conf", key+"="+conf[key])
	}
	return strings.Join(parameters, " "), vcpus, nil
}

var notInTag = regexp.MustCompile(`[^A-Za-z0-9 /_.:=+@-]`)

// tags are what Cost Explorer can group a job's bill by.
func (c *Cluster) tags(t run.Task) map[string]string {
	var policies, groups []string
	for _, group := range t.Groups() {
		groups = append(groups, group.Name)
	}
	for _, step := range t.Steps {
		policies = append(policies, step.Policy)
	}
	tags := map[string]string{
		"icetender:catalog": t.Access.Catalog.Name,
		"icetender:policy":  strings.Join(policies, "+"),
		"icetender:group":   strings.Join(groups, "+"),
		"icetender:trigger": string(t.Trigger),
	}
	if len(t.Tables) == 1 {
		tags["icetender:table"] = t.Tables[0].String()
	}
	maps.Copy(tags, c.settings.Tags)
	maps.DeleteFunc(tags, func(_, value string) bool { return value == "" })
	for key, value := range tags {
		tags[key] = fmt.Sprintf("%.*s", maxTagLength, notInTag.ReplaceAllString(value, "_"))
	}
	return tags
}

// input names the job after its token, so that it can be found without its id.
func (r request) input(token string) *emrserverless.StartJobRunInput {
	return &emrserverless.StartJobRunInput{
		ApplicationId:    &r.Application,
		ExecutionRoleArn: &r.Role,
		ClientToken:      &token,
		Name:             &token,
		JobDriver: &types.JobDriverMemberSparkSubmit{Value: types.SparkSubmit{
			EntryPoint: &r.EntryPoint, EntryPointArguments: r.Arguments, SparkSubmitParameters: &r.Parameters,
		}},
		ConfigurationOverrides: &types.ConfigurationOverrides{MonitoringConfiguration: &types.MonitoringConfiguration{
			S3MonitoringConfiguration: &types.S3MonitoringConfiguration{LogUri: &r.LogURI},
		}},
		ExecutionTimeoutMinutes: &r.TimeoutMinutes,
		Tags:                    r.Tags,
	}
}
