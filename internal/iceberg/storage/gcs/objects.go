package gcs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	api "google.golang.org/api/storage/v1"

	"icetender/internal/iceberg/storage"
)

// chunkSize is how much of an upload one request carries, and so how much memory a writer holds.
const chunkSize = 16 << 20

// get downloads a range, or with none the whole file, into p or a new slice. It returns the range's offset too.
func (s *store) get(ctx context.Context, file storage.Object, span string, p []byte) (data []byte, start int64, err error) {
	err = s.call(ctx, "read", file.Path, attempts, func(ctx context.Context, service *api.Service, at object) error {
		request := service.Objects.Get(at.bucket, at.name).Context(ctx)
		if file.Version != "" {
			request.Generation(generationOf(file))
		}
		if span != "" {
			request.Header().Set("Range", "bytes="+span)
		}
		response, err := request.Download() //nolint:bodyclose // storage.Download closes it.
		if statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
			return errPastEnd
		} else if err != nil {
			return err
		}
		// An answer with no range has the whole file.
		_, _ = fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-", &start)
		data, err = storage.Download(response.Body, p, response.ContentLength)
		return err
	})
	return data, start, err
}

var errPastEnd = errors.New("the range lies past the object's end")

func generationOf(version storage.Object) int64 {
	generation, _ := strconv.ParseInt(version.Version, 10, 64) // Only this package makes them.
	return generation
}

func (s *store) Read(ctx context.Context, path string) ([]byte, error) {
	data, _, err := s.get(ctx, storage.Object{Path: path}, "", nil)
	return data, err
}

func (s *store) Open(ctx context.Context, path string) (storage.File, error) {
	return s.OpenVersion(ctx, storage.Object{Path: path})
}

func (s *store) OpenVersion(ctx context.Context, version storage.Object) (storage.File, error) {
	tail, at, err := s.get(ctx, version, fmt.Sprint("-", storage.TailSize), nil)
	if errors.Is(err, errPastEnd) {
		tail, at, err = s.get(ctx, version, "", nil)
	}
	if err != nil {
		return nil, err
	}
	return &storage.RemoteFile{Path: version.Path, Tail: tail, TailAt: at, Fetch: func(p []byte, offset int64) error {
		_, start, err := s.get(ctx, version, fmt.Sprintf("%d-%d", offset, offset+int64(len(p))-1), p)
		if err == nil && start != offset {
			return &fs.PathError{Op: "read", Path: version.Path, Err: fmt.Errorf("asked for the bytes from %d, but got those from %d", offset, start)}
		}
		return err
	}}, nil
}

// put has the server compare a CRC32C with what it received.
func (s *store) put(ctx context.Context, path string, exclusive bool, chunk, tries int, body func() io.Reader) error {
	return s.call(ctx, "write", path, tries, func(ctx context.Context, service *api.Service, at object) error {
		request := service.Objects.Insert(at.bucket, &api.Object{Name: at.name}).Context(ctx).Fields("name", "crc32c").
			Media(body(), googleapi.ChunkSize(chunk), googleapi.ContentType("application/octet-stream"), googleapi.EnableAutoChecksum()).WithRetry(nil, nil)
		if exclusive {
			request.IfGenerationMatch(0)
		}
		if key := s.properties["gcs.kms-key-name"]; key != "" {
			request.KmsKeyName(key)
		}
		_, err := request.Do()
		return err
	})
}

func (s *store) Write(ctx context.Context, path string, data []byte) error {
	return s.put(ctx, path, false, min(chunkSize, len(data)+1), attempts, func() io.Reader { return bytes.NewReader(data) })
}

func (s *store) create(ctx context.Context, path string, exclusive bool) (storage.Writer, error) {
	if err := s.Check(path); err != nil {
		return nil, err
	}
	return storage.Pipe(ctx, func(ctx context.Context, body io.Reader) error {
		return s.put(ctx, path, exclusive, chunkSize, 1, func() io.Reader { return body })
	}), nil
}

func (s *store) Create(ctx context.Context, path string) (storage.Writer, error) {
	return s.create(ctx, path, false)
}

func (s *store) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	return s.create(ctx, path, true)
}

func (*store) Rename(context.Context, string, string) error { return errors.ErrUnsupported }

func (s *store) Clone(ctx context.Context, from storage.Object, to string) error {
	source, err := parse(from.Path)
	if err != nil {
		return err
	}
	// One request has one token.
	reads, unread := s.grants.Covering(ctx, from.Path)
	writes, unwritten := s.grants.Covering(ctx, to)
	if err := cmp.Or(unread, unwritten); err != nil || reads != writes {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	if err := storage.CheckFree(ctx, s, to); err != nil {
		return err
	}
	// A large object takes several calls.
	for progress := new(api.RewriteResponse); !progress.Done; {
		err := s.call(ctx, "copy "+from.Path+" to", to, attempts, func(ctx context.Context, service *api.Service, at object) error {
			request := service.Objects.Rewrite(source.bucket, source.name, at.bucket, at.name, &api.Object{}).Context(ctx).IfGenerationMatch(0)
			if from.Version != "" {
				request.SourceGeneration(generationOf(from))
			}
			if progress.RewriteToken != "" {
				request.RewriteToken(progress.RewriteToken)
			}
			if key := s.properties["gcs.kms-key-name"]; key != "" {
				request.DestinationKmsKeyName(key)
			}
			next, err := request.Do()
			if err == nil {
				progress = next
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// describe goes by when the contents were written, which is when their generation was created.
func describe(path string, o *api.Object) storage.Object {
	created, _ := time.Parse(time.RFC3339, o.TimeCreated) // A file with no time is never taken for an old one.
	return storage.Object{Path: path, Size: int64(o.Size), Modified: created, Version: strconv.FormatInt(o.Generation, 10)}
}

func (s *store) Stat(ctx context.Context, path string) (found storage.Object, err error) {
	err = s.call(ctx, "stat", path, attempts, func(ctx context.Context, service *api.Service, at object) error {
		o, err := service.Objects.Get(at.bucket, at.name).Context(ctx).Do()
		if err == nil {
			found = describe(path, o)
		}
		return err
	})
	return found, err
}

// list yields what starts with a path, and stops when yield returns false.
func (s *store) list(ctx context.Context, prefix string, versions bool, yield func(storage.Object) bool) error {
	for page, first := new(api.Objects), true; first || page.NextPageToken != ""; first = false {
		var root string
		err := s.call(ctx, "list", prefix, attempts, func(ctx context.Context, service *api.Service, at object) error {
			next, err := service.Objects.List(at.bucket).Context(ctx).Prefix(at.name).Versions(versions).PageToken(page.NextPageToken).
				Fields("nextPageToken", "items(name,size,timeCreated,generation)").Do()
			if root = strings.TrimSuffix(prefix, at.name); err == nil {
				page = next
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, o := range page.Items {
			// A name that ends in a slash is a folder's marker.
			if !strings.HasSuffix(o.Name, "/") && !yield(describe(root+o.Name, o)) {
				return nil
			}
		}
	}
	return nil
}

func (s *store) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		err := s.list(ctx, storage.AsFolder(folder), false, func(o storage.Object) bool {
			o.Version = ""
			return yield(o, nil)
		})
		if err != nil {
			yield(storage.Object{}, err)
		}
	}
}

func (s *store) Delete(ctx context.Context, paths []string) error {
	return storage.DeleteEach(ctx, paths, func(ctx context.Context, path string) error {
		return s.call(ctx, "delete", path, attempts, func(ctx context.Context, service *api.Service, at object) error {
			return service.Objects.Delete(at.bucket, at.name).Context(ctx).Do()
		})
	})
}
