// Package azure is the storage driver for Azure Blob Storage and Data Lake Storage. It reaches both through the Blob
// endpoint, which every account has.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"icetender/internal/iceberg/storage"
)

const (
	keySAS       = "adls.sas-token"
	keyAuthority = "adls.blob-storage-authority"
	keyScheme    = "adls.blob-storage-scheme"
)

// Driver is configured by the adls.* properties.
var Driver = storage.Driver{
	Schemes: []string{"abfs", "abfss", "wasb", "wasbs"},
	Open: func(properties map[string]string) storage.Store {
		options := azcore.ClientOptions{
			Transport: &http.Client{Transport: storage.NewTransport()},
			Retry:     policy.RetryOptions{MaxRetries: 5, RetryDelay: 200 * time.Millisecond, MaxRetryDelay: 30 * time.Second},
		}
		signIn := sync.OnceValues(func() (azcore.TokenCredential, error) { return entraCredential(properties) })
		return &store{options: options, signIn: signIn, properties: properties}
	},
	NewIdentifier: func() storage.Identifier { return identity },
}

// domains are those of Azure's clouds. A table's metadata must not be able to send credentials to any other host.
var domains = []string{"core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn", "fabric.microsoft.com"}

type store struct {
	options    azcore.ClientOptions
	signIn     func() (azcore.TokenCredential, error)
	properties map[string]string
	grants     *storage.Grants
	// clients has a *container.Client for each container's address.
	clients sync.Map
}

func (s *store) ForTable(vended storage.Vended) storage.Store {
	return &store{options: s.options, signIn: s.signIn, properties: vended.Over(s.properties, keyAuthority, keyScheme), grants: vended.GrantsWith(keySAS, identity)}
}

func (*store) Region(string) string { return "" }

func (s *store) Check(path string) error {
	at, err := parse(path)
	if err == nil && at.name == "" {
		return fmt.Errorf("%s names a container, not a file", path)
	}
	return err
}

func entraCredential(p map[string]string) (azcore.TokenCredential, error) {
	switch {
	case p["adls.token"] != "":
		return fixedToken(p["adls.token"]), nil
	case p["adls.client-secret"] != "":
		return azidentity.NewClientSecretCredential(p["adls.tenant-id"], p["adls.client-id"], p["adls.client-secret"], nil)
	}
	return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{TenantID: p["adls.tenant-id"]})
}

type fixedToken string

func (t fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// account is where one storage account is, and the key or the signature that the properties have for it.
type account struct{ name, domain, endpoint, key, sas string }

// forAccount reads a property that may have the account's name or one of its hosts after a dot.
func forAccount(p map[string]string, key, name, domain string) string {
	return cmp.Or(p[key+"."+name+".dfs."+domain], p[key+"."+name+".blob."+domain], p[key+"."+name])
}

func (s *store) accountOf(at location) (a account, err error) {
	p, stated := s.properties, map[string]string{}
	for setting := range strings.SplitSeq(cmp.Or(forAccount(p, "adls.connection-string", at.account, at.domain), p["adls.connection-string"]), ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(setting), "=")
		stated[key] = value
	}
	own := strings.ToLower(cmp.Or(p["adls.account-name"], p["adls.auth.shared-key.account.name"], stated["AccountName"]))
	a = account{name: cmp.Or(at.account, own), domain: cmp.Or(at.domain, stated["EndpointSuffix"], domains[0])}
	if own == "" || own == a.name {
		a.key = cmp.Or(p["adls.account-key"], p["adls.auth.shared-key.account.key"], stated["AccountKey"])
		a.sas, a.endpoint = cmp.Or(p[keySAS], stated["SharedAccessSignature"]), stated["BlobEndpoint"]
		if host := p["adls.account-host"]; host != "" {
			a.endpoint = "https://" + host
		}
	}
	a.sas = cmp.Or(forAccount(p, keySAS, a.name, a.domain), a.sas)
	switch scheme, authority := cmp.Or(p[keyScheme], "https")+"://", p[keyAuthority]; {
	case a.name == "":
		return a, errors.New("the path names no storage account, so set adls.account-name")
	case a.endpoint != "":
	case strings.HasPrefix(authority, "."):
		a.endpoint = scheme + a.name + authority
	case authority != "":
		a.endpoint = scheme + authority + "/" + a.name
	case slices.Contains(domains, a.domain) && url.QueryEscape(a.name) == a.name:
		a.endpoint = "https://" + a.name + ".blob." + a.domain
	default:
		return a, fmt.Errorf("the host is not one of Azure's, so set %s if you trust it", keyAuthority)
	}
	return a, nil
}

// signature adds a shared access signature to each request as it is sent. It is then in no client's address, and a
// long upload outlives the one that it began with.
type signature struct {
	store *store
	account
}

// about is the key under which a request's context has the path that it is about.
type about struct{}

func (s *store) sasFor(ctx context.Context, path string, a account) (string, *storage.Grant, error) {
	grant, err := s.grants.Covering(ctx, path)
	if grant != nil {
		a.sas = cmp.Or(forAccount(grant.Properties, keySAS, a.name, a.domain), grant.Properties[keySAS], a.sas)
	}
	sas := strings.TrimPrefix(strings.TrimSpace(a.sas), "?")
	if _, malformed := url.ParseQuery(sas); malformed != nil || strings.ContainsFunc(sas, unicode.IsControl) {
		return "", nil, fmt.Errorf("%w: the shared access signature is not a URL's query", fs.ErrPermission)
	}
	return sas, grant, err
}

func (s signature) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	path, _ := raw.Context().Value(about{}).(string)
	query := raw.URL.RawQuery
	for renewed := false; ; renewed = true {
		sas, grant, err := s.store.sasFor(raw.Context(), path, s.account)
		if err != nil {
			return nil, err
		}
		raw.URL.RawQuery = strings.TrimPrefix(query+"&"+sas, "&")
		response, err := request.Next()
		// Azure has no code of its own for a signature that has expired.
		if err != nil || renewed || grant == nil || response.StatusCode != http.StatusForbidden {
			return response, err
		}
		_ = response.Body.Close()
		s.store.grants.Lapse(grant)
		if err := request.RewindBody(); err != nil {
			return nil, err
		}
	}
}

func (s *store) client(ctx context.Context, at location) (*container.Client, error) {
	a, err := s.accountOf(at)
	if err != nil {
		return nil, err
	}
	sas, _, err := s.sasFor(ctx, at.path, a)
	if err != nil {
		return nil, err
	}
	address := strings.TrimRight(a.endpoint, "/") + "/" + url.PathEscape(at.container)
	key := fmt.Sprint(address, sas != "")
	if known, ok := s.clients.Load(key); ok {
		return known.(*container.Client), nil
	}
	client, err := s.connect(address, a, sas != "")
	if err == nil {
		s.clients.Store(key, client)
	}
	return client, err
}

func (s *store) connect(address string, a account, signed bool) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: s.options}
	if signed {
		options.PerRetryPolicies = []policy.Policy{signature{s, a}}
		return container.NewClientWithNoCredential(address, options)
	}
	if a.key != "" {
		key, err := container.NewSharedKeyCredential(a.name, a.key)
		if err != nil {
			return nil, errors.New("the account's key is not in Base64")
		}
		return container.NewClientWithSharedKeyCredential(address, key, options)
	}
	credential, err := s.signIn()
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// call makes a request about a path. The SDK repeats it after a failure that may pass.
func (s *store) call(ctx context.Context, verb, path string, request func(context.Context, *container.Client, location) error) error {
	at, err := parse(path)
	if err != nil {
		return err
	}
	client, err := s.client(ctx, at)
	if err == nil {
		err = request(context.WithValue(ctx, about{}, path), client, at)
	}
	if err != nil {
		return &fs.PathError{Op: verb, Path: path, Err: explain(err)}
	}
	return nil
}

// explain turns the SDK's error into a short one that has no signature in it, and one of fs's where that fits.
func explain(err error) error {
	refusal, refused := errors.AsType[*azcore.ResponseError](err)
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	} else if !refused {
		return err
	}
	words := fmt.Errorf("%d %s", refusal.StatusCode, cmp.Or(refusal.ErrorCode, http.StatusText(refusal.StatusCode)))
	switch code, status := refusal.ErrorCode, refusal.StatusCode; {
	case status == http.StatusNotFound && code != "ContainerNotFound":
		return fs.ErrNotExist
	case code == "BlobAlreadyExists", status == http.StatusPreconditionFailed:
		return fs.ErrExist
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "BlobArchived":
		return fmt.Errorf("%w (%w)", fs.ErrPermission, words)
	case code == "ServerBusy", status == http.StatusTooManyRequests:
		return fmt.Errorf("%w (%w)", storage.ErrThrottled, words)
	}
	return words
}
