package localstack_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	"icetender/localstack/iam"
)

// calls is what AWS would bill for. bench/cost.py reads its JSON.
type calls struct {
	Invocations int `json:"invocations"`
	// Reads and Writes are DynamoDB's requests. Lookups are those to its index, and IndexUnits what keeping that costs.
	Reads      int `json:"reads"`
	Lookups    int `json:"lookups"`
	Writes     int `json:"writes"`
	Units      int `json:"units"`
	IndexUnits int `json:"index_units"`
	// Sends are messages on FIFO queues, and Events those that the stack puts on a bus.
	Sends    int `json:"sends"`
	Events   int `json:"events"`
	Catalog  int `json:"catalog"`
	Gets     int `json:"gets"`
	Puts     int `json:"puts"`
	LogBytes int `json:"log_bytes"`
	// LinkChecks are the catalog calls that a worker makes for each database once in a quarter of an hour.
	LinkChecks int `json:"link_checks"`
}

// meter counts the calls that the stack's functions make, as they reach the emulator.
type meter struct {
	mu    sync.Mutex
	calls calls
	// indexed has each item's keys in the index.
	indexed map[string]string
}

type item map[string]struct{ S, N, B string }

func (m *meter) take() calls {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.calls
	m.calls = calls{}
	return taken
}

func (m *meter) writes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls.Writes
}

func (m *meter) watch(call iam.Call) {
	var request struct {
		IndexName     string
		Key, Item     item
		RequestItems  map[string]struct{ Keys []item }
		TransactItems []struct{ Put struct{ Item item } }
		Entries       []json.RawMessage
	}
	_ = json.Unmarshal(call.Body, &request) // Not every body is JSON.
	m.mu.Lock()
	defer m.mu.Unlock()
	c := &m.calls
	if !strings.HasSuffix(call.Key, "Role") {
		c = new(calls)
	}
	switch method := call.Request.Method; {
	case call.Operation == "GetDatabase":
		c.LinkChecks++
	case call.Service == "glue":
		c.Catalog++
	case call.Service == "s3" && (method == http.MethodGet && !call.Request.URL.Query().Has("list-type") || method == http.MethodHead):
		c.Gets++
	case call.Service == "s3":
		c.Puts++
	case call.Operation == "PutEvents":
		c.Events += len(request.Entries)
	case strings.HasPrefix(call.Operation, "SendMessage"):
		c.Sends += max(1, len(request.Entries))
	case request.IndexName != "":
		c.Lookups++
	case call.Key == "CommitRole" && call.Operation == "GetItem" && !strings.HasPrefix(request.Key["pk"].S, "table#"):
		// Each instance reads the configuration every ten seconds, however many events it has.
	case call.Operation == "GetItem", call.Operation == "Query":
		c.Reads++
	case call.Operation == "BatchGetItem":
		for _, table := range request.RequestItems {
			c.Reads += len(table.Keys)
		}
	case call.Operation == "PutItem", call.Operation == "DeleteItem":
		c.Writes++
		m.write(c, request.Item, 1)
	case call.Operation == "TransactWriteItems":
		c.Writes++
		for _, part := range request.TransactItems {
			m.write(c, part.Put.Item, 2)
		}
	}
}

// write counts as DynamoDB does: so many units for each KB of names and values, and one for each key that enters or
// leaves the index.
func (m *meter) write(c *calls, written item, perKB int) {
	size := 0
	for name, value := range written {
		binary, _ := base64.StdEncoding.DecodeString(value.B)
		size += len(name) + len(value.S) + len(value.N) + len(binary)
	}
	c.Units += max(1, (size+1023)/1024) * perKB
	if m.indexed == nil {
		m.indexed = map[string]string{}
	}
	key, is := written["pk"].S+written["sk"].S, written["ix"].S+written["rk"].S
	if was := m.indexed[key]; was != is {
		c.IndexUnits += min(1, len(was)) + min(1, len(is))
	}
	m.indexed[key] = is
}
