package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// RemoteFile is a File in a bucket, of which the end has been fetched.
type RemoteFile struct {
	Path string
	// Tail is the file from TailAt to its end.
	Tail   []byte
	TailAt int64
	// Fetch fills all of p from the offset on.
	Fetch func(p []byte, offset int64) error
}

// Size implements File.
func (f *RemoteFile) Size() int64 { return f.TailAt + int64(len(f.Tail)) }

// Close implements File.
func (f *RemoteFile) Close() error { return nil }

// ReadAt implements File.
func (f *RemoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.Path, Err: fs.ErrInvalid}
	}
	if n = int(max(0, min(int64(len(p)), f.TailAt-offset))); n > 0 {
		if err := f.Fetch(p[:n], offset); err != nil {
			return 0, err
		}
	}
	if from := offset + int64(n) - f.TailAt; from >= 0 && from < int64(len(f.Tail)) {
		n += copy(p[n:], f.Tail[from:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// stallLimit ends a download that has delivered nothing for this long.
const stallLimit = time.Minute

// Download reads and closes the body of an answer. It fills all of p or, if p is nil, returns the whole body, which is
// expected to have so many bytes.
func Download(body io.ReadCloser, p []byte, expected int64) (_ []byte, err error) {
	watch := time.AfterFunc(stallLimit, func() { _ = body.Close() })
	defer watch.Stop()
	defer body.Close()
	if p != nil {
		_, err = io.ReadFull(watchedReader{body, watch}, p)
	} else {
		whole := bytes.NewBuffer(make([]byte, 0, max(expected, 0)+bytes.MinRead))
		_, err = whole.ReadFrom(watchedReader{body, watch})
		p = whole.Bytes()
	}
	if err != nil {
		// Not wrapped: callers take io.EOF for the file's true end.
		return nil, fmt.Errorf("%w: %s", ErrBrokeOff, err.Error())
	}
	return p, nil
}

type watchedReader struct {
	io.Reader
	watch *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watch.Reset(stallLimit)
	return r.Reader.Read(p)
}

// Pipe makes a Writer of an upload that reads its body. The upload must leave no file if its body or its context fails.
func Pipe(ctx context.Context, upload func(ctx context.Context, body io.Reader) error) Writer {
	ctx, stop := context.WithCancel(ctx)
	r, w := io.Pipe()
	p := &pipe{PipeWriter: w, stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		p.err = upload(ctx, r)
		r.CloseWithError(p.err)
	}()
	return p
}

type pipe struct {
	*io.PipeWriter
	stop   context.CancelFunc
	ended  chan struct{}
	err    error
	closed bool
}

func (p *pipe) Close() error {
	_ = p.PipeWriter.Close()
	<-p.ended
	p.stop()
	p.closed = true
	return p.err
}

func (p *pipe) Abort() {
	if !p.closed {
		p.stop()
		p.CloseWithError(ErrAborted)
		<-p.ended
		p.closed, p.err = true, ErrAborted
	}
}

// NewTransport keeps a connection for every reader, uploader and lister of a run, and gives up on a silent server.
func NewTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.DialContext = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	t.MaxIdleConns, t.MaxIdleConnsPerHost, t.ResponseHeaderTimeout, t.DisableCompression = 256, 256, time.Minute, true
	return t
}

// DeleteEach is Delete for a store that takes a request for each file.
func DeleteEach(ctx context.Context, paths []string, remove func(ctx context.Context, path string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, path := range paths {
		group.Go(func() error {
			if err := remove(ctx, path); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
