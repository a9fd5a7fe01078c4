package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"icetender/internal/config/secret"
	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/model/name"
	"icetender/internal/outcome"
)

type restBackend struct{ *restClient }

func openREST(ctx context.Context, s setup) (backend, error) {
	transport, err := newTransport(s.properties)
	if err != nil {
		return nil, err
	}
	r := restBackend{&restClient{setup: s, http: &http.Client{Transport: transport}}}
	_, err = r.session(ctx, nil)
	return r, restError(err)
}

func (r restBackend) close() error {
	r.http.CloseIdleConnections()
	return nil
}

// restTable is a server's answer to a load or a commit.
type restTable struct {
	Location    string            `json:"metadata-location"`
	Metadata    json.RawMessage   `json:"metadata"`
	Config      map[string]string `json:"config"`
	Credentials []restCredential  `json:"storage-credentials"`
}

type restCredential struct {
	Prefix string
	Config map[string]string
}

// grants takes credentials from both places that the specification has had for them.
func (t restTable) grants(secrets *secret.Resolver) []storage.Grant {
	var grants []storage.Grant
	for _, credential := range append(t.Credentials, restCredential{Config: t.Config}) {
		if credential.Config["s3.access-key-id"] == "" {
			continue
		}
		secrets.Hide(credential.Config["s3.secret-access-key"])
		secrets.Hide(credential.Config["s3.session-token"])
		grants = append(grants, storage.Grant{Prefix: credential.Prefix, Properties: credential.Config})
	}
	return grants
}

// version parses the metadata, unless it is the known one.
func (t restTable) version(known Loaded) (Loaded, error) {
	if t.Location != "" && t.Location == known.Location {
		return known, nil
	}
	metadata, err := table.ParseMetadataBytes(t.Metadata)
	if err != nil {
		return Loaded{}, failure{outcome.CodeMetadataUnreadable, err}
	}
	known.Metadata, known.Document, known.Location = metadata, document.New(t.Metadata), t.Location
	return known, nil
}

// fetch loads a table with all of its snapshots. It never asks for only those of the refs, whatever the server prefers,
// because the files of the others would then look like orphans.
func (r restBackend) fetch(ctx context.Context, t name.Table) (answer restTable, s *restSession, err error) {
	s, err = r.call(ctx, tablePath(t), nil, &answer)
	return answer, s, restError(err)
}

func tablePath(t name.Table) func(*restSession) (string, error) {
	return func(s *restSession) (string, error) { return s.path(t.Namespace, t.Name) }
}

func (r restBackend) locate(ctx context.Context, t name.Table) (string, error) {
	answer, _, err := r.fetch(ctx, t)
	return answer.Location, err
}

func (r restBackend) load(ctx context.Context, t name.Table, known Loaded) (Loaded, error) {
	answer, s, err := r.fetch(ctx, t)
	if err != nil {
		return Loaded{}, err
	}
	// Loading again renews credentials on every server; the credentials endpoint is optional.
	renew := func(ctx context.Context) ([]storage.Grant, error) {
		answer, _, err := r.fetch(ctx, t)
		return answer.grants(r.secrets), r.secrets.RedactError(err)
	}
	known.Files = r.wrap(r.files.ForTable(storage.Vended{Settings: layered(s.server, answer.Config), Grants: answer.grants(r.secrets), Renew: renew}))
	known.FixedHistory = true
	return answer.version(known)
}

// serverRequirements are the types in the REST specification.
var serverRequirements = []string{
	"assert-create", "assert-table-uuid", "assert-ref-snapshot-id", "assert-last-assigned-field-id", "assert-current-schema-id",
	"assert-last-assigned-partition-id", "assert-default-spec-id", "assert-default-sort-order-id",
}

func (r restBackend) commit(ctx context.Context, base Loaded, requirements []table.Requirement, edit document.Edit) (Loaded, error) {
	ours, theirs := []table.Requirement{}, []table.Requirement{}
	for _, requirement := range requirements {
		if slices.Contains(serverRequirements, requirement.GetType()) {
			theirs = append(theirs, requirement)
		} else {
			ours = append(ours, requirement)
		}
	}
	pinned := slices.ContainsFunc(theirs, func(r table.Requirement) bool { return r.GetType() == "assert-table-uuid" })
	if id := base.Metadata.TableUUID(); !pinned && id != uuid.Nil {
		theirs = append(theirs, table.AssertTableUUID(id))
	}
	updates, err := base.Document.Updates(edit)
	if err != nil {
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	}
	body, err := json.Marshal(map[string]any{
		"identifier": map[string]any{"namespace": base.Name.Namespace, "name": base.Name.Name}, "requirements": theirs, "updates": updates,
	})
	if err != nil {
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	}
	if len(ours) > 0 {
		current, err := r.load(ctx, base.Name, base)
		if err != nil {
			return Loaded{}, err
		}
		if err := check(ours, current.Metadata); err != nil {
			return Loaded{}, err
		}
	}
	var answer restTable
	switch _, err := r.call(ctx, tablePath(base.Name), body, &answer); {
	case statusOf(err) == http.StatusConflict:
		return Loaded{}, fmt.Errorf("%w: %w", ErrConflict, err)
	case statusOf(err) == http.StatusBadRequest:
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	case err != nil:
		return Loaded{}, restError(err)
	}
	return answer.version(base)
}

func denied(err error) bool {
	return slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, statusExpired}, statusOf(err))
}

func restError(err error) error {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case !ok:
		return err
	case strings.Contains(strings.ToLower(refused.Message), "not an iceberg table"):
		return failure{outcome.CodeNotIceberg, err}
	case refused.status == http.StatusNotFound:
		return errMissing
	case denied(err):
		return failure{outcome.CodeAccessDenied, err}
	}
	return err
}
