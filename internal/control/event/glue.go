package event

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

const objectEvent = "an S3 event names a file, which is written before its commit: send the catalog's events, or poll it"

// Origin is an AWS account and Region. An empty field is not known, and matches any.
type Origin struct{ Account, Region string }

func (o Origin) matches(other Origin) bool {
	same := func(a, b string) bool { return a == "" || b == "" || a == b }
	return same(o.Account, other.Account) && same(o.Region, other.Region)
}

type eventBridge struct {
	DetailType              string `json:"detail-type"`
	Source, Account, Region string
	Detail                  json.RawMessage
}

func readEventBridge(value json.RawMessage) (Event, error) {
	var envelope eventBridge
	if err := decode(value, &envelope); err != nil {
		return Event{}, err
	}
	switch {
	case envelope.Source == "aws.s3":
		return Event{}, errors.New(objectEvent)
	case envelope.Source == "aws.s3tables":
		return Event{}, errors.New("events of S3 Tables are not read: that service maintains its own tables")
	case envelope.Source == "aws.glue" && envelope.DetailType == "Glue Data Catalog Table State Change":
		return envelope.stateChange()
	case envelope.Source == "aws.glue" && envelope.DetailType == "AWS API Call via CloudTrail":
		return envelope.cloudTrail()
	}
	return Event{}, fmt.Errorf("%.80q from %.80q is not a change to a Glue table", envelope.DetailType, envelope.Source)
}

func (b eventBridge) stateChange() (Event, error) {
	var detail struct{ DatabaseName, TableName, TypeOfChange string }
	err := decode(b.Detail, &detail)
	return Event{
		Namespace: []string{detail.DatabaseName}, Table: detail.TableName, Origin: Origin{b.Account, b.Region},
		Ignore: unlessOneOf("Glue", detail.TypeOfChange, "UpdateTable"),
	}, err
}

func (b eventBridge) cloudTrail() (Event, error) {
	var detail struct {
		EventName, ErrorCode string
		RequestParameters    *struct {
			CatalogID, DatabaseName, Name string
			TableInput                    struct{ Name string }
		}
	}
	if err := decode(b.Detail, &detail); err != nil {
		return Event{}, err
	}
	request := detail.RequestParameters
	if request == nil {
		return Event{}, errors.New("the CloudTrail record has no requestParameters")
	}
	event := Event{
		Namespace: []string{request.DatabaseName}, Table: cmp.Or(request.TableInput.Name, request.Name),
		// A call into another account's catalog is logged under the caller's account too.
		Origin: Origin{cmp.Or(request.CatalogID, b.Account), b.Region},
		Ignore: unlessOneOf("Glue", detail.EventName, "UpdateTable", "CreateTable"),
	}
	if detail.ErrorCode != "" {
		event.Ignore = fmt.Sprintf("the Glue call failed with %.80q", detail.ErrorCode)
	}
	return event, nil
}

var glueREST = regexp.MustCompile(`^https://glue\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?/`)

// originOf gives the account and Region of a catalog that is in Glue. Where the catalog names none, they are home's.
func originOf(catalog policy.Catalog, home Origin) (origin Origin, inGlue bool) {
	p := catalog.Properties
	if catalog.Kind == policy.Glue {
		return Origin{cmp.Or(p["glue.id"], home.Account), cmp.Or(p["glue.region"], p["client.region"], home.Region)}, true
	}
	if match := glueREST.FindStringSubmatch(p["uri"]); match != nil {
		return Origin{cmp.Or(p["warehouse"], home.Account), match[1]}, true
	}
	return Origin{}, false
}

func (e Event) name(catalog string) name.Table {
	return name.Table{Catalog: catalog, Namespace: e.Namespace, Name: e.Table}
}

// In returns the event's table in the catalog that the sender has named. It fails if the event comes from a different
// Glue catalog. Home is where icetender itself runs.
func (e Event) In(catalog policy.Catalog, home Origin) (name.Table, error) {
	if origin, inGlue := originOf(catalog, home); inGlue && !origin.matches(e.Origin) {
		return name.Table{}, fmt.Errorf("the event is from account %.40q in %.40q, but catalog %s is in another account or Region", e.Origin.Account, e.Origin.Region, catalog.Name)
	}
	table := e.name(catalog.Name)
	return table, table.Check()
}

// FromEventBridge returns the table that a Glue event commits to, once for each configured catalog in the event's
// account and Region. It returns none for an event that is not a commit, or that comes from elsewhere.
func FromEventBridge(body []byte, config *policy.Config, home Origin) ([]name.Table, error) {
	events, err := Parse(nil, body)
	var tables []name.Table
	for _, event := range events {
		if event.Ignore != "" || event.Origin == (Origin{}) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(config.Catalogs)) {
			_, inGlue := originOf(config.Catalogs[key], home)
			if table, err := event.In(config.Catalogs[key], home); inGlue && err == nil {
				tables = append(tables, table)
			}
		}
	}
	return tables, err
}
