package azure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"icetender/internal/backoff"
	"icetender/internal/iceberg/storage"
)

const (
	// blockSize allows files of 390 GiB. A writer holds blocksInFlight of them.
	blockSize      = 8 << 20
	blocksInFlight = 3
)

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// get fills p from an offset on or, if p is nil, downloads the whole file.
func (s *store) get(ctx context.Context, path string, p []byte, offset int64) (data []byte, err error) {
	err = s.call(ctx, "read", path, func(ctx context.Context, c *container.Client, at location) error {
		answer, err := c.NewBlobClient(at.name).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: int64(len(p))}})
		if err == nil {
			data, err = storage.Download(answer.NewRetryReader(ctx, nil), p, value(answer.ContentLength))
		}
		return err
	})
	return data, err
}

func (s *store) Read(ctx context.Context, path string) ([]byte, error) {
	return s.get(ctx, path, nil, 0)
}

// Open takes two requests, because Azure has no range that counts from the end.
func (s *store) Open(ctx context.Context, path string) (storage.File, error) {
	object, err := s.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	f := &storage.RemoteFile{Path: path, Tail: make([]byte, min(object.Size, storage.TailSize)), TailAt: max(object.Size-storage.TailSize, 0)}
	f.Fetch = func(p []byte, offset int64) error {
		_, err := s.get(ctx, path, p, offset)
		return err
	}
	if len(f.Tail) > 0 {
		if err := f.Fetch(f.Tail, f.TailAt); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (s *store) Stat(ctx context.Context, path string) (object storage.Object, err error) {
	err = s.call(ctx, "stat", path, func(ctx context.Context, c *container.Client, at location) error {
		answer, err := c.NewBlobClient(at.name).GetProperties(ctx, nil)
		object = storage.Object{Path: path, Size: value(answer.ContentLength), Modified: value(answer.LastModified)}
		return err
	})
	return object, err
}

func (s *store) Write(ctx context.Context, path string, data []byte) error {
	if len(data) > blockSize {
		return storage.Put(ctx, s, path, bytes.NewReader(data))
	}
	return s.call(ctx, "write", path, func(ctx context.Context, c *container.Client, at location) error {
		_, err := c.NewBlockBlobClient(at.name).Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), &blockblob.UploadOptions{TransactionalValidation: blob.TransferValidationTypeComputeCRC64()})
		return err
	})
}

func ifFree() *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
}

// create leaves no file if it is aborted. Azure drops blocks that were never committed after a week.
func (s *store) create(ctx context.Context, path string, conditions *blob.AccessConditions) (storage.Writer, error) {
	if err := s.Check(path); err != nil {
		return nil, err
	}
	return storage.Pipe(ctx, func(ctx context.Context, body io.Reader) error {
		return s.call(ctx, "write", path, func(ctx context.Context, c *container.Client, at location) error {
			_, err := c.NewBlockBlobClient(at.name).UploadStream(ctx, body, &blockblob.UploadStreamOptions{
				BlockSize: blockSize, Concurrency: blocksInFlight, AccessConditions: conditions, TransactionalValidation: blob.TransferValidationTypeComputeCRC64(),
			})
			return err
		})
	}), nil
}

func (s *store) Create(ctx context.Context, path string) (storage.Writer, error) {
	return s.create(ctx, path, nil)
}

func (s *store) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	return s.create(ctx, path, ifFree())
}

func (*store) Rename(context.Context, string, string) error { return errors.ErrUnsupported }

var copyPolls = backoff.Policy{First: 100 * time.Millisecond, Most: 5 * time.Second}

// Clone copies within a container, where the request's own credentials also serve to read the source.
func (s *store) Clone(ctx context.Context, from storage.Object, to string) error {
	return s.call(ctx, "copy "+from.Path+" to", to, func(ctx context.Context, c *container.Client, at location) error {
		source, err := parse(from.Path)
		if err != nil || source.account != at.account || source.container != at.container {
			return cmp.Or(err, errors.ErrUnsupported)
		}
		a, _ := s.accountOf(source) // The target has the same one.
		sas, _, err := s.sasFor(ctx, from.Path, a)
		if err != nil {
			return err
		}
		target := c.NewBlobClient(at.name)
		started, err := target.StartCopyFromURL(ctx, strings.TrimSuffix(c.NewBlobClient(source.name).URL()+"?"+sas, "?"), &blob.StartCopyFromURLOptions{AccessConditions: ifFree()})
		if err != nil {
			return err
		}
		return awaitCopy(ctx, target, value(started.CopyStatus), value(started.CopyID))
	})
}

// awaitCopy removes the target of a copy that does not succeed, since Azure shows it from the start.
func awaitCopy(ctx context.Context, target *blob.Client, status blob.CopyStatusType, id string) (err error) {
	for try := 1; status == blob.CopyStatusTypePending && err == nil; try++ {
		if err = copyPolls.Wait(ctx, try); err == nil {
			var now blob.GetPropertiesResponse
			now, err = target.GetProperties(ctx, nil)
			status = value(now.CopyStatus)
		}
	}
	if status == blob.CopyStatusTypeSuccess {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if _, unaborted := target.AbortCopyFromURL(ctx, id, nil); unaborted == nil || err == nil {
		_, _ = target.Delete(ctx, nil)
	}
	return cmp.Or(err, fmt.Errorf("the copy ended as %s", status))
}

func (s *store) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		folder := storage.AsFolder(folder)
		err := s.call(ctx, "list", folder, func(ctx context.Context, c *container.Client, at location) error {
			options := &container.ListBlobsFlatOptions{Prefix: &at.name, Include: container.ListBlobsInclude{Metadata: true}}
			for pages := c.NewListBlobsFlatPager(options); pages.More(); {
				page, err := pages.NextPage(ctx)
				if err != nil {
					return err
				}
				for _, item := range value(page.Segment).BlobItems {
					rest, below := strings.CutPrefix(value(item.Name), at.name)
					if !below {
						return fmt.Errorf("the listing has %s, which is not in that folder as it is spelled", value(item.Name))
					}
					about := value(item.Properties)
					if !isFolder(item) && !yield(storage.Object{Path: folder + rest, Size: value(about.ContentLength), Modified: value(about.LastModified)}, nil) {
						return nil
					}
				}
			}
			return nil
		})
		if err != nil {
			yield(storage.Object{}, err)
		}
	}
}

// isFolder knows the empty blobs that stand for the folders of a hierarchical namespace, and of Hadoop's wasb.
func isFolder(item *container.BlobItem) bool {
	for key, flag := range item.Metadata {
		if (strings.EqualFold(key, "hdi_isfolder") || strings.EqualFold(key, "asv_isfolder")) && strings.EqualFold(value(flag), "true") {
			return true
		}
	}
	return strings.HasSuffix(value(item.Name), "/")
}

func (s *store) Delete(ctx context.Context, paths []string) error {
	return storage.DeleteEach(ctx, paths, func(ctx context.Context, path string) error {
		return s.call(ctx, "delete", path, func(ctx context.Context, c *container.Client, at location) error {
			_, err := c.NewBlobClient(at.name).Delete(ctx, nil)
			return err
		})
	})
}

// Retention reports no versions, because only Azure's management API says whether an account keeps them and for how
// long. The trash therefore copies.
func (*store) Retention(context.Context, string) (storage.Retention, error) {
	return storage.Retention{Rules: []storage.Rule{{AbortsUploads: 7 * 24 * time.Hour}}}, nil
}

func (*store) Versions(context.Context, string) ([]storage.Object, error) { return nil, nil }

func (*store) OpenVersion(_ context.Context, version storage.Object) (storage.File, error) {
	return nil, &fs.PathError{Op: "read a version of", Path: version.Path, Err: fs.ErrNotExist}
}
