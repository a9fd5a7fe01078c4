package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/internal/iceberg/storage"
)

const (
	// stallLimit ends a download that has delivered nothing for this long.
	stallLimit = time.Minute
	// downloadAttempts covers bodies that break off, which the SDK does not retry.
	downloadAttempts = 3
)

// get requests a range, or with none the whole object, and hands the answer to receive.
func (s *objectStore) get(ctx context.Context, at location, span *string, receive func(*s3.GetObjectOutput, io.Reader) error) error {
	return s.call(ctx, "read", at, func(api client, aim option) error {
		var broken error
		for range downloadAttempts {
			out, err := api.GetObject(ctx, &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.key, VersionId: at.version, Range: span}, aim)
			if response(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
				return errPastEnd
			} else if err != nil {
				return err
			}
			watch := time.AfterFunc(stallLimit, func() { _ = out.Body.Close() })
			broken = receive(out, watchedReader{out.Body, watch})
			watch.Stop()
			_ = out.Body.Close()
			if broken == nil {
				break
			}
		}
		return broken
	})
}

var errPastEnd = errors.New("the range lies past the object's end")

type watchedReader struct {
	io.Reader
	watch *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watch.Reset(stallLimit)
	return r.Reader.Read(p)
}

func readBody(out *s3.GetObjectOutput, body io.Reader) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, max(aws.ToInt64(out.ContentLength), 0)+bytes.MinRead))
	_, err := data.ReadFrom(body)
	return data.Bytes(), err
}

func (s *objectStore) read(ctx context.Context, at location) (data []byte, err error) {
	err = s.get(ctx, at, nil, func(out *s3.GetObjectOutput, body io.Reader) (err error) {
		data, err = readBody(out, body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

type remoteFile struct {
	ctx   context.Context
	store *objectStore
	at    location
	// tail is the object from tailAt to its end.
	tail   []byte
	tailAt int64
}

func (s *objectStore) open(ctx context.Context, at location) (storage.File, error) {
	f := &remoteFile{ctx: ctx, store: s, at: at}
	err := s.get(ctx, at, aws.String(fmt.Sprintf("bytes=-%d", storage.TailSize)), func(out *s3.GetObjectOutput, body io.Reader) (err error) {
		if f.tail, err = readBody(out, body); err == nil && len(f.tail) > 0 {
			f.tailAt, err = rangeStart(out)
		}
		return err
	})
	if errors.Is(err, errPastEnd) {
		// The object is empty, or the store will not serve a tail longer than the object.
		f.tail, err = s.read(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// rangeStart is the offset in the object at which the answer's body begins.
func rangeStart(out *s3.GetObjectOutput) (start int64, err error) {
	if out.ContentRange != nil {
		_, err = fmt.Sscanf(*out.ContentRange, "bytes %d-", &start)
	}
	return start, err
}

func (f *remoteFile) Size() int64 { return f.tailAt + int64(len(f.tail)) }

func (f *remoteFile) Close() error { return nil }

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.at.path, Err: fs.ErrInvalid}
	}
	if n = int(max(0, min(int64(len(p)), f.tailAt-offset))); n > 0 {
		span := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(n)-1)
		err := f.store.get(f.ctx, f.at, &span, func(out *s3.GetObjectOutput, body io.Reader) error {
			if start, err := rangeStart(out); err != nil || start != offset {
				return fmt.Errorf("asked for %s, but got %q", span, aws.ToString(out.ContentRange))
			}
			if _, err := io.ReadFull(body, p[:n]); err != nil {
				// Not wrapped: callers take io.EOF for the file's true end.
				return fmt.Errorf("the download broke off: %s", err.Error())
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	if from := offset + int64(n) - f.tailAt; from >= 0 && from < int64(len(f.tail)) {
		n += copy(p[n:], f.tail[from:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
