package config

import (
	"maps"
	"slices"
	"sync"
)

// settings are the catalog properties that hold no credential, as PyIceberg spells them.
var settings = withAWS(map[string]string{
	"uri":                         "A REST catalog's address, or a SQL catalog's database.",
	"warehouse":                   "A REST catalog's warehouse name, or the folder or bucket that holds the tables.",
	"name":                        "The catalog name in a SQL catalog's rows. The default is this catalog's key.",
	"prefix":                      "A REST catalog's path prefix, if its server does not supply one.",
	"scope":                       "The OAuth2 scope.",
	"audience":                    "The OAuth2 audience.",
	"resource":                    "The OAuth2 resource.",
	"oauth2-server-uri":           "Where OAuth2 tokens come from, if not from the catalog itself.",
	"user":                        "A SQL catalog's database user.",
	"rest.sigv4-enabled":          "Sign requests to a REST catalog with AWS credentials.",
	"rest.signing-region":         "The Region for SigV4.",
	"rest.signing-name":           "The service name for SigV4, such as glue or s3tables.",
	"ssl.cabundle":                "A file of certificates to trust.",
	"ssl.client.cert":             "A file with the client's certificate.",
	"ssl.client.key":              "A file with the client's key.",
	"glue.id":                     "The account id of the Glue catalog, if not the caller's.",
	"glue.endpoint":               "Another address for Glue.",
	"glue.skip-archive":           "Do not keep Glue's old table versions.",
	"glue.max-retries":            "How many times a call to Glue is tried.",
	"s3.endpoint":                 "Another address for S3.",
	"s3.anonymous":                "Reach S3 without credentials.",
	"s3.force-virtual-addressing": "Put the bucket in the host name even with s3.endpoint.",
	"s3.path-style-access":        "Put the bucket in the path.",
	"s3.proxy-uri":                "A proxy for S3.",
	"s3.connect-timeout":          "Seconds to wait for a connection to S3.",
	"s3.request-timeout":          "Seconds to wait for a reply from S3.",
	"s3.sse.type":                 "How new files are encrypted.",
}, map[string]string{
	"region":            "The AWS Region.",
	"profile-name":      "A profile in ~/.aws/config.",
	"role-arn":          "A role to assume.",
	"role-session-name": "The session name for the role.",
	"external-id":       "The external id for the role.",
})

// credentials are the properties that only an auth profile may hold.
var credentials = withAWS(map[string]string{
	"credential": "An OAuth2 client, as id:secret.",
	"token":      "A bearer token.",
	"password":   "A SQL catalog's database password.",
	"s3.sse.key": "The key for s3.sse.type.",
}, map[string]string{
	"access-key-id":     "An AWS access key's id.",
	"secret-access-key": "An AWS access key's secret.",
	"session-token":     "An AWS session token.",
})

// harmlessKeys matter only to PyIceberg. They are common in its files, and are ignored here.
var harmlessKeys = []string{"py-io-impl", "init_catalog_tables", "echo", "pool_pre_ping", "s3.resolve-region", "glue.retry-mode"}

// otherKeys are accepted without a warning: the harmless keys, and older or Java spellings that the catalogs read.
var otherKeys = slices.Concat(harmlessKeys, []string{"rest.authorization-url", "jdbc.user", "jdbc.password"})

// withAWS adds the keys that can be set for Glue, for S3, or with client for both.
func withAWS(docs, shared map[string]string) map[string]string {
	for key, doc := range shared {
		docs["glue."+key], docs["s3."+key], docs["client."+key] = doc+" For Glue.", doc+" For S3.", doc+" For every AWS service."
	}
	return docs
}

var (
	settingKeys    = sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(settings)) })
	credentialKeys = sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(credentials)) })
)
