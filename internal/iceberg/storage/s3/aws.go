package s3

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"icetender/internal/iceberg/storage"
)

// DataRoleEnv names a role to assume for catalogs and files whose properties name no role or key.
const DataRoleEnv = "ICETENDER_DATA_ROLE_ARN"

// NoRole, as a role-arn, keeps the process's own credentials whatever DataRoleEnv says.
const NoRole = "none"

// idleConnections is enough for every reader, uploader and lister of a run to keep its own.
const idleConnections = 256

// AWSConfig builds the SDK's configuration for "s3", "glue" or "rest". A property with that prefix
// wins over its client.* twin, and both win over the SDK's own sources.
func AWSConfig(ctx context.Context, properties map[string]string, service string) (aws.Config, error) {
	get := func(key string) string { return cmp.Or(properties[service+"."+key], properties["client."+key]) }
	client, err := httpClient(service, get)
	if err != nil {
		return aws.Config{}, err
	}
	options := []func(*config.LoadOptions) error{
		config.WithHTTPClient(client),
		config.WithLogger(logging.Nop{}),
		config.WithRegion(get("region")),
		config.WithSharedConfigProfile(get("profile-name")),
	}
	role := get("role-arn")
	switch id, key := get("access-key-id"), get("secret-access-key"); {
	case id != "" && key != "":
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, key, get("session-token"))))
	case id != "" || key != "":
		return aws.Config{}, fmt.Errorf("set both %[1]s.access-key-id and %[1]s.secret-access-key, or neither", service)
	default:
		role = cmp.Or(role, os.Getenv(DataRoleEnv))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return aws.Config{}, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if role != "" && role != NoRole {
		tokens := sts.NewFromConfig(cfg, func(o *sts.Options) { o.Region = cmp.Or(o.Region, defaultRegion) })
		assumed := stscreds.NewAssumeRoleProvider(tokens, role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(get("role-session-name"), "icetender")
			o.Duration = time.Hour
			if id := get("external-id"); id != "" {
				o.ExternalID = &id
			}
		})
		cfg.Credentials = aws.NewCredentialsCache(assumed, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = storage.RenewEarly })
	}
	return cfg, nil
}

func httpClient(service string, get func(string) string) (*awshttp.BuildableClient, error) {
	timeouts := map[string]time.Duration{"connect-timeout": 5 * time.Second, "request-timeout": time.Minute}
	for key := range timeouts {
		if text := get(key); text != "" {
			seconds, err := strconv.ParseFloat(text, 64)
			if err != nil || seconds <= 0 {
				return nil, fmt.Errorf("%s.%s is %q: write a number of seconds", service, key, text)
			}
			timeouts[key] = time.Duration(seconds * float64(time.Second))
		}
	}
	proxy := http.ProxyFromEnvironment
	if text := get("proxy-uri"); text != "" {
		address, err := url.Parse(text)
		if err != nil {
			// The parser's error would repeat the address, and any password in it.
			return nil, fmt.Errorf("%s.proxy-uri is not a URL", service)
		}
		proxy = http.ProxyURL(address)
	}
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = timeouts["connect-timeout"] }).
		WithTransportOptions(func(t *http.Transport) {
			t.Proxy = proxy
			t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
			t.ResponseHeaderTimeout = timeouts["request-timeout"]
		}), nil
}
