package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"icetender/internal/model/version"
	"icetender/internal/outcome"
)

// restClient makes the few calls of Iceberg's REST protocol that maintenance needs. It spells every path itself
// and hands back metadata as the server sent it, neither of which iceberg-go's client allows.
type restClient struct {
	setup
	http *http.Client

	mu      sync.Mutex
	current *restSession
	// removesSingly is set once the server has turned out to take one snapshot in each update that removes some.
	removesSingly atomic.Bool
}

// restSession is the client's properties with the server's configuration, and one sign-in.
type restSession struct {
	properties map[string]string
	// defaults and overrides are the server's own.
	defaults, overrides map[string]string
	// base is the address under which namespaces are.
	base string
	auth *restAuth
}

// refusal is a server's answer other than 200.
type refusal struct {
	status        int
	Type, Message string
	// retryAfter is how long the server asked to be left alone, or 0.
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	if r.Type == "" && r.Message == "" {
		return fmt.Sprintf("%d %s", r.status, http.StatusText(r.status))
	}
	return strings.TrimPrefix(r.Type+": "+r.Message, ": ")
}

// statusOf is 0 unless err is a refusal.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// statusExpired is the specification's answer to a token that has lapsed.
const statusExpired = 419

// session returns the current session. If that is the one given as stale, it first signs in again and reads the
// server's configuration anew.
func (c *restClient) session(ctx context.Context, stale *restSession) (*restSession, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == stale {
		fresh, err := c.connect(ctx)
		if statusOf(err) != 0 && !denied(err) {
			return nil, fmt.Errorf("asking for its configuration: %s; check its uri and warehouse", err.Error())
		} else if err != nil {
			return nil, err
		}
		c.current = fresh
	}
	return c.current, nil
}

func (c *restClient) connect(ctx context.Context) (*restSession, error) {
	first, err := c.newSession(ctx, c.properties, nil)
	if err != nil {
		return nil, err
	}
	address, _ := url.JoinPath(c.properties["uri"], "v1/config") // newSession has parsed it
	if warehouse := c.properties["warehouse"]; warehouse != "" {
		address += "?" + url.Values{"warehouse": {warehouse}}.Encode()
	}
	var answer struct{ Defaults, Overrides map[string]string }
	if err := c.send(ctx, first, address, restCall{}, &answer); err != nil {
		return nil, err
	}
	s, err := c.newSession(ctx, layered(answer.Defaults, c.properties, answer.Overrides), first.auth)
	if err == nil {
		s.defaults, s.overrides = answer.Defaults, answer.Overrides
	}
	return s, err
}

// layered merges properties. The later ones win.
func layered(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

func (c *restClient) newSession(ctx context.Context, properties map[string]string, earlier *restAuth) (*restSession, error) {
	address, err := url.Parse(properties["uri"])
	if err != nil || address.Host == "" || !strings.HasPrefix(address.Scheme, "http") {
		return nil, errors.New("its uri must be a URL that starts with https:// or http://")
	}
	address = address.JoinPath("v1")
	auth, err := newRESTAuth(ctx, c, properties, address.JoinPath("oauth/tokens").String(), earlier)
	return &restSession{properties: properties, base: address.JoinPath(properties["prefix"]).String(), auth: auth}, err
}

// separator returns the text between the levels of a namespace, both URL-encoded and plain.
func (s *restSession) separator() (escaped, plain string) {
	escaped = cmp.Or(s.properties["namespace-separator"], "%1F")
	plain, err := url.QueryUnescape(escaped)
	if err != nil {
		plain = escaped
	}
	return escaped, plain
}

// escape percent-encodes every special character. Java servers decode a path as they do a form, so a space must not be
// written as +.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// path addresses the tables of a namespace, or one of them. It fails for a name that would lead somewhere else.
func (s *restSession) path(namespace []string, table ...string) (string, error) {
	escaped, plain := s.separator()
	levels := make([]string, len(namespace))
	for i, level := range namespace {
		if strings.Contains(level, plain) || strings.Contains(level, "\x1f") {
			return "", failf(outcome.CodeUnaddressableName, "the namespace %q contains the character that separates the levels of a namespace", level)
		}
		levels[i] = escape(level)
	}
	segments := []string{"namespaces", strings.Join(levels, escaped), "tables"}
	for _, name := range table {
		segments = append(segments, escape(name))
	}
	for _, segment := range segments {
		if segment == "" || segment == "." || segment == ".." {
			return "", failf(outcome.CodeUnaddressableName, "a URL cannot contain the name %q", segment)
		}
	}
	return "/" + strings.Join(segments, "/"), nil
}

// restCall is a GET or, with a body, a POST.
type restCall struct {
	// path is under the session's base, or is a whole URL.
	path func(*restSession) (string, error)
	body []byte
	// repeatable is set for a POST that changes nothing.
	repeatable bool
	// token, if set, is tried before the session's own.
	token string
}

// call repeats the request once under a new token, since a server that restarts may forget the ones it issued.
func (c *restClient) call(ctx context.Context, request restCall, into any) (s *restSession, err error) {
	for range 2 {
		if s, err = c.session(ctx, s); err != nil {
			return nil, err
		}
		var address string
		if address, err = request.path(s); err != nil {
			return nil, err
		} else if strings.HasPrefix(address, "/") {
			address = s.base + address
		}
		err = c.send(ctx, s, address, request, into)
		if status := statusOf(err); status != http.StatusUnauthorized && status != statusExpired {
			break
		}
		request.token = ""
	}
	return s, err
}

// send repeats a read that was throttled. It never repeats a commit: only the caller can find out whether one landed.
func (c *restClient) send(ctx context.Context, s *restSession, address string, request restCall, into any) error {
	for attempt := 1; ; attempt++ {
		err := c.exchange(ctx, s, address, request, into)
		status := statusOf(err)
		if request.body != nil && !request.repeatable || attempt == readAttempts || status != http.StatusTooManyRequests && status < http.StatusBadGateway || !waitAsAsked(ctx, err, attempt) {
			return err
		}
	}
}

// waitAsAsked pauses after a refusal, for at least as long as the server asked. It reports false if that is too long.
func waitAsAsked(ctx context.Context, err error, attempt int) bool {
	refused, _ := errors.AsType[*refusal](err)
	if refused.retryAfter > answerTimeout {
		return false
	}
	select {
	case <-time.After(max(refused.retryAfter, retries.Delay(attempt))):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *restClient) exchange(ctx context.Context, s *restSession, address string, call restCall, into any) error {
	method := http.MethodGet
	if call.body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(call.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "icetender/"+version.String())
	request.Header.Set("X-Iceberg-Access-Delegation", delegation(c.properties))
	if err := s.auth.authorize(request, call.body, call.token); err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return newRefusal(response, answer)
	}
	if err := json.Unmarshal(answer, into); err != nil {
		return fmt.Errorf("its response does not follow Iceberg's REST protocol: %s", err.Error())
	}
	return nil
}

var markup = regexp.MustCompile(`(?s)<(head|style|script)\b.*?</(head|style|script)>|<[^>]*>`)

// newRefusal keeps the server's words. Gateways put the message at the top of their JSON, or send a page.
func newRefusal(response *http.Response, answer []byte) *refusal {
	refused := &refusal{status: response.StatusCode}
	_, _ = json.Unmarshal(answer, refused), json.Unmarshal(answer, &struct{ Error *refusal }{refused})
	if words := bytes.TrimSpace(markup.ReplaceAll(answer, []byte(" "))); refused.Type+refused.Message == "" && len(words) > 0 {
		refused.Type, refused.Message = response.Status, strings.ToValidUTF8(string(words), "")
	}
	asked := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(asked, 10, 32); err == nil {
		refused.retryAfter = max(time.Duration(seconds)*time.Second, 1)
	} else if at, err := http.ParseTime(asked); err == nil {
		refused.retryAfter = max(time.Until(at), 1)
	}
	return refused
}

func withoutAddress(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}
