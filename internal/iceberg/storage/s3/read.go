package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/internal/iceberg/storage"
)

// downloadAttempts covers bodies that break off, which the SDK does not retry.
const downloadAttempts = 3

// get downloads a range, or with none the whole object, into p or a new slice. It returns the range's offset too.
func (s *objectStore) get(ctx context.Context, at location, span *string, p []byte) (data []byte, start int64, err error) {
	err = s.call(ctx, "read", at, func(api client, aim option) error {
		for attempt := 1; ; attempt++ {
			out, err := api.GetObject(ctx, &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.key, VersionId: at.version, Range: span}, aim)
			if response(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
				return errPastEnd
			} else if err != nil {
				return err
			}
			if data, err = storage.Download(out.Body, p, aws.ToInt64(out.ContentLength)); err != nil && attempt < downloadAttempts {
				continue
			}
			if err == nil && len(data) > 0 && out.ContentRange != nil {
				_, err = fmt.Sscanf(*out.ContentRange, "bytes %d-", &start)
			}
			return err
		}
	})
	return data, start, err
}

var errPastEnd = errors.New("the range lies past the object's end")

func (s *objectStore) read(ctx context.Context, at location) ([]byte, error) {
	data, _, err := s.get(ctx, at, nil, nil)
	return data, err
}

func (s *objectStore) open(ctx context.Context, at location) (storage.File, error) {
	tail, tailAt, err := s.get(ctx, at, aws.String(fmt.Sprintf("bytes=-%d", storage.TailSize)), nil)
	if errors.Is(err, errPastEnd) {
		// The object is empty, or the store will not serve a tail longer than the object.
		tail, err = s.read(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	return &storage.RemoteFile{Path: at.path, Tail: tail, TailAt: tailAt, Fetch: func(p []byte, offset int64) error {
		span := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)
		_, start, err := s.get(ctx, at, &span, p)
		if err == nil && start != offset {
			return &fs.PathError{Op: "read", Path: at.path, Err: fmt.Errorf("asked for %s, but got the bytes from %d", span, start)}
		}
		return err
	}}, nil
}
