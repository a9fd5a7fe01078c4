package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"

	"icetender/internal/control/ops/doctor"
)

// otherFunctions is how many functions a stack can run at once beside those that WorkerConcurrency limits, which are
// its two kinds of worker and the dispatch of commits. They are two of expand, two of dispatch, and one each of tick,
// reconcile, settle and commit. Only a burst of commits takes more.
const otherFunctions = 8

// stackForDoctor describes the stack in use. It is here so that no function links these clients.
func (a *app) stackForDoctor() *doctor.Stack {
	s := a.stack
	described := &doctor.Stack{Functions: otherFunctions + 3*s.WorkerConcurrency}
	if s.DataRole == "" && s.CatalogPolicy == "" {
		described.Buckets, described.Databases = s.DataBuckets, s.GlueDatabases
	}
	if s.Spark.Application != "" {
		described.VCPUs = s.Spark.MaxVCPUs
	}
	described.FunctionQuota = func(ctx context.Context) (int, error) {
		out, err := lambda.NewFromConfig(s.AWS).GetAccountSettings(ctx, &lambda.GetAccountSettingsInput{})
		if err != nil {
			return 0, err
		} else if out.AccountLimit == nil {
			return 0, errors.New("the answer has no limit")
		}
		return int(aws.ToInt32(out.AccountLimit.UnreservedConcurrentExecutions)), nil
	}
	described.VCPUQuota = func(ctx context.Context) (int, error) {
		in := &servicequotas.ListServiceQuotasInput{ServiceCode: new("emr-serverless")}
		for pages := servicequotas.NewListServiceQuotasPaginator(servicequotas.NewFromConfig(s.AWS), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return 0, err
			}
			for _, quota := range page.Quotas {
				if strings.Contains(aws.ToString(quota.QuotaName), "concurrent vCPUs") {
					return int(aws.ToFloat64(quota.Value)), nil
				}
			}
		}
		return 0, errors.New("the list of quotas lacks it")
	}
	return described
}
