package main

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const pageSize = 1000

// api answers the path-style requests that icetender makes.
type api struct {
	bucket    *bucket
	latency   time.Duration
	versioned bool
	parts     sync.Map // an uploaded part, by the ETag that it was given

	mu     sync.Mutex
	counts map[string]int
}

type operation func(w http.ResponseWriter, r *http.Request, key string) error

func (a *api) requests() map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.counts)
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	name, handle := a.route(r, key)
	a.mu.Lock()
	a.counts[name]++
	a.mu.Unlock()
	time.Sleep(a.latency)
	if err := handle(w, r, key); err != nil {
		log.Printf("%s %s: %v", name, key, err)
		w.WriteHeader(http.StatusBadRequest)
	}
}

func (a *api) route(r *http.Request, key string) (string, operation) {
	switch query := r.URL.Query(); {
	case r.Method == http.MethodGet && query.Has("list-type") && !query.Has("delimiter"):
		return "ListObjectsV2", a.list
	case r.Method == http.MethodGet && query.Has("versioning"):
		return "GetBucketVersioning", a.versioning
	case r.Method == http.MethodGet && query.Has("lifecycle"):
		return "GetBucketLifecycleConfiguration", func(w http.ResponseWriter, _ *http.Request, _ string) error {
			return notFound(w, "NoSuchLifecycleConfiguration")
		}
	case r.Method == http.MethodHead:
		return "HeadObject", a.head
	case r.Method == http.MethodPut && r.Header.Get("X-Amz-Copy-Source") != "":
		return "CopyObject", a.copy
	case r.Method == http.MethodGet && key != "":
		return "GetObject", a.get
	case r.Method == http.MethodPut && query.Has("partNumber"):
		return "UploadPart", a.uploadPart
	case r.Method == http.MethodPut:
		return "PutObject", a.put
	case r.Method == http.MethodPost && query.Has("uploads"):
		return "CreateMultipartUpload", a.createUpload
	case r.Method == http.MethodPost && query.Has("uploadId"):
		return "CompleteMultipartUpload", a.completeUpload
	case r.Method == http.MethodPost && query.Has("delete"):
		return "DeleteObjects", a.deleteBatch
	}
	return "other", func(http.ResponseWriter, *http.Request, string) error {
		return fmt.Errorf("%s %s is not implemented", r.Method, r.URL)
	}
}

func (a *api) get(w http.ResponseWriter, r *http.Request, key string) error {
	found, ok := a.bucket.get(key)
	if !ok {
		return notFound(w, "NoSuchKey")
	}
	size, status := found.size(), http.StatusOK
	start, end := int64(0), size
	if first, last, ranged := strings.Cut(strings.TrimPrefix(r.Header.Get("Range"), "bytes="), "-"); ranged {
		from, _ := strconv.ParseInt(first, 10, 64)
		to, _ := strconv.ParseInt(cmp.Or(last, strconv.FormatInt(size, 10)), 10, 64)
		if start, end = from, min(to+1, size); first == "" {
			start, end = max(size-to, 0), size
		}
		if start >= end {
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return nil
		}
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, end-1, size))
		status = http.StatusPartialContent
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(end-start, 10))
	w.WriteHeader(status)
	return found.send(w, start, end-start)
}

func notFound(w http.ResponseWriter, code string) error {
	w.WriteHeader(http.StatusNotFound)
	return reply(w, "Error", struct{ Code string }{code})
}

func (a *api) versioning(w http.ResponseWriter, _ *http.Request, _ string) error {
	var answer struct {
		Status string `xml:",omitempty"`
	}
	if a.versioned {
		answer.Status = "Enabled"
	}
	return reply(w, "VersioningConfiguration", answer)
}

func (a *api) head(w http.ResponseWriter, _ *http.Request, key string) error {
	found, ok := a.bucket.get(key)
	if !ok {
		w.WriteHeader(http.StatusNotFound)
		return nil
	}
	if a.versioned {
		w.Header().Set("X-Amz-Version-Id", strconv.FormatInt(found.modified.UnixNano(), 10))
	}
	w.Header().Set("Content-Length", strconv.FormatInt(found.size(), 10))
	w.Header().Set("Last-Modified", found.modified.UTC().Format(http.TimeFormat))
	return nil
}

// copy moves no bytes, so it takes no longer for a large object, as it would on S3.
func (a *api) copy(w http.ResponseWriter, r *http.Request, key string) error {
	source, err := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source"))
	if err != nil {
		return err
	}
	_, source, _ = strings.Cut(source, "/")
	found, ok := a.bucket.get(source)
	if !ok {
		return notFound(w, "NoSuchKey")
	}
	a.bucket.put(key, found.parts...)
	return reply(w, "CopyObjectResult", struct{}{})
}

func (a *api) put(_ http.ResponseWriter, r *http.Request, key string) error {
	whole, err := a.bucket.receive(r.Body)
	if err == nil {
		a.bucket.put(key, whole)
	}
	return err
}

func (a *api) createUpload(w http.ResponseWriter, _ *http.Request, _ string) error {
	return reply(w, "InitiateMultipartUploadResult", struct {
		ID string `xml:"UploadId"`
	}{"upload"})
}

func (a *api) uploadPart(w http.ResponseWriter, r *http.Request, _ string) error {
	received, err := a.bucket.receive(r.Body)
	a.parts.Store(received.path, received)
	w.Header().Set("ETag", received.path)
	return err
}

func (a *api) completeUpload(w http.ResponseWriter, r *http.Request, key string) error {
	var request struct {
		Tags []string `xml:"Part>ETag"`
	}
	if err := xml.NewDecoder(r.Body).Decode(&request); err != nil {
		return err
	}
	var parts []part
	for _, tag := range request.Tags {
		uploaded, ok := a.parts.Load(tag)
		if !ok {
			return fmt.Errorf("no part has the ETag %s", tag)
		}
		parts = append(parts, uploaded.(part))
	}
	a.bucket.put(key, parts...)
	return reply(w, "CompleteMultipartUploadResult", struct{ Key string }{key})
}

func (a *api) deleteBatch(w http.ResponseWriter, r *http.Request, _ string) error {
	var request struct {
		Keys []string `xml:"Object>Key"`
	}
	if err := xml.NewDecoder(r.Body).Decode(&request); err != nil {
		return err
	}
	if len(request.Keys) > pageSize {
		return fmt.Errorf("%d keys in one request", len(request.Keys))
	}
	for _, key := range request.Keys {
		a.bucket.put(key)
	}
	return reply(w, "DeleteResult", struct{}{})
}

func (a *api) list(w http.ResponseWriter, r *http.Request, _ string) error {
	type entry struct {
		Key, LastModified string
		Size              int64
	}
	var page struct {
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []entry
	}
	query := r.URL.Query()
	keys := a.bucket.keys(query.Get("prefix"), cmp.Or(query.Get("continuation-token"), query.Get("start-after")), pageSize+1)
	if page.IsTruncated = len(keys) > pageSize; page.IsTruncated {
		keys, page.NextContinuationToken = keys[:pageSize], keys[pageSize-1]
	}
	for _, key := range keys {
		if found, ok := a.bucket.get(key); ok {
			page.Contents = append(page.Contents, entry{key, found.modified.UTC().Format(time.RFC3339), found.size()})
		}
	}
	return reply(w, "ListBucketResult", page)
}

func reply(w http.ResponseWriter, element string, body any) error {
	return xml.NewEncoder(w).EncodeElement(body, xml.StartElement{Name: xml.Name{Local: element}})
}
