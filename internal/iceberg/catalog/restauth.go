package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/outcome"
)

// restAuth adds to a request what says who is asking: extra headers, a token, a signature.
type restAuth struct {
	headers http.Header
	secrets *secret.Resolver
	// tokens and signing may each be nil.
	tokens  oauth2.TokenSource
	signIn  signIn
	signing *signing
}

// signIn is the settings from which tokens come.
type signIn struct{ token, credential, server, scope, audience, resource string }

type signing struct {
	credentials     aws.CredentialsProvider
	service, region string
}

// newRESTAuth keeps the earlier token if the server's configuration changed nothing about signing in.
func newRESTAuth(ctx context.Context, c *restClient, p map[string]string, tokenAddress string, earlier *restAuth) (a *restAuth, err error) {
	a = &restAuth{headers: http.Header{}, secrets: c.secrets, signIn: signIn{
		token: p["token"], credential: p["credential"], server: cmp.Or(p["oauth2-server-uri"], p["rest.authorization-url"], tokenAddress),
		scope: cmp.Or(p["scope"], "catalog"), audience: p["audience"], resource: p["resource"],
	}}
	for key, value := range p {
		if header, found := strings.CutPrefix(key, "header."); found {
			a.headers.Set(header, value)
		}
	}
	if a.signing, err = newSigning(ctx, p); err != nil {
		return nil, err
	}
	if earlier != nil && earlier.signIn == a.signIn {
		a.tokens = earlier.tokens
		return a, nil
	}
	a.tokens, err = a.signIn.source(&http.Client{Timeout: answerTimeout, Transport: tokenTransport{a, c.http.Transport}})
	return a, err
}

func newSigning(ctx context.Context, p map[string]string) (*signing, error) {
	if !strings.EqualFold(p["rest.sigv4-enabled"], "true") {
		return nil, nil
	}
	cfg, err := s3.AWSConfig(ctx, p, "rest")
	if err != nil {
		return nil, err
	}
	region := cmp.Or(p["rest.signing-region"], cfg.Region)
	if region == "" {
		return nil, errors.New("SigV4 needs a Region: set rest.signing-region")
	}
	return &signing{cfg.Credentials, cmp.Or(p["rest.signing-name"], "execute-api"), region}, nil
}

func (s signIn) source(client *http.Client) (oauth2.TokenSource, error) {
	switch {
	case s.token != "":
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: s.token}), nil
	case s.credential == "":
		return nil, nil
	}
	if _, err := url.Parse(s.server); err != nil {
		return nil, errors.New("its oauth2-server-uri is not a URL")
	}
	config := clientcredentials.Config{
		ClientSecret: s.credential, TokenURL: s.server, Scopes: []string{s.scope}, AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{},
	}
	if id, clientSecret, found := strings.Cut(s.credential, ":"); found {
		config.ClientID, config.ClientSecret = id, clientSecret
	}
	for key, value := range map[string]string{"audience": s.audience, "resource": s.resource} {
		if value != "" {
			config.EndpointParams.Set(key, value)
		}
	}
	// Tokens are renewed long after the call that opened the catalog has returned.
	return config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client)), nil
}

func (a *restAuth) authorize(request *http.Request, body []byte, own string) error {
	a.addHeaders(request)
	if own != "" {
		request.Header.Set("Authorization", "Bearer "+own)
	} else if a.tokens != nil {
		token, err := a.tokens.Token()
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode != "" {
			return failf(outcome.CodeAccessDenied, "%s: %s", refused.ErrorCode, refused.ErrorDescription)
		} else if ok {
			return failure{outcome.CodeAccessDenied, err}
		} else if err != nil {
			return fmt.Errorf("signing in: %w", withoutAddress(err))
		}
		a.secrets.Hide(token.AccessToken)
		token.SetAuthHeader(request)
	}
	return a.sign(request, body)
}

func (a *restAuth) addHeaders(request *http.Request) {
	for header, values := range a.headers {
		request.Header[header] = values
	}
}

func (a *restAuth) sign(request *http.Request, body []byte) error {
	s := a.signing
	if s == nil {
		return nil
	}
	credentials, err := s.credentials.Retrieve(request.Context())
	if err != nil {
		return failure{outcome.CodeAccessDenied, err}
	}
	sum := sha256.Sum256(body)
	digest := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", digest)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, request, digest, s.service, s.region, time.Now())
}

// tokenTransport gives a request for a token the headers and the signature that a gateway may ask of every request.
type tokenTransport struct {
	auth *restAuth
	next http.RoundTripper
}

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	form, err := request.GetBody()
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(form)
	if err != nil {
		return nil, err
	}
	request, contentType := request.Clone(request.Context()), request.Header.Get("Content-Type")
	t.auth.addHeaders(request)
	request.Header.Set("Content-Type", contentType)
	if err := t.auth.sign(request, body); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(request)
}
