package catalog

import (
	"encoding/json"
	"fmt"
)

const cursorVersion = 1

// position is the place in a listing just after one table. The scheduler stores it to resume a listing, so its JSON is
// a stored format.
type position struct {
	Version   int      `json:"v"`
	Namespace []string `json:"ns"`
	Table     string   `json:"t"`
	// Page is the token of the Glue page that held the table.
	Page string `json:"p,omitempty"`
}

func (p position) String() string {
	p.Version = cursorVersion
	text, _ := json.Marshal(p) // strings always encode
	return string(text)
}

func parseCursor(cursor string) (p position, err error) {
	if cursor != "" && (json.Unmarshal([]byte(cursor), &p) != nil || p.Version != cursorVersion) {
		return p, fmt.Errorf("the listing cannot continue, because %q is not a cursor of version %d", cursor, cursorVersion)
	}
	return p, nil
}
