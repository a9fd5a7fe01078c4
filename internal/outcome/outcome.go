// Package outcome says how a step ended and why. Every layer reports through it, so it imports none of them.
package outcome

import (
	"errors"
	"fmt"
	"slices"
)

// Outcome is how a step ended.
type Outcome string

// The outcomes.
const (
	Pending   Outcome = "pending"
	Done      Outcome = "done"
	NotNeeded Outcome = "not-needed"
	Planned   Outcome = "planned"
	Refused   Outcome = "refused"
	Drifted   Outcome = "drifted"
	Partial   Outcome = "partial"
	Skipped   Outcome = "skipped"
	// Failed is a step's outcome. The run's state of the same name is run.Failed.
	Failed Outcome = "failed"
)

// Reason says why something happened, as a code for programs and a line of text for people.
type Reason struct {
	Code string `json:"reasonCode"`
	Text string `json:"reason"`
}

// Because formats a Reason.
func Because(code, format string, args ...any) Reason {
	return Reason{Code: code, Text: fmt.Sprintf(format, args...)}
}

// Ending is an error that says how its step ends. Any other error fails the step.
type Ending struct {
	Outcome Outcome
	Reason
	// Unsupported is set if only the native engine refuses, so Spark may take the work.
	Unsupported bool
}

func (e *Ending) Error() string { return e.Text }

// Refuse ends a step whose work would be unsafe on any engine.
func Refuse(code, format string, args ...any) error {
	return &Ending{Outcome: Refused, Reason: Because(code, format, args...)}
}

// Unsupported ends a step that the native engine cannot do, but Spark can.
func Unsupported(code, format string, args ...any) error {
	return &Ending{Outcome: Refused, Reason: Because(code, format, args...), Unsupported: true}
}

// Fail ends a step as failed, with a code of its own.
func Fail(code, format string, args ...any) error {
	return &Ending{Outcome: Failed, Reason: Because(code, format, args...)}
}

// CodeOf is the code of the Ending in err, or "".
func CodeOf(err error) string {
	if e, ok := errors.AsType[*Ending](err); ok {
		return e.Code
	}
	return ""
}

// Gone reports whether a reason code means that there is no Iceberg table to maintain under the name: it is missing, is
// not an Iceberg table, or is only a link to one.
func Gone(code string) bool {
	return code == CodeTableMissing || code == CodeNotIceberg || code == CodeResourceLink
}

// IsUnsupported reports whether err says that only another executor could do the work.
func IsUnsupported(err error) bool {
	ending, ok := errors.AsType[*Ending](err)
	return ok && ending.Unsupported
}

// Damage marks an error whose cause is a missing or damaged file, where the table's name is not at hand. The step's
// reason then gets the command that repairs the table.
type Damage struct{ Err error }

func (d Damage) Error() string { return d.Err.Error() }

func (d Damage) Unwrap() error { return d.Err }

// IsDamage reports whether err is marked as Damage.
func IsDamage(err error) bool {
	_, is := errors.AsType[Damage](err)
	return is
}

// OfCatalog reports whether a reason code means that the table could not be reached at all, so that no other step would
// fare better.
func OfCatalog(code string) bool {
	return Gone(code) || slices.Contains([]string{CodeCatalogUnreachable, CodeAccessDenied, CodeSecretUnresolved, CodeMetadataUnreadable, CodeTableReplaced}, code)
}
