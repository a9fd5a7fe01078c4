package draft

import (
	"context"

	"icetender/internal/model/name"
	"icetender/internal/model/policy"
)

// Driver is a Spark session in which rewrites run. It works on a draft of the table and never commits to the
// table itself, so fences, conflict checks and lost replies are handled once, in Go.
type Driver interface {
	// Rewrite runs one procedure to its end, and returns the draft's new manifest list.
	Rewrite(ctx context.Context, access policy.Access, procedure Procedure) (manifestList string, err error)
	// Count reads a draft's live rows with Iceberg's own reader, which shares no plan and no task with a rewrite.
	Count(ctx context.Context, access policy.Access, table name.Table, draft string) (rows int64, err error)
}

// Procedure is one of Spark's rewrites.
type Procedure struct {
	// Name is rewrite_data_files or rewrite_manifests.
	Name  string     `json:"name"`
	Table name.Table `json:"table"`
	// Draft is table metadata that holds only the files to rewrite. It travels as text, so that no number in it is reformatted.
	Draft    string            `json:"draft"`
	Strategy string            `json:"strategy,omitempty"`
	Columns  []string          `json:"columns,omitempty"`
	Options  map[string]string `json:"options,omitempty"`
}
