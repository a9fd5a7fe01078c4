package spark

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/model/policy"
)

// javaCatalog is a catalog as Iceberg's Java library takes it. It holds secrets.
type javaCatalog struct {
	Name       string            `json:"name"`
	Properties map[string]string `json:"properties"`
	JDBCDriver string            `json:"jdbcDriver,omitempty"`
	// System holds the JVM's own properties, the only way to give Glue's client a key.
	System map[string]string `json:"system,omitempty"`
}

// sameInJava matches the properties that PyIceberg and Java spell alike. None names a class to load.
var sameInJava = regexp.MustCompile(`^(uri|warehouse|prefix|token|credential|scope|audience|resource|oauth2-server-uri|header\..+|` +
	`rest\.signing-(name|region)|glue\.(id|endpoint)|s3\.(endpoint|path-style-access|remote-signing-enabled|sse\.(type|key))|` +
	`gcs\.(project-id|service\.host|no-auth|user-project|kms-key-name|oauth2\.token(-expires-at)?)|` +
	`adls\.(token|(sas-token|connection-string)\..+|auth\.shared-key\.account\.(name|key)))$`)

// translators has an entry for each of policy.CatalogKinds. Each names the service whose role Spark should assume.
var translators = map[string]func(j *javaCatalog, p map[string]string, secrets *secret.Resolver) (signer string, err error){
	policy.Glue: (*javaCatalog).glue, policy.Hive: (*javaCatalog).hive, policy.REST: (*javaCatalog).rest, policy.SQL: (*javaCatalog).sql,
}

// translate gives a catalog's resolved properties the names that Java uses, so that Spark reaches it as the native engine does.
func translate(config policy.Catalog, p map[string]string, secrets *secret.Resolver) (javaCatalog, error) {
	java := javaCatalog{Name: config.Name, Properties: map[string]string{"io-impl": "org.apache.iceberg.io.ResolvingFileIO"}}
	for key, value := range p {
		if sameInJava.MatchString(key) {
			java.set(key, value)
		}
	}
	java.storage(p)
	translator, known := translators[config.Kind]
	if !known {
		return javaCatalog{}, fmt.Errorf("a Spark job cannot open a catalog of type %q", config.Kind)
	}
	signer, err := translator(&java, p, secrets)
	if err != nil {
		return javaCatalog{}, err
	}
	return java, java.role(p, signer)
}

// set sets a property, unless it already has a value or the new value is empty.
func (j *javaCatalog) set(key, value string) {
	if value != "" && j.Properties[key] == "" {
		j.Properties[key] = value
	}
}

// aws reads a service's own property, or else the client.* property of the same name.
func aws(p map[string]string, service, key string) string {
	return cmp.Or(p[service+"."+key], p["client."+key])
}

func (j *javaCatalog) keys(p map[string]string, service string) {
	for _, key := range []string{"access-key-id", "secret-access-key", "session-token"} {
		j.set(service+"."+key, aws(p, service, key))
	}
}

func (j *javaCatalog) storage(p map[string]string) {
	j.keys(p, "s3")
	if account := p["adls.account-name"]; account != "" {
		j.set("adls.sas-token."+account+".dfs.core.windows.net", p["adls.sas-token"])
		j.set("adls.connection-string."+account+".dfs.core.windows.net", p["adls.connection-string"])
		if j.set("adls.auth.shared-key.account.key", p["adls.account-key"]); p["adls.account-key"] != "" {
			j.set("adls.auth.shared-key.account.name", account)
		}
	}
	// Java has one Region for all its clients, so S3's must be free to follow a bucket to another.
	j.set("client.region", cmp.Or(p["glue.region"], aws(p, "s3", "region"), p["rest.signing-region"], os.Getenv("AWS_REGION")))
	j.set("http-client.proxy-endpoint", aws(p, "s3", "proxy-uri"))
	endpoint := cmp.Or(p["s3.endpoint"], os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint == "" {
		j.set("s3.cross-region-access-enabled", "true")
		return
	}
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	j.Properties["s3.endpoint"] = endpoint
	if !strings.EqualFold(p["s3.force-virtual-addressing"], "true") {
		j.set("s3.path-style-access", "true")
	}
}

func (j *javaCatalog) glue(p map[string]string, _ *secret.Resolver) (string, error) {
	j.set("catalog-impl", "org.apache.iceberg.aws.glue.GlueCatalog")
	j.set("glue.skip-name-validation", "true")
	if id := aws(p, "glue", "access-key-id"); id != "" {
		j.System = map[string]string{"aws.accessKeyId": id, "aws.secretAccessKey": aws(p, "glue", "secret-access-key")}
		if token := aws(p, "glue", "session-token"); token != "" {
			j.System["aws.sessionToken"] = token
		}
	}
	return "glue", nil
}

func (j *javaCatalog) hive(map[string]string, *secret.Resolver) (string, error) {
	j.set("catalog-impl", "org.apache.iceberg.hive.HiveCatalog")
	return "s3", nil
}

func (j *javaCatalog) rest(p map[string]string, _ *secret.Resolver) (string, error) {
	j.set("catalog-impl", "org.apache.iceberg.rest.RESTCatalog")
	j.set("oauth2-server-uri", p["rest.authorization-url"])
	if p["credential"] != "" {
		j.set("oauth2-server-uri", strings.TrimSuffix(p["uri"], "/")+"/v1/oauth/tokens")
		// Java renews a token by exchanging it, which few servers other than Iceberg's own support.
		j.set("token-exchange-enabled", "false")
	}
	j.set("header.X-Iceberg-Access-Delegation", "vended-credentials")
	switch {
	case strings.EqualFold(p["rest.sigv4-enabled"], "true"):
		j.set("rest.auth.type", "sigv4")
		j.set("rest.signing-region", cmp.Or(aws(p, "rest", "region"), os.Getenv("AWS_REGION")))
		j.keys(p, "rest")
		return "rest", nil
	case p["credential"] != "" || p["token"] != "":
		j.set("rest.auth.type", "oauth2")
	}
	return "s3", nil
}

func (j *javaCatalog) sql(p map[string]string, secrets *secret.Resolver) (string, error) {
	return "s3", j.jdbc(p, secrets)
}

func (j *javaCatalog) jdbc(p map[string]string, secrets *secret.Resolver) error {
	j.Name = cmp.Or(p["name"], j.Name)
	j.set("catalog-impl", "org.apache.iceberg.jdbc.JdbcCatalog")
	j.set("jdbc.init-catalog-tables", "false")
	j.set("warehouse", "unused") // Java requires a warehouse, though only for creating tables
	j.set("jdbc.user", cmp.Or(p["user"], p["jdbc.user"]))
	j.set("jdbc.password", cmp.Or(p["password"], p["jdbc.password"]))
	uri, isJDBC := strings.CutPrefix(p["uri"], "jdbc:")
	scheme, rest, _ := strings.Cut(uri, ":")
	if strings.HasPrefix(strings.ToLower(scheme), "sqlite") {
		if !isJDBC {
			rest = strings.TrimPrefix(rest, "///")
		}
		path, _, _ := strings.Cut(rest, "?")
		j.JDBCDriver, j.Properties["uri"], j.Properties["jdbc.busy_timeout"] = "org.sqlite.JDBC", "jdbc:sqlite:"+path, "30000"
		return nil
	}
	dialect, driver := "postgresql", "org.postgresql.Driver"
	if !strings.HasPrefix(strings.ToLower(scheme), "postgres") {
		dialect, driver = "mysql", "com.mysql.cj.jdbc.Driver"
	}
	address, err := url.Parse(dialect + ":" + rest)
	if err != nil {
		// The parser's error would repeat the uri, and any password in it.
		return fmt.Errorf("the catalog's uri is not of the form %s://user@host:port/database; percent-encode any special characters", dialect)
	}
	password, _ := address.User.Password()
	secrets.Hide(password)
	j.set("jdbc.user", address.User.Username())
	j.set("jdbc.password", password)
	address.User = nil
	j.JDBCDriver, j.Properties["uri"] = driver, "jdbc:"+address.String()
	return nil
}

// role has Java assume the role that the native engine would, for the files and for the service that signs.
func (j *javaCatalog) role(p map[string]string, signer string) error {
	of := func(service string) string {
		role := aws(p, service, "role-arn")
		if aws(p, service, "access-key-id") == "" {
			role = cmp.Or(role, os.Getenv(s3.DataRoleEnv))
		}
		if role == "none" {
			return ""
		}
		return role
	}
	role := of("s3")
	if of(signer) != role {
		return errors.New("a Spark job can assume only one role, but the catalog and its files have different ones. Set client.role-arn in place of a role for each service")
	}
	if role != "" {
		j.set("client.factory", "org.apache.iceberg.aws.AssumeRoleAwsClientFactory")
		j.set("client.assume-role.arn", role)
		j.set("client.assume-role.region", j.Properties["client.region"])
		j.set("client.assume-role.external-id", aws(p, "s3", "external-id"))
		j.set("client.assume-role.session-name", cmp.Or(aws(p, "s3", "role-session-name"), "icetender"))
	}
	return nil
}
