package aws

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"icetender/internal/control"
	"icetender/internal/control/supervisor"
	"icetender/internal/engine/spark/emr"
)

// Limits converts the stack's parameters to the control plane's settings.
func (s Settings) Limits() control.Settings {
	limits := control.DefaultSettings()
	limits.NativeMaxBytes = s.NativeMaxBytes
	limits.MaxSparkJobs, limits.MaxSparkVCPUs = cmp.Or(s.Spark.MaxJobs, limits.MaxSparkJobs), cmp.Or(s.Spark.MaxVCPUs, limits.MaxSparkVCPUs)
	return limits
}

// Cluster is the stack's EMR Serverless application, unless Spark is left out.
func (s *Stack) Cluster() supervisor.Cluster {
	if s.Spark.Application == "" {
		return supervisor.NoSpark{}
	}
	return emr.New(s.AWS, emr.Settings{
		ApplicationID: s.Spark.Application, RoleARN: s.Spark.Role, Bucket: s.Bucket, InVPC: s.Spark.VPC,
		Env: s.JobEnv(), Tags: map[string]string{"icetender:stack": s.Name},
	})
}

// DataAccount is the account of the Glue catalogs that name none. It is the data role's account, or else the stack's.
func (s Settings) DataAccount() string {
	if role, err := arn.Parse(s.DataRole); err == nil {
		return role.AccountID
	}
	return s.Account
}
