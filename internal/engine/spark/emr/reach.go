package emr

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"icetender/internal/model/policy"
)

// Unreachable says why a job in the given Region could not reach a catalog or its files, or returns "".
// Without a VPC, a job reaches a few AWS services in its own Region and nothing else.
func Unreachable(catalog policy.Catalog, region string, inVPC bool) string {
	if why := catalog.Traits().NotOnEMR; why != "" {
		return why
	}
	if p := catalog.Properties; p["ssl.cabundle"] != "" || p["ssl.client.cert"] != "" {
		return "a Spark job cannot use the catalog's ssl.cabundle or ssl.client.cert"
	}
	if scheme, _, remote := strings.Cut(catalog.Properties["warehouse"], "://"); remote && !strings.HasPrefix(strings.ToLower(scheme), "s3") && scheme != "file" {
		return "EMR Serverless has no library for files under " + scheme + "://"
	}
	if inVPC {
		return ""
	}
	const advice = "without a VPC, EMR Serverless reaches only S3 and Glue in %s, so it cannot reach %s. Set SparkSubnetIds and SecurityGroupIds to give it a VPC"
	p := catalog.Properties
	for _, other := range []string{cmp.Or(p["glue.region"], p["client.region"]), p["s3.region"]} {
		if other != "" && other != region {
			return fmt.Sprintf(advice, region, other)
		}
	}
	own := []string{"glue." + region + ".amazonaws.com", "s3." + region + ".amazonaws.com"}
	for _, key := range []string{"uri", "oauth2-server-uri", "glue.endpoint", "s3.endpoint"} {
		if p[key] == "" {
			continue
		}
		if address, err := url.Parse(p[key]); err != nil || !slices.Contains(own, strings.TrimSuffix(address.Hostname(), ".cn")) {
			return fmt.Sprintf(advice, region, "the catalog's "+key)
		}
	}
	return ""
}
