package aws

import (
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"icetender/internal/control"
	"icetender/internal/engine/spark/emr"
)

// Limits are the stack's parameters as the control plane takes them.
func (s Settings) Limits() control.Settings {
	return control.Settings{NativeMaxBytes: s.NativeMaxBytes, MaxSparkJobs: s.Spark.MaxJobs, MaxSparkVCPUs: s.Spark.MaxVCPUs}
}

// Cluster is the stack's EMR Serverless application, or nil where Spark is left out.
func (s *Stack) Cluster() control.Cluster {
	if s.Spark.Application == "" {
		return nil
	}
	return emr.New(s.AWS, emr.Settings{
		ApplicationID: s.Spark.Application, RoleARN: s.Spark.Role, Bucket: s.Bucket, InVPC: s.Spark.VPC,
		Env: s.JobEnv(), Tags: map[string]string{"icetender:stack": s.Name},
	})
}

// DataAccount owns the Glue catalogs that name no account: the data role's, or else the stack's.
func (s Settings) DataAccount() string {
	if role, err := arn.Parse(s.DataRole); err == nil {
		return role.AccountID
	}
	return s.Account
}
