// Commit records commit events: the webhook's, from API Gateway, and Glue's, from EventBridge.
package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/aws/aws-lambda-go/events"

	"icetender/internal/app/aws/host"
	"icetender/internal/control/event"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

func main() {
	host.Serve("commit", func(h *host.Host) any {
		schedule := h.Scheduler()
		receiver := &event.Receiver{
			Secrets: h.WebhookSecrets(), Config: h.Configs.Config, Log: h.Log,
			Home: event.Origin{Account: h.DataAccount(), Region: h.AWS.Region},
			Commit: func(ctx context.Context, table name.Table) error {
				why, err := schedule.Commit(ctx, table)
				if err == nil && why.Code != outcome.CodeNoPolicy {
					h.Log.InfoContext(ctx, "commit recorded", "table", table.String(), "reasonCode", why.Code, "reason", why.Text)
				}
				return err
			},
		}
		return func(ctx context.Context, event json.RawMessage) (any, error) {
			var request events.APIGatewayV2HTTPRequest
			if json.Unmarshal(event, &request) == nil && request.RouteKey != "" {
				return fromGateway(ctx, receiver, request)
			}
			return nil, fromEventBridge(ctx, receiver, event)
		}
	})
}

func fromGateway(ctx context.Context, receiver *event.Receiver, request events.APIGatewayV2HTTPRequest) (_ any, err error) {
	body, header := []byte(request.Body), http.Header{}
	if request.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(request.Body); err != nil {
			return nil, err
		}
	}
	for key, value := range request.Headers {
		header.Set(key, value)
	}
	response := receiver.Receive(ctx, event.Request{Catalog: request.PathParameters["catalog"], Header: header, Body: body})
	return events.APIGatewayV2HTTPResponse{StatusCode: response.Status, Headers: response.Header, Body: response.Body}, nil
}

func fromEventBridge(ctx context.Context, receiver *event.Receiver, e []byte) error {
	config, err := receiver.Config(ctx)
	if err != nil {
		return err
	}
	tables, err := event.FromEventBridge(e, config, receiver.Home)
	for _, table := range tables {
		err = errors.Join(err, receiver.Commit(ctx, table))
	}
	return err
}
