package event

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const plainExample = `{"namespace": ["sales"], "table": "orders"}`

// formats are tried in order. An event is read by the first format whose key it has at its top level.
var formats = []struct {
	key  string
	read func(json.RawMessage) (Event, error)
}{
	{"specversion", readCloudEvent},
	{"detail-type", readEventBridge},
	{"event_type", readPolaris},
	{"operationType", readGravitino},
	{"contentKey", unreadable("Nessie's events are not read, since a table's identity there includes a branch: poll the catalog")},
	{"report-type", unreadable("an Iceberg metrics report names its table as the client knows it, and may come before the commit: send " + plainExample)},
	{"continuation-token", unreadable("a page of the REST catalog's proposed events endpoint is not read: send " + plainExample + " for each table")},
	{"Records", unreadable(objectEvent)},
	{"table", readPlain},
	{"namespace", readPlain},
	{"identifier", readPlain},
	{"data", readWrapped},
}

func readEvent(value json.RawMessage) (Event, error) {
	var envelope map[string]json.RawMessage
	if json.Unmarshal(value, &envelope) == nil {
		for _, format := range formats {
			if _, found := envelope[format.key]; found {
				return format.read(value)
			}
		}
	}
	return Event{}, errors.New("its format is not known: send " + plainExample)
}

func unreadable(why string) func(json.RawMessage) (Event, error) {
	return func(json.RawMessage) (Event, error) { return Event{}, errors.New(why) }
}

// decode is json.Unmarshal, but describes a value of the wrong type without naming Go's types, which mean nothing to
// the sender.
func decode(value json.RawMessage, into any) error {
	err := json.Unmarshal(value, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "its data"), wrong.Value)
	}
	return err
}

// levels is a namespace: an array, or a string that leaves no doubt about its levels.
type levels []string

func (l *levels) UnmarshalJSON(value []byte) error {
	if value[0] != '"' {
		return json.Unmarshal(value, (*[]string)(l))
	}
	var text string
	err := json.Unmarshal(value, &text)
	if err == nil {
		*l, err = splitLevels(text)
	}
	return err
}

// splitLevels reads the REST catalog's form, in which U+001F stands between levels.
func splitLevels(text string) (levels, error) {
	switch {
	case text == "":
		return nil, nil
	case strings.Contains(text, ".") && !strings.Contains(text, "\x1f"):
		return nil, fmt.Errorf("namespace %.80q may be one level or several: send an array of levels", text)
	}
	return strings.Split(text, "\x1f"), nil
}

// readPlain reads icetender's own format, and the REST catalog's table identifier, alone or in a commit request.
func readPlain(value json.RawMessage) (Event, error) {
	var body struct {
		Namespace   levels
		Table, Name string
		Identifier  *struct {
			Namespace levels
			Name      string
		}
	}
	if err := decode(value, &body); err != nil {
		return Event{}, err
	}
	if body.Identifier != nil && body.Table == "" {
		return Event{Namespace: body.Identifier.Namespace, Table: body.Identifier.Name}, nil
	}
	return Event{Namespace: body.Namespace, Table: cmp.Or(body.Table, body.Name)}, nil
}

// readWrapped reads the envelope that Standard Webhooks recommends, around a plain body.
func readWrapped(value json.RawMessage) (Event, error) {
	var envelope struct{ Data json.RawMessage }
	if err := decode(value, &envelope); err != nil {
		return Event{}, err
	}
	return readPlain(envelope.Data)
}

func readPolaris(value json.RawMessage) (Event, error) {
	var body struct {
		Type      string `json:"event_type"`
		Namespace levels
		Table     string `json:"table_name"`
	}
	if err := decode(value, &body); err != nil {
		return Event{}, err
	}
	if body.Table == "" {
		return Event{}, errors.New(polarisWithoutTable)
	}
	return Event{
		Namespace: body.Namespace, Table: body.Table,
		Ignore: unlessOneOf("Polaris", body.Type, "AFTER_UPDATE_TABLE", "AFTER_CREATE_TABLE", "AFTER_REGISTER_TABLE"),
	}, nil
}

const polarisWithoutTable = "this Polaris event has no table_name; of its listeners, only kafka names the table of a commit"

func readGravitino(value json.RawMessage) (Event, error) {
	var record struct{ OperationType, Identifier, OperationStatus, Status string }
	if err := decode(value, &record); err != nil {
		return Event{}, err
	}
	parts := strings.Split(record.Identifier, ".")
	if len(parts) < 4 {
		return Event{}, fmt.Errorf("the Gravitino identifier %.80q is not metalake.catalog.namespace.table", record.Identifier)
	}
	event := Event{
		Namespace: parts[2 : len(parts)-1], Table: parts[len(parts)-1],
		Ignore: unlessOneOf("Gravitino", record.OperationType, "ALTER_TABLE", "CREATE_TABLE", "REGISTER_TABLE"),
	}
	if status := cmp.Or(record.OperationStatus, record.Status, "SUCCESS"); status != "SUCCESS" {
		event.Ignore = fmt.Sprintf("the Gravitino operation has the status %.80q", status)
	}
	return event, nil
}

// unlessOneOf returns a reason to ignore an event, unless its kind is one of those that the sender uses for commits.
// Reads must be ignored, because maintenance reads tables and would trigger itself.
func unlessOneOf(sender, kind string, commits ...string) string {
	for _, commit := range commits {
		if kind == commit {
			return ""
		}
	}
	return fmt.Sprintf("%s's %.80q is not a commit", sender, kind)
}
