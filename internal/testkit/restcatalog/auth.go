package restcatalog

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"icetender/internal/testkit/testbed"
)

// issueToken repeats a wrong secret in its refusal, as some servers do, so that tests can see it masked.
func (s *Server) issueToken(w http.ResponseWriter, r *http.Request) {
	id, secret, basic := r.BasicAuth()
	if !basic {
		id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	if id+":"+secret != Credential {
		answer(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client", "error_description": "no client " + id + " with secret " + secret})
		return
	}
	token := rand.Text()
	s.tokens.Store(token, true)
	answer(w, http.StatusOK, map[string]any{
		"access_token": token, "token_type": "bearer", "expires_in": 3600, "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
	})
}

// ForgetTokens revokes every OAuth2 token, as a restart might.
func (s *Server) ForgetTokens() { s.tokens.Clear() }

func (s *Server) authenticate(r *http.Request) error {
	if s.options.SigV4 != "" {
		return s.checkSignature(r)
	}
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, issued := s.tokens.Load(token); !issued {
		return refuse(http.StatusUnauthorized, "NotAuthorizedException", "token %q is not valid", token)
	}
	return nil
}

var signature = regexp.MustCompile(`Credential=([^/]+)/.*SignedHeaders=([^,]+), ?Signature=(\w+)`)

// checkSignature signs what arrived again, with the dummy identity.
func (s *Server) checkSignature(r *http.Request) error {
	denied := refuse(http.StatusForbidden, "ForbiddenException", "the request's signature is missing or wrong")
	claimed := signature.FindStringSubmatch(r.Header.Get("Authorization"))
	signedAt, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if claimed == nil || err != nil || claimed[1] != testbed.AccessKey {
		return denied
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	again, err := http.NewRequest(r.Method, s.URL+r.RequestURI, nil)
	if err != nil {
		return err
	}
	for header := range strings.SplitSeq(claimed[2], ";") {
		if header == "content-length" {
			again.ContentLength = r.ContentLength
		} else if header != "host" {
			again.Header[http.CanonicalHeaderKey(header)] = r.Header.Values(header)
		}
	}
	digest, identity := sha256.Sum256(body), aws.Credentials{AccessKeyID: testbed.AccessKey, SecretAccessKey: testbed.SecretKey}
	err = v4.NewSigner().SignHTTP(r.Context(), identity, again, hex.EncodeToString(digest[:]), s.options.SigV4, testbed.Region, signedAt)
	if err != nil || !strings.HasSuffix(again.Header.Get("Authorization"), "Signature="+claimed[3]) {
		return denied
	}
	return nil
}

type grant struct {
	// folder is bucket/key/.
	folder, token string
	end           time.Time
}

func (s *Server) vend(location string) map[string]string {
	id := "ASIAVENDED" + strconv.FormatInt(s.Vended.Add(1), 10)
	g := grant{strings.TrimPrefix(location, "s3://") + "/", rand.Text(), time.Now().Add(s.options.Vend)}
	s.keys.Store(id, g)
	return map[string]string{
		"s3.access-key-id": id, "s3.secret-access-key": rand.Text(), "s3.session-token": g.token,
		"s3.session-token-expires-at-ms": strconv.FormatInt(g.end.UnixMilli(), 10),
	}
}

// ExpireVended ends all the storage credentials issued so far, ahead of their stated time.
func (s *Server) ExpireVended() {
	s.keys.Range(func(id, held any) bool {
		g := held.(grant)
		g.end = time.Time{}
		s.keys.Store(id, g)
		return true
	})
}

// Guard is for testbed.S3.Intercept. It admits the server's own access key, and vended credentials within
// their table's folder and their time. Give the server a key that clients do not have.
func (s *Server) Guard(w http.ResponseWriter, r *http.Request) bool {
	var id string
	if claimed := signature.FindStringSubmatch(r.Header.Get("Authorization")); claimed != nil {
		id = claimed[1]
	}
	held, _ := s.keys.Load(id)
	g, vended := held.(grant)
	target := strings.TrimPrefix(r.URL.Path, "/")
	if query := r.URL.Query(); query.Has("prefix") {
		target = strings.TrimSuffix(target, "/") + "/" + query.Get("prefix")
	} else if query.Has("delete") {
		target = g.folder
	}
	switch {
	case id == s.options.S3["s3.access-key-id"]:
		return false
	case !vended || r.Header.Get("X-Amz-Security-Token") != g.token || !strings.HasPrefix(target, g.folder):
		testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
	case time.Now().After(g.end):
		testbed.RefuseS3(w, http.StatusBadRequest, "ExpiredToken")
	default:
		return false
	}
	return true
}
