package event

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// cloudEvent is read here and not by the CloudEvents SDK, which refuses the hyphens in
// Lakekeeper's attribute names.
type cloudEvent struct {
	Type, Source string
	// TabularType, Namespace and Name are Lakekeeper's extensions.
	TabularType     string `json:"tabular-type"`
	Namespace, Name string
	Data            json.RawMessage
	DataBase64      []byte `json:"data_base64"`
}

func readCloudEvent(value json.RawMessage) (Event, error) {
	var ce cloudEvent
	if err := decode(value, &ce); err != nil {
		return Event{}, err
	}
	if ce.DataBase64 != nil {
		ce.Data = ce.DataBase64
	}
	return ce.event()
}

// isBinaryCloudEvent follows the HTTP binding, in which the content type picks the mode.
func isBinaryCloudEvent(header http.Header) bool {
	structured := strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "application/cloudevents")
	return !structured && attribute(header, "specversion") != ""
}

func readBinaryCloudEvent(header http.Header, data json.RawMessage) (Event, error) {
	return cloudEvent{
		Type: attribute(header, "type"), Source: attribute(header, "source"), TabularType: attribute(header, "tabular-type"),
		Namespace: attribute(header, "namespace"), Name: attribute(header, "name"), Data: data,
	}.event()
}

func attribute(header http.Header, name string) string {
	value := header.Get("ce-" + name)
	if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
		value = unquoted
	}
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}

func (ce cloudEvent) event() (Event, error) {
	if ce.Source == "org.apache.polaris" && ce.Data == nil {
		return Event{}, errors.New(polarisWithoutTable)
	}
	if ce.TabularType != "" || strings.HasPrefix(ce.Source, "uri:iceberg-catalog-service") {
		return ce.lakekeeper()
	}
	event, err := readData(ce.Data)
	if err != nil {
		return Event{}, fmt.Errorf("in the CloudEvent's data: %w", err)
	}
	return event, nil
}

// readData reads what a bridge has wrapped: Polaris's body, Gravitino's, or a plain one.
func readData(data json.RawMessage) (Event, error) {
	var keys map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &keys) != nil:
		return Event{}, errors.New("expected an object such as " + plainExample)
	case keys["event_type"] != nil:
		return readPolaris(data)
	case keys["operationType"] != nil:
		return readGravitino(data)
	}
	return readPlain(data)
}

// lakekeeper prefers the commit request's identifier, whose levels are an array. The namespace
// attribute joins them with U+001F on updateTable, and with dots on the other types.
func (ce cloudEvent) lakekeeper() (Event, error) {
	event, err := readPlain(ce.Data)
	if err != nil || event.check() != nil {
		separator := "."
		if ce.Type == "updateTable" {
			separator = "\x1f"
		}
		event = Event{Table: ce.Name}
		if ce.Namespace != "" {
			event.Namespace = strings.Split(ce.Namespace, separator)
		}
	}
	event.Ignore = unlessOneOf("Lakekeeper", ce.Type, "updateTable", "createTable", "registerTable")
	return event, nil
}
