package catalog

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"icetender/internal/outcome"
)

// failure is a backend's error with its reason code. Any other error has the code for an unreachable catalog.
type failure struct {
	code  string
	cause error
}

func (f failure) Error() string { return f.cause.Error() }

func (f failure) Unwrap() error { return f.cause }

func failf(code, format string, args ...any) error {
	return failure{code, fmt.Errorf(format, args...)}
}

// answered is an error with which the catalog answered one request, and which another request need not get.
type answered struct{ error }

func (a answered) Unwrap() error { return a.error }

// refusedPart reports whether an error is about the namespace or table that was asked for, and not about the catalog.
func refusedPart(err error) bool {
	_, is := errors.AsType[answered](err)
	known, _ := errors.AsType[failure](err)
	return is || known.code == outcome.CodeAccessDenied || known.code == outcome.CodeUnaddressableName
}

func silent(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)
}

var errMissing = failf(outcome.CodeTableMissing, "check its name, or whether it was dropped or renamed")

// maxCause keeps a server's error page from becoming the message.
const maxCause = 500

// explain turns a backend's error into one line without secrets. The table is "" for the whole catalog.
func (c *Catalog) explain(ctx context.Context, table string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cause := strings.Join(strings.Fields(c.secrets.Redact(err.Error())), " ")
	if len(cause) > maxCause {
		cause = strings.ToValidUTF8(cause[:maxCause], "") + "…"
	}
	if errors.Is(err, ErrConflict) {
		return fmt.Errorf("%s: %w%s", table, ErrConflict, strings.TrimPrefix(cause, ErrConflict.Error()))
	}
	known, _ := errors.AsType[failure](err)
	var worded error
	switch known.code {
	case outcome.CodeTableMissing:
		worded = outcome.Fail(known.code, "table %s does not exist: %s", table, cause)
	case outcome.CodeNotIceberg:
		worded = outcome.Fail(known.code, "%s is not an Iceberg table: %s", table, cause)
	case outcome.CodeResourceLink:
		worded = outcome.Refuse(known.code, "%s is a resource link to %s: maintain that table under its own name", table, cause)
	case outcome.CodeUnaddressableName:
		worded = outcome.Refuse(known.code, "catalog %s cannot be asked for %s, because %s: rename it", c.name, cmp.Or(table, "a namespace"), cause)
	case outcome.CodeMetadataUnreadable:
		worded = outcome.Fail(known.code, "cannot read the metadata of %s: %s", table, cause)
	case outcome.CodeCommitRejected, outcome.CodeConflict:
		worded = outcome.Fail(known.code, "cannot commit to %s: %s", table, cause)
	case outcome.CodeAccessDenied:
		worded = outcome.Fail(known.code, "catalog %s refused access: %s; check the credentials and what they are granted", c.name, cause)
	case outcome.CodeSecretUnresolved:
		worded = outcome.Fail(known.code, "catalog %s: %s", c.name, cause)
	default:
		words := "cannot use catalog %s: %s"
		if silent(err) {
			words = "cannot reach catalog %s: %s"
		} else if refusedPart(err) {
			words = "catalog %s answered with an error: %s"
		}
		worded = outcome.Fail(outcome.CodeCatalogUnreachable, words, c.name, cause)
	}
	return caused{worded, err}
}

// caused lets errors.Is see the backend's error, whose text may hold a secret, without exposing it.
type caused struct {
	error
	cause error
}

func (c caused) Unwrap() error { return c.error }

func (c caused) Is(target error) bool { return errors.Is(c.cause, target) }
