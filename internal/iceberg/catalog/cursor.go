package catalog

import (
	"encoding/json"
	"fmt"
)

const cursorVersion = 1

// position is a place in a listing: just after one table. Expansions store it.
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
		return p, fmt.Errorf("%q is not a listing's cursor of version %d", cursor, cursorVersion)
	}
	return p, nil
}
