package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// delegation says how the server may give access to files. One who has keys of their own is not made to use its signer.
func delegation(own map[string]string) string {
	if !wantsSigning(own) {
		return "vended-credentials"
	}
	return "vended-credentials,remote-signing"
}

func wantsSigning(own map[string]string) bool {
	stated := strings.ToLower(own["s3.remote-signing-enabled"])
	return stated == "true" || stated == "" && cmp.Or(own["s3.access-key-id"], own["client.access-key-id"]) == ""
}

// unsigned are the headers that the HTTP client may still change, or that differ between tries.
var unsigned = []string{"User-Agent", "Accept-Encoding", "Expect", "Amz-Sdk-Invocation-Id", "Amz-Sdk-Request"}

// signer returns the function with which the catalog signs a table's requests to S3, or nil if it does not offer to.
func (r restBackend) signer(s *restSession, config map[string]string) func(*http.Request, string, []byte) error {
	p := layered(s.properties, config)
	if !wantsSigning(r.properties) || !strings.EqualFold(p["s3.remote-signing-enabled"], "true") && p["s3.signer"] != "S3V4RestSigner" {
		return nil
	}
	address := cmp.Or(p["signer.endpoint"], p["s3.signer.endpoint"], "v1/aws/s3/sign")
	if !strings.Contains(address, "://") {
		address = strings.TrimRight(cmp.Or(p["signer.uri"], p["s3.signer.uri"], p["uri"]), "/") + "/" + strings.TrimLeft(address, "/")
	}
	return func(request *http.Request, region string, body []byte) error {
		headers := request.Header.Clone()
		for _, header := range unsigned {
			headers.Del(header)
		}
		question := map[string]any{"region": region, "method": request.Method, "uri": request.URL.String(), "headers": headers}
		if body != nil {
			question["body"] = string(body)
		}
		encoded, _ := json.Marshal(question) // Strings always encode.
		var answer struct {
			URI     string
			Headers map[string][]string
		}
		_, err := r.call(request.Context(), restCall{path: func(*restSession) (string, error) { return address, nil }, body: encoded, token: config["token"], repeatable: true}, &answer)
		if denied(err) {
			return unretried{fmt.Errorf("%w (the catalog would not sign the request: %s)", fs.ErrPermission, r.secrets.Redact(err.Error()))}
		} else if err != nil {
			// Not wrapped: whatever the catalog said, it does not mean that this file is missing.
			return unretried{errors.New("the catalog did not sign the request: " + r.secrets.Redact(err.Error()))}
		}
		if request.URL, err = url.Parse(cmp.Or(answer.URI, request.URL.String())); err != nil {
			return unretried{errors.New("the catalog signed the request for an address that is no URL")}
		}
		request.Host = request.URL.Host
		for header, values := range answer.Headers {
			if header = http.CanonicalHeaderKey(header); header != "Host" && header != "Content-Length" && !slices.Contains(unsigned, header) {
				request.Header[header] = values
			}
		}
		return nil
	}
}

// unretried keeps the S3 client from repeating a request to the catalog that has been repeated enough.
type unretried struct{ error }

func (u unretried) Unwrap() error { return u.error }

func (unretried) RetryableError() bool { return false }
