package testbed

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// GluePage is how many tables a GlueFront lists at a time, as Glue does.
const GluePage = 100

// GlueFront adds to moto what Glue does and moto does not: it refuses an UpdateTable whose VersionId is
// stale, and pages GetTables. It is stricter than Glue in refusing an update with no VersionId at all.
// It knows of no table optimizer. Other services pass through.
type GlueFront struct {
	next    http.Handler
	updates sync.Mutex

	// BeforeUpdate, if set, runs once, as the next UpdateTable arrives.
	BeforeUpdate atomic.Pointer[func()]
	// LoseReply has the next UpdateTable applied, and answered with a server error.
	LoseReply atomic.Bool
	// Conflicts counts the updates refused as stale, and Archived those that did not set SkipArchive.
	Conflicts, Archived atomic.Int64
}

// NewGlueFront stands in front of moto.
func NewGlueFront(moto http.Handler) *GlueFront { return &GlueFront{next: moto} }

type glueRequest struct {
	CatalogID    string `json:"CatalogId,omitempty"`
	DatabaseName string
	VersionID    string `json:"VersionId"`
	NextToken    string
	SkipArchive  bool
	TableInput   struct{ Name string }
}

func (g *GlueFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue.")
	if action == "GetTableOptimizer" {
		glueRefusal(w, http.StatusBadRequest, "EntityNotFoundException", "Table optimizer not found")
		return
	}
	if action != "UpdateTable" && action != "GetTables" {
		g.next.ServeHTTP(w, r)
		return
	}
	var request glueRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &request) != nil {
		glueRefusal(w, http.StatusBadRequest, "InvalidInputException", "the request is not JSON")
		return
	}
	if action == "GetTables" {
		pageTables(w, g.ask(r, action, body), request.NextToken)
		return
	}
	if before := g.BeforeUpdate.Swap(nil); before != nil {
		(*before)()
	}
	g.update(w, r, request, body)
}

func (g *GlueFront) update(w http.ResponseWriter, r *http.Request, request glueRequest, body []byte) {
	g.updates.Lock()
	defer g.updates.Unlock()
	lookUp, _ := json.Marshal(map[string]string{"DatabaseName": request.DatabaseName, "Name": request.TableInput.Name})
	found := g.ask(r, "GetTable", lookUp)
	var current struct{ Table glueRequest }
	switch {
	case found.Code != http.StatusOK || json.Unmarshal(found.Body.Bytes(), &current) != nil:
		relay(w, found)
	case request.VersionID != current.Table.VersionID:
		g.Conflicts.Add(1)
		glueRefusal(w, http.StatusBadRequest, "ConcurrentModificationException", "Update table failed due to concurrent modifications.")
	default:
		if !request.SkipArchive {
			g.Archived.Add(1)
		}
		if answer := g.ask(r, "UpdateTable", body); g.LoseReply.Swap(false) {
			glueRefusal(w, http.StatusInternalServerError, "InternalServiceException", "the reply was lost")
		} else {
			relay(w, answer)
		}
	}
}

func pageTables(w http.ResponseWriter, all *httptest.ResponseRecorder, token string) {
	var page struct {
		TableList []json.RawMessage
		NextToken string `json:",omitempty"`
	}
	if all.Code != http.StatusOK || json.Unmarshal(all.Body.Bytes(), &page) != nil {
		relay(w, all)
		return
	}
	start, err := strconv.Atoi("0" + token)
	if err != nil {
		glueRefusal(w, http.StatusBadRequest, "InvalidInputException", "the token is not valid")
		return
	}
	if page.TableList = page.TableList[min(start, len(page.TableList)):]; len(page.TableList) > GluePage {
		page.TableList, page.NextToken = page.TableList[:GluePage], strconv.Itoa(start+GluePage)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	_ = json.NewEncoder(w).Encode(page)
}

// ask calls moto as the caller of r.
func (g *GlueFront) ask(r *http.Request, action string, body []byte) *httptest.ResponseRecorder {
	request := r.Clone(r.Context())
	request.Header.Set("X-Amz-Target", "AWSGlue."+action)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	answer := httptest.NewRecorder()
	g.next.ServeHTTP(answer, request)
	return answer
}

func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func glueRefusal(w http.ResponseWriter, status int, kind, message string) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"__type": kind, "message": message})
}
