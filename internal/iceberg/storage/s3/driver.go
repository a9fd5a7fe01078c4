// Package s3 is the storage driver for Amazon S3 and the stores that speak its protocol.
package s3

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"strings"

	"icetender/internal/iceberg/storage"
)

var schemes = []string{"s3", "s3a", "s3n"}

// Driver is configured by the s3.* and client.* properties.
var Driver = storage.Driver{
	Schemes:       schemes,
	Open:          func(properties map[string]string) storage.Store { return newObjectStore(properties) },
	NewIdentifier: func() storage.Identifier { return identity },
}

// location is a path as it was written, with its bucket and key.
type location struct {
	path, bucket, key string
	// version is nil for the object's current one.
	version *string
}

func parse(path string) (location, error) {
	_, rest := storage.CutScheme(path)
	bucket, key, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
	if bucket == "" {
		return location{}, fmt.Errorf("%s names no bucket", path)
	}
	return location{path: path, bucket: bucket, key: key}, nil
}

func (at location) inDirectoryBucket() bool { return strings.HasSuffix(at.bucket, "--x-s3") }

// identity is s3://bucket/key. The key is untouched, because S3 takes a//b and a/b for different objects.
func identity(path string) string {
	if strings.HasPrefix(path, "s3://") {
		return path
	}
	at, err := parse(path)
	if err != nil {
		return path
	}
	return "s3://" + at.bucket + "/" + at.key
}

func (s *objectStore) Region(path string) string {
	at, _ := parse(path) // A malformed path has no bucket.
	learned, _ := s.regions.Load(at.bucket)
	region, _ := learned.(string)
	return region
}

func (s *objectStore) Check(path string) error {
	_, err := parse(path)
	return err
}

func (s *objectStore) Read(ctx context.Context, path string) ([]byte, error) {
	at, err := parse(path)
	if err != nil {
		return nil, err
	}
	return s.read(ctx, at)
}

func (s *objectStore) Open(ctx context.Context, path string) (storage.File, error) {
	at, err := parse(path)
	if err != nil {
		return nil, err
	}
	return s.open(ctx, at)
}

func (s *objectStore) Write(ctx context.Context, path string, data []byte) error {
	at, err := parse(path)
	if err != nil {
		return err
	}
	if len(data) > partSize {
		return storage.Put(ctx, s, path, bytes.NewReader(data))
	}
	return s.put(ctx, at, data, false)
}

func (s *objectStore) Create(ctx context.Context, path string) (storage.Writer, error) {
	at, err := parse(path)
	if err != nil {
		return nil, err
	}
	return s.create(ctx, at, false), nil
}

func (s *objectStore) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		if at, err := parse(storage.AsFolder(folder)); err != nil {
			yield(storage.Object{}, err)
		} else {
			s.list(ctx, at, yield)
		}
	}
}

func (s *objectStore) Delete(ctx context.Context, paths []string) (err error) {
	objects := make([]location, len(paths))
	for i, path := range paths {
		if objects[i], err = parse(path); err != nil {
			return err
		}
	}
	return s.delete(ctx, objects)
}
