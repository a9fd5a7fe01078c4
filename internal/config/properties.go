package config

import (
	"maps"
	"regexp"
	"slices"
	"sync"
)

// settings are the catalog properties that hold no credential, as PyIceberg spells them.
var settings = withAWS(map[string]string{
	"uri":                              "A REST catalog's or a Hive Metastore's address, or a SQL catalog's database.",
	"warehouse":                        "A REST catalog's warehouse name, or the folder or bucket that holds the tables.",
	"name":                             "The catalog name in a SQL catalog's rows. The default is this catalog's key.",
	"prefix":                           "A REST catalog's path prefix, if its server does not supply one.",
	"scope":                            "The OAuth2 scope.",
	"audience":                         "The OAuth2 audience.",
	"resource":                         "The OAuth2 resource.",
	"oauth2-server-uri":                "Where OAuth2 tokens come from, if not from the catalog itself.",
	"user":                             "A SQL catalog's database user.",
	"rest.sigv4-enabled":               "Sign requests to a REST catalog with AWS credentials.",
	"rest.signing-region":              "The Region for SigV4.",
	"rest.signing-name":                "The service name for SigV4, such as glue or s3tables.",
	"ssl.cabundle":                     "A file of certificates to trust.",
	"ssl.client.cert":                  "A file with the client's certificate.",
	"ssl.client.key":                   "A file with the client's key.",
	"glue.id":                          "The account id of the Glue catalog, if not the caller's.",
	"glue.endpoint":                    "Another address for Glue.",
	"glue.skip-archive":                "Do not keep Glue's old table versions.",
	"glue.max-retries":                 "How many times a call to Glue is tried.",
	"s3.endpoint":                      "Another address for S3.",
	"s3.anonymous":                     "Reach S3 without credentials.",
	"s3.force-virtual-addressing":      "Put the bucket in the host name even with s3.endpoint.",
	"s3.path-style-access":             "Put the bucket in the path.",
	"s3.proxy-uri":                     "A proxy for S3.",
	"s3.connect-timeout":               "Seconds to wait for a connection to S3.",
	"s3.request-timeout":               "Seconds to wait for a reply from S3.",
	"s3.sse.type":                      "How new files are encrypted.",
	"s3.remote-signing-enabled":        "Let a REST catalog sign the requests to S3. The default is to do so if it offers, unless you give keys.",
	"ugi":                              "The user and groups for a Hive Metastore, as user:group.",
	"hive.metastore.use.SSL":           "Reach a Hive Metastore over TLS.",
	"iceberg.engine.hive.lock-enabled": "Lock a table in a Hive Metastore for each commit, unless its engine.hive.lock-enabled says otherwise.",
	"gcs.service.host":                 "Another address for Google Cloud Storage.",
	"gcs.no-auth":                      "Reach Google Cloud Storage without credentials.",
	"gcs.user-project":                 "The project that pays for requests to a bucket with Requester Pays.",
	"gcs.kms-key-name":                 "The Cloud KMS key for new files.",
	"adls.account-name":                "The Azure storage account that adls.account-key belongs to, and that of paths which name none.",
	"adls.account-host":                "Another host for that account's Blob endpoint.",
	"adls.blob-storage-authority":      "Another host and port for the Blob endpoint, or a domain that starts with a dot.",
	"adls.blob-storage-scheme":         "http or https, for adls.blob-storage-authority.",
	"adls.tenant-id":                   "The Microsoft Entra tenant.",
	"adls.client-id":                   "The Microsoft Entra application that adls.client-secret belongs to.",
}, map[string]string{
	"region":            "The AWS Region.",
	"profile-name":      "A profile in ~/.aws/config.",
	"role-arn":          "A role to assume.",
	"role-session-name": "The session name for the role.",
	"external-id":       "The external id for the role.",
})

// credentials are the properties that only an auth profile may hold.
var credentials = withAWS(map[string]string{
	"credential":             "An OAuth2 client, as id:secret.",
	"token":                  "A bearer token.",
	"password":               "A SQL catalog's database password.",
	"s3.sse.key":             "The key for s3.sse.type.",
	"gcs.oauth2.token":       "An access token for Google Cloud Storage.",
	"adls.account-key":       "An Azure storage account's key.",
	"adls.sas-token":         "A shared access signature for Azure.",
	"adls.connection-string": "An Azure storage account's connection string.",
	"adls.client-secret":     "A Microsoft Entra application's secret.",
	"adls.token":             "An access token for Azure.",
}, map[string]string{
	"access-key-id":     "An AWS access key's id.",
	"secret-access-key": "An AWS access key's secret.",
	"session-token":     "An AWS session token.",
})

// harmlessKeys matter only to PyIceberg. They are common in its files, and are ignored here.
var harmlessKeys = []string{"py-io-impl", "init_catalog_tables", "echo", "pool_pre_ping", "s3.resolve-region", "glue.retry-mode",
	"gcs.project-id", "gcs.oauth2.token-expires-at", "adls.dfs-storage-authority", "adls.dfs-storage-scheme", "hive.hive2-compatible"}

// otherKeys are accepted without a warning: the harmless keys, and older or Java spellings that the catalogs read.
var otherKeys = slices.Concat(harmlessKeys, []string{"rest.authorization-url", "jdbc.user", "jdbc.password",
	"hive.kerberos-authentication", "s3.signer", "s3.signer.uri", "s3.signer.endpoint", "adls.auth.shared-key.account.name", "adls.auth.shared-key.account.key"})

// keyFamily matches the keys that end in a name of the user's choice: a header's, or a storage account's.
var keyFamily = regexp.MustCompile(`^(header|adls\.sas-token|adls\.connection-string)\.`)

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
