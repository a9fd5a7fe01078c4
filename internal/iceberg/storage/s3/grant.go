package s3

import (
	"bytes"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/internal/iceberg/storage"
)

func (s *objectStore) ForTable(vended storage.Vended) storage.Store {
	return &objectStore{
		connection: s.connection, sign: vended.Sign, grants: vended.GrantsWith("s3.access-key-id", identity),
		properties: vended.Over(s.properties, "s3.endpoint", "s3.path-style-access", "s3.force-virtual-addressing"),
	}
}

func credentialsOf(g *storage.Grant) aws.CredentialsProvider {
	p := g.Properties
	return credentials.NewStaticCredentialsProvider(p["s3.access-key-id"], p["s3.secret-access-key"], p["s3.session-token"])
}

// remoteSigner has the catalog sign each request just before it is sent.
type remoteSigner struct {
	sign   func(request *http.Request, region string, body []byte) error
	region string
	next   s3.HTTPClient
}

func (r remoteSigner) Do(request *http.Request) (_ *http.Response, err error) {
	// The catalog has to see which keys a batch deletes.
	var body []byte
	if request.Method == http.MethodPost && request.URL.Query().Has("delete") {
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	if err := r.sign(request, r.region, body); err != nil {
		return nil, err
	}
	return r.next.Do(request)
}
