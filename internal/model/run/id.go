package run

import (
	"fmt"
	"regexp"
	"strconv"

	"icetender/internal/model/name"
)

var idForm = regexp.MustCompile(`^r-[0-9a-v]{9}([0-9a-v]{8})[0-9a-v]{5}$`)

// ID is the id of a task's run on a table. Ids sort by trigger time, and each holds its table's Home,
// so that a run is found from its id alone.
func ID(t Task, table name.Table) string {
	return fmt.Sprintf("r-%09s%s%s", strconv.FormatInt(t.TriggeredAt.UnixMilli(), 32), Home(table), Digest(5, t.ID, table.String()))
}

// Home is a short hash of a table's name. Two tables may share one.
func Home(table name.Table) string { return Digest(8, table.String()) }

// HomeOf extracts the Home from a run's id. It reports false if the text is not an id.
func HomeOf(id string) (string, bool) {
	match := idForm.FindStringSubmatch(id)
	if match == nil {
		return "", false
	}
	return match[1], true
}
