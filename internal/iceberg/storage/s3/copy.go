package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"icetender/internal/iceberg/storage"
)

// copyPartSize is the most that one request copies. S3 allows 5 GiB, but a smaller part is answered well within a
// Lambda function's time. It is a variable so that a test can copy in parts.
var copyPartSize int64 = 1 << 30

func (s *objectStore) Stat(ctx context.Context, path string) (storage.Object, error) {
	at, err := parse(path)
	if err != nil {
		return storage.Object{}, err
	}
	object := storage.Object{Path: path}
	err = s.call(ctx, "stat", at, func(api client, aim option) error {
		out, err := api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &at.bucket, Key: &at.key}, aim)
		if err == nil {
			object.Size, object.Modified = aws.ToInt64(out.ContentLength), aws.ToTime(out.LastModified)
			// The null version is the one that a bucket replaces or drops while its versioning is suspended.
			if version := aws.ToString(out.VersionId); version != "null" {
				object.Version = version
			}
		}
		return err
	})
	return object, err
}

// free parses a path at which there must be no object.
func (s *objectStore) free(ctx context.Context, path string) (location, error) {
	if err := storage.CheckFree(ctx, s, path); err != nil {
		return location{}, err
	}
	return parse(path)
}

func (s *objectStore) CreateNew(ctx context.Context, path string) (storage.Writer, error) {
	at, err := s.free(ctx, path)
	if err != nil {
		return nil, err
	}
	return s.create(ctx, at, true), nil
}

func (*objectStore) Rename(context.Context, string, string) error { return errors.ErrUnsupported }

func (s *objectStore) Clone(ctx context.Context, from storage.Object, to string) error {
	source, err := parse(from.Path)
	if err != nil {
		return err
	}
	target, err := s.free(ctx, to)
	if err != nil {
		return err
	}
	// One request has one set of credentials, and a catalog that signs knows of only one path in it.
	reads, unread := s.grants.Covering(ctx, source.path)
	writes, unwritten := s.grants.Covering(ctx, target.path)
	if err := cmp.Or(unread, unwritten); err != nil || reads != writes || s.sign != nil {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	name := httpbinding.EscapePath(source.bucket+"/"+source.key, false)
	if from.Version != "" {
		name += "?versionId=" + url.QueryEscape(from.Version)
	}
	if from.Size > copyPartSize {
		return s.copyParts(ctx, name, from.Size, target)
	}
	return s.call(ctx, "copy "+from.Path+" to", target, func(api client, aim option) error {
		return ifFree(true, func(ifNoneMatch *string) (err error) {
			in := &s3.CopyObjectInput{Bucket: &target.bucket, Key: &target.key, CopySource: &name, IfNoneMatch: ifNoneMatch}
			if !target.inDirectoryBucket() {
				// To copy an object's tags would take two more permissions.
				in.TaggingDirective = types.TaggingDirectiveReplace
			}
			if in.ServerSideEncryption, in.SSEKMSKeyId, err = s.encryption(); err == nil {
				_, err = api.CopyObject(ctx, in, aim)
			}
			return err
		})
	})
}

func (s *objectStore) copyParts(ctx context.Context, source string, size int64, to location) error {
	u := s.create(ctx, to, true)
	defer u.Abort()
	if err := u.begin(false); err != nil {
		return err
	}
	for from := int64(0); from < size; from += copyPartSize {
		part := &types.CompletedPart{PartNumber: new(int32(len(u.parts) + 1))}
		u.parts = append(u.parts, part)
		u.senders.Go(func() error {
			err := s.call(u.sending, "copy to", to, func(api client, aim option) error {
				out, err := api.UploadPartCopy(u.sending, &s3.UploadPartCopyInput{
					Bucket: &to.bucket, Key: &to.key, UploadId: u.id, PartNumber: part.PartNumber,
					CopySource: &source, CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", from, min(from+copyPartSize, size)-1)),
				}, aim)
				if err == nil && out.CopyPartResult != nil {
					part.ETag = out.CopyPartResult.ETag
				}
				return err
			})
			if err != nil {
				u.stop(err)
			}
			return nil
		})
	}
	return u.Close()
}
