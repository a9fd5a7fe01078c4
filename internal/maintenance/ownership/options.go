package ownership

import (
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"icetender/internal/model/policy"
)

// The keys of the options that a question is answered by. Each type that deletes has both.
const (
	OlderThan    = "older-than"
	IgnoreTables = "unsafe-ignore-tables"
)

// IgnoreOption is the option IgnoreTables.
func IgnoreOption() policy.Option {
	return policy.Option{
		Key: IgnoreTables, Kind: policy.List,
		Doc: "UUIDs of dropped tables and copies that left metadata files in the same folder, whose files may then be deleted.",
		Check: func(list string) error {
			if json.Unmarshal([]byte(list), new([]uuid.UUID)) != nil {
				return errors.New("expected the UUIDs of tables, as the refusal gives them")
			}
			return nil
		},
	}
}
