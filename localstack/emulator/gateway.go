package emulator

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

// payloadLimit is Lambda's, for a call that waits for its answer.
const payloadLimit = 6 << 20

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s *Stack) createAPI(context.Context, resource) (map[string]string, error) {
	url, err := s.serve(s.options.ListenWebhook, s.webhook)
	return map[string]string{"": strings.ToLower(rand.Text()[:10]), "ApiEndpoint": url}, err
}

// createIntegration makes the function's logical id the integration's own.
func (s *Stack) createIntegration(_ context.Context, r resource) (map[string]string, error) {
	if version := r.properties["PayloadFormatVersion"]; version != "2.0" {
		return nil, fmt.Errorf("the emulator does not know payload format %v", version)
	}
	return map[string]string{"": s.logical(fmt.Sprint(r.properties["IntegrationUri"]))}, nil
}

func (s *Stack) createRoute(ctx context.Context, r resource) (map[string]string, error) {
	route := fmt.Sprint(r.properties["RouteKey"])
	f := s.functions[strings.TrimPrefix(fmt.Sprint(r.properties["Target"]), "integrations/")]
	source := s.arn("execute-api", fmt.Sprint(r.properties["ApiId"], "/*"))
	s.webhook.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, payloadLimit))
		if err != nil {
			http.Error(w, `{"message":"Request Entity Too Large"}`, http.StatusRequestEntityTooLarge)
			return
		}
		var response events.APIGatewayV2HTTPResponse
		answer, err := []byte(nil), fmt.Errorf("the API has no permission to invoke %s", f.id)
		if slices.Contains(s.sources[s.Physical(f.id+".Arn")], source) {
			answer, err = s.Invoke(s.ctx, f.id, gatewayEvent(route, r, body))
		}
		if err == nil {
			err = json.Unmarshal(answer, &response)
		}
		if err != nil || response.StatusCode == 0 {
			s.logf("%s: answer %.100q: %v", route, answer, err)
			http.Error(w, `{"message":"Internal Server Error"}`, http.StatusInternalServerError)
			return
		}
		for key, value := range response.Headers {
			w.Header().Set(key, value)
		}
		w.WriteHeader(response.StatusCode)
		_, _ = io.WriteString(w, response.Body)
	})
	return s.onlyName(ctx, r)
}

func gatewayEvent(route string, r *http.Request, body []byte) events.APIGatewayV2HTTPRequest {
	event := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RouteKey: route, RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers: map[string]string{}, PathParameters: map[string]string{}, Body: string(body),
	}
	event.RequestContext.HTTP.Method, event.RequestContext.HTTP.Path = r.Method, r.URL.Path
	for key, values := range r.Header {
		event.Headers[strings.ToLower(key)] = strings.Join(values, ",")
	}
	for _, match := range pathParameter.FindAllStringSubmatch(route, -1) {
		event.PathParameters[match[1]] = r.PathValue(match[1])
	}
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		event.Body, event.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	}
	return event
}
