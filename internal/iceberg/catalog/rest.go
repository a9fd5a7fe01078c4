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

// grants takes credentials from every place that the specification has had for them. Each store picks its own.
func (t restTable) grants(s *restSession, secrets *secret.Resolver) []storage.Grant {
	var grants []storage.Grant
	for _, credential := range append(t.Credentials, restCredential{Config: t.Config}, restCredential{Config: s.overrides}) {
		hideSecrets(credential.Config, secrets)
		grants = append(grants, storage.Grant{Prefix: credential.Prefix, Properties: credential.Config})
	}
	return grants
}

// version parses the metadata, unless it is the known one.
func (t restTable) version(known Loaded) (Loaded, error) {
	if t.Location != "" && t.Location == known.Location {
		return known, nil
	}
	written := document.New(t.Metadata)
	metadata, err := written.Metadata(known.Metadata)
	if err != nil {
		return Loaded{}, failure{outcome.CodeMetadataUnreadable, err}
	}
	known.Metadata, known.Document, known.Location = metadata, written, t.Location
	return known, nil
}

// fetch loads a table with all of its snapshots. It never asks for only those of the refs, whatever the server prefers,
// because the files of the others would then look like orphans.
func (r restBackend) fetch(ctx context.Context, t name.Table) (answer restTable, s *restSession, err error) {
	s, err = r.call(ctx, restCall{path: tablePath(t)}, &answer)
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
		answer, s, err := r.fetch(ctx, t)
		if err != nil {
			return nil, r.secrets.RedactError(err)
		}
		return answer.grants(s, r.secrets), nil
	}
	known.Files = r.wrap(r.files.ForTable(storage.Vended{
		Defaults: s.defaults, Overrides: layered(s.overrides, answer.Config), Grants: answer.grants(s, r.secrets), Renew: renew, Sign: r.signer(s, answer.Config),
	}))
	known.FixedHistory, known.token = true, answer.Config["token"]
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
	singly := r.removesSingly.Load()
	updates, err := base.Document.Updates(edit, singly)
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
	answer, err := r.post(ctx, base, theirs, updates)
	refused, _ := errors.AsType[*refusal](err)
	switch status := statusOf(err); {
	case err == nil:
		return answer.version(base)
	case status == http.StatusConflict:
		return Loaded{}, fmt.Errorf("%w: %w", ErrConflict, err)
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable && refused.retryAfter > 0:
		if waitAsAsked(ctx, err, readAttempts-1) {
			return Loaded{}, fmt.Errorf("%w: %w", ErrBusy, err)
		}
	case status != 0 && !singly && len(edit.RemoveSnapshots) > 1 && strings.Contains(refused.Message, "Expected one value"):
		// Up to Iceberg 1.8, the server cannot parse the request, so it has applied none of it.
		r.removesSingly.Store(true)
		return r.commit(ctx, base, requirements, edit)
	case status == http.StatusBadRequest:
		return Loaded{}, failure{outcome.CodeCommitRejected, err}
	}
	return Loaded{}, restError(err)
}

func (r restBackend) post(ctx context.Context, base Loaded, requirements []table.Requirement, updates []json.RawMessage) (answer restTable, err error) {
	body, err := json.Marshal(map[string]any{
		"identifier": map[string]any{"namespace": base.Name.Namespace, "name": base.Name.Name}, "requirements": requirements, "updates": updates,
	})
	if err != nil {
		return answer, failure{outcome.CodeCommitRejected, err}
	}
	_, err = r.call(ctx, restCall{path: tablePath(base.Name), body: body, token: base.token}, &answer)
	return answer, err
}

// checkCommit sends a commit that has no update, and a requirement that no table meets.
func (r restBackend) checkCommit(ctx context.Context, loaded Loaded) error {
	switch _, err := r.post(ctx, loaded, []table.Requirement{table.AssertTableUUID(uuid.New())}, []json.RawMessage{}); {
	case statusOf(err) == http.StatusConflict:
		return nil
	case err == nil, statusOf(err) == http.StatusBadRequest:
		return errors.ErrUnsupported
	default:
		return restError(err)
	}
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
	case refused.status == http.StatusNotFound && strings.HasPrefix(refused.Type, "NoSuch"):
		return errMissing
	case refused.status == http.StatusNotFound:
		return failf(outcome.CodeTableMissing, "%w (the catalog said: %s)", errMissing, err.Error())
	case denied(err):
		return failure{outcome.CodeAccessDenied, err}
	case refused.status == http.StatusTooManyRequests || refused.status >= http.StatusBadGateway:
		return err
	}
	return answered{err}
}
