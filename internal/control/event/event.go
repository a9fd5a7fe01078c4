// Package event reads the commit events that catalogs send, and receives them on the webhook.
package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one body.
const (
	MaxBytes  = 1 << 20
	MaxDepth  = 128
	MaxEvents = 500
)

// The ways in which Parse refuses a body. Each error that it returns wraps one of them.
var (
	ErrNotJSON  = errors.New("the body is not JSON")
	ErrTooLarge = errors.New("the body is too large")
	ErrNoTable  = errors.New("the event names no table")
)

// Event is one notice about one table.
type Event struct {
	Namespace []string
	Table     string
	// Origin is set for Glue's events.
	Origin Origin
	// Ignore, if set, says why this is not a commit: a read, a drop, a call that failed.
	Ignore string
}

// Parse reads one event, an array of them, or one on each line. The header, which may be nil, holds the attributes of a
// binary CloudEvent. A batch is refused only if none of its events names a table. Otherwise, an event that names none
// is returned with Ignore set.
func Parse(header http.Header, body []byte) ([]Event, error) {
	values, err := split(body)
	if err != nil {
		return nil, err
	}
	read := readEvent
	if isBinaryCloudEvent(header) {
		read = func(data json.RawMessage) (Event, error) { return readBinaryCloudEvent(header, data) }
	}
	events := make([]Event, len(values))
	var refusals []error
	for i, value := range values {
		if events[i], err = read(value); err == nil {
			err = events[i].check()
		}
		if err != nil {
			events[i], refusals = Event{Ignore: err.Error()}, append(refusals, err)
		}
	}
	switch {
	case len(values) == 0:
		return nil, fmt.Errorf("%w: the batch is empty", ErrNoTable)
	case len(refusals) == len(values):
		return nil, fmt.Errorf("%w: %w", ErrNoTable, refusals[0])
	}
	return events, nil
}

// split checks the limits and cuts a body into its events.
func split(body []byte) ([]json.RawMessage, error) {
	if len(body) > MaxBytes {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, MaxBytes)
	}
	body, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	switch {
	case err != nil || !utf8.Valid(body):
		return nil, fmt.Errorf("%w: it is not UTF-8", ErrNotJSON)
	case len(bytes.TrimSpace(body)) == 0:
		return nil, fmt.Errorf("%w: it is empty", ErrNotJSON)
	case tooDeep(body):
		return nil, fmt.Errorf("%w that can be read: it nests deeper than %d levels", ErrNotJSON, MaxDepth)
	}
	var values []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(body)); len(values) <= MaxEvents; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		members := []json.RawMessage{value}
		if err == nil && value[0] == '[' {
			members = nil
			err = json.Unmarshal(value, &members)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotJSON, err)
		}
		values = append(values, members...)
	}
	return nil, fmt.Errorf("%w: a batch holds at most %d events", ErrTooLarge, MaxEvents)
}

func tooDeep(body []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(body) && depth <= MaxDepth; i++ {
		switch c := body[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxDepth
}

func (e Event) check() error {
	switch {
	case e.Table == "":
		return errors.New("the table's name is missing")
	case len(e.Namespace) == 0:
		return errors.New("the namespace is missing")
	}
	return e.name("catalog").Check()
}
