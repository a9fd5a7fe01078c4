package doctor

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"icetender/internal/model/policy"
)

// Stack is what a stack on AWS may reach, and how much of the account it may use.
type Stack struct {
	// Buckets and Databases are its parameters. They are nil if its roles may reach more than those.
	Buckets, Databases []string
	// Functions is the most that its queues and schedules run at once. VCPUs is that of its Spark jobs, or 0.
	Functions, VCPUs int
	// FunctionQuota and VCPUQuota ask AWS for the account's limits.
	FunctionQuota, VCPUQuota func(context.Context) (int, error)
}

// checkReach finds the tables that these credentials can read, but the stack's roles cannot.
func (v *visit) checkReach(tables []examined, auth policy.Auth) {
	if v.Stack == nil {
		return
	}
	// A REST catalog may vend credentials, and keys of the user's own are not the stack's.
	ownKeys := func(service string) bool {
		return auth[service+".access-key-id"]+auth["client.access-key-id"]+v.catalog.Properties[service+".endpoint"] != ""
	}
	severity, buckets, databases := Error, map[string][]string{}, map[string][]string{}
	if v.catalog.Kind == policy.REST {
		severity = Warning
	}
	for _, t := range tables {
		for _, folder := range t.folders {
			bucket, onS3 := strings.CutPrefix(storeOf(folder), "s3://")
			if onS3 && v.Stack.Buckets != nil && !ownKeys("s3") && !inTableBucket(folder) && (!slices.Contains(v.Stack.Buckets, bucket) || specialBucket(bucket)) {
				buckets[bucket] = slices.Compact(append(buckets[bucket], t.name.String()))
			}
		}
		database := t.name.Namespace[0]
		if v.catalog.Kind == policy.Glue && v.Stack.Databases != nil && !ownKeys("glue") && !slices.ContainsFunc(v.Stack.Databases, func(pattern string) bool {
			matches, _ := path.Match(pattern, database)
			return matches
		}) {
			databases[database] = append(databases[database], t.name.String())
		}
	}
	for _, bucket := range slices.Sorted(maps.Keys(buckets)) {
		if specialBucket(bucket) {
			v.add(severity, "stack", buckets[bucket], "Grant access to it through CatalogPolicyArn.", "DataBuckets cannot grant access to %s, which is a directory bucket or an access point", bucket)
		} else {
			v.add(severity, "stack", buckets[bucket], "Add it to the stack's DataBuckets, unless the catalog vends credentials for it.", "the stack may not use the bucket %s", bucket)
		}
	}
	for _, database := range slices.Sorted(maps.Keys(databases)) {
		v.add(Error, "stack", databases[database], "Add it to the stack's GlueDatabases.", "the stack may not use the Glue database %s", database)
	}
}

func specialBucket(bucket string) bool {
	return strings.HasSuffix(bucket, "--x-s3") || strings.HasSuffix(bucket, "-s3alias")
}

func (s *Stack) checkQuotas(ctx context.Context) []Finding {
	v := new(visit)
	for _, q := range []struct {
		what, action, parameter string
		needs                   int
		ask                     func(context.Context) (int, error)
	}{
		{"concurrent Lambda executions", "lambda:GetAccountSettings", "WorkerConcurrency", s.Functions, s.FunctionQuota},
		{"EMR Serverless vCPUs", "servicequotas:ListServiceQuotas", "SparkMaxVcpus", s.VCPUs, s.VCPUQuota},
	} {
		if q.needs == 0 {
			continue
		}
		switch quota, err := q.ask(ctx); {
		case err != nil:
			v.add(Warning, "quota", nil, "Allow "+q.action+" and check again, or look in Service Quotas.", "could not read the account's quota of %s: %v", q.what, err)
		case quota < q.needs:
			v.add(Warning, "quota", nil, "Ask AWS for a higher quota, or lower "+q.parameter+".", "the stack can use %d %s, but the account has only %d", q.needs, q.what, quota)
		default:
			v.add(OK, "quota", nil, "", "the stack can use %d %s, and the account has %d", q.needs, q.what, quota)
		}
	}
	return v.findings
}
