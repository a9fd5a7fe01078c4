package doctor_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"icetender/internal/control/ops/doctor"
	"icetender/internal/model/policy"
	"icetender/internal/testkit/testbed"
)

func TestAStackIsHeldAgainstThePoliciesAndTheAccountsQuotas(t *testing.T) {
	c := newClinic(t, "lake")
	c.table("a", "s3://lake/a", nil)
	c.table("b", "s3://data/b", nil)
	for variable, value := range map[string]string{"AWS_ENDPOINT_URL": c.s3.URL, "AWS_ACCESS_KEY_ID": testbed.AccessKey, "AWS_SECRET_ACCESS_KEY": testbed.SecretKey} {
		t.Setenv(variable, value)
	}
	c.config.Auth["files"] = nil
	c.options.Stack = &doctor.Stack{
		Buckets: []string{"lake"}, Functions: 14, VCPUs: 16,
		FunctionQuota: func(context.Context) (int, error) { return 10, nil },
		VCPUQuota:     func(context.Context) (int, error) { return 0, errors.New("denied") },
	}
	findings := c.want("warning stack [lake.db.b]", "warning quota []", "warning quota []")
	if text := findings[len(findings)-2].Message; !strings.Contains(text, "14 concurrent Lambda executions, but the account has only 10") {
		t.Error(text)
	}
}

// A table bucket of SeaweedFS takes only Iceberg's own kinds of file, in a table's two folders.
func TestOnlyTheFoldersThatThePoliciesWriteToAreProbed(t *testing.T) {
	c := newClinic(t, "lake")
	c.table("a", "s3://lake/a", nil)
	c.s3.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		path := r.URL.Path
		usual := strings.Contains(path, "/data/") && strings.HasSuffix(path, ".parquet") || strings.Contains(path, "/metadata/") && strings.HasSuffix(path, ".avro")
		if r.Method == http.MethodPut && !usual {
			testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		}
		return r.Method == http.MethodPut && !usual
	})
	c.want()
	c.config.Policies = append(c.config.Policies, policy.Policy{Name: "expire", Type: "snapshot-expiry", Attach: []string{"lake"}, Enabled: true})
	c.want("error write [lake.db.a]")
	c.config.Policies[1].Options = policy.Options{"trash": "0s"}
	c.want()
}
