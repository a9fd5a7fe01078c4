package s3

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"icetender/internal/iceberg/storage"
)

const (
	// partSize is large because S3 bills for each part, and fixed because some stores take only equal parts.
	// It allows files of 312 GiB.
	partSize = 32 << 20
	// partsInFlight bounds a writer's memory at one part more than this.
	partsInFlight = 2
)

var partBuffers = sync.Pool{New: func() any { return new([partSize]byte) }}

// unsignedPayload spares a SHA-256 of the body over plain HTTP, as the SDK does over HTTPS.
var unsignedPayload = s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)

func (c client) checksum(data []byte) *string {
	if !c.checksums {
		return nil
	}
	return new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))))
}

func (s *objectStore) encryption() (kind types.ServerSideEncryption, key *string, err error) {
	if id := s.properties["s3.sse.key"]; id != "" {
		key = &id
	}
	switch name := s.properties["s3.sse.type"]; strings.ToLower(name) {
	case "", "none":
		return "", nil, nil
	case "s3":
		return types.ServerSideEncryptionAes256, nil, nil
	case "kms":
		return types.ServerSideEncryptionAwsKms, key, nil
	case "dsse-kms":
		return types.ServerSideEncryptionAwsKmsDsse, key, nil
	default:
		return "", nil, fmt.Errorf("s3.sse.type is %q: write none, s3, kms or dsse-kms", name)
	}
}

// ifFree makes a request that creates an object. With exclusive set, the request carries the condition that the key is
// free, unless the store turns out not to know that condition. Its caller has just seen the key to be free.
func ifFree(exclusive bool, request func(ifNoneMatch *string) error) error {
	if exclusive {
		if err := request(new("*")); response(err).StatusCode != http.StatusNotImplemented {
			return err
		}
	}
	return request(nil)
}

func (s *objectStore) put(ctx context.Context, at location, data []byte, exclusive bool) error {
	return s.call(ctx, "write", at, func(api client, aim option) error {
		return ifFree(exclusive, func(ifNoneMatch *string) (err error) {
			in := &s3.PutObjectInput{Bucket: &at.bucket, Key: &at.key, Body: bytes.NewReader(data), ChecksumCRC32: api.checksum(data), IfNoneMatch: ifNoneMatch}
			if in.ServerSideEncryption, in.SSEKMSKeyId, err = s.encryption(); err == nil {
				_, err = api.PutObject(ctx, in, aim, unsignedPayload)
			}
			return err
		})
	})
}

// upload is a Writer. A file of one part is a single PUT.
type upload struct {
	store *objectStore
	at    location
	ctx   context.Context
	// exclusive is set if the key must be free.
	exclusive bool
	// sending ends at the first part that fails.
	sending context.Context
	stop    context.CancelCauseFunc
	senders errgroup.Group

	buffer []byte
	id     *string
	parts  []*types.CompletedPart
	ended  bool
	err    error
}

func (s *objectStore) create(ctx context.Context, at location, exclusive bool) *upload {
	u := &upload{store: s, at: at, ctx: ctx, exclusive: exclusive}
	u.sending, u.stop = context.WithCancelCause(ctx)
	u.senders.SetLimit(partsInFlight)
	return u
}

func (u *upload) Write(p []byte) (int, error) {
	if u.ended {
		return 0, fs.ErrClosed
	}
	for rest := p; len(rest) > 0; {
		if len(u.buffer) == partSize {
			u.sendPart()
		}
		if err := context.Cause(u.sending); err != nil {
			return len(p) - len(rest), err
		}
		n := min(len(rest), partSize-len(u.buffer))
		// A small file grows a buffer of its own, and so never holds a whole part's.
		if cap(u.buffer) < partSize && (u.id != nil || len(u.buffer)+n > partSize/4) {
			u.buffer = append(partBuffers.Get().(*[partSize]byte)[:0], u.buffer...)
		}
		u.buffer, rest = append(u.buffer, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (u *upload) begin(checksums bool) error {
	return u.store.call(u.sending, "write", u.at, func(api client, aim option) (err error) {
		in := &s3.CreateMultipartUploadInput{Bucket: &u.at.bucket, Key: &u.at.key}
		if checksums && api.checksums {
			in.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
		}
		if in.ServerSideEncryption, in.SSEKMSKeyId, err = u.store.encryption(); err != nil {
			return err
		}
		out, err := api.CreateMultipartUpload(u.sending, in, aim)
		if err == nil {
			u.id = out.UploadId
		}
		return err
	})
}

// sendPart hands the buffer to a sender, and waits while all are busy. A failure ends u.sending.
func (u *upload) sendPart() {
	if u.id == nil {
		if err := u.begin(true); err != nil {
			u.stop(err)
			return
		}
	}
	data, part := u.buffer, &types.CompletedPart{PartNumber: new(int32(len(u.parts) + 1))}
	u.buffer, u.parts = nil, append(u.parts, part)
	u.senders.Go(func() error {
		err := u.store.call(u.sending, "write", u.at, func(api client, aim option) error {
			part.ChecksumCRC32 = api.checksum(data)
			out, err := api.UploadPart(u.sending, &s3.UploadPartInput{
				Bucket: &u.at.bucket, Key: &u.at.key, UploadId: u.id, PartNumber: part.PartNumber,
				Body: bytes.NewReader(data), ChecksumCRC32: part.ChecksumCRC32,
			}, aim, unsignedPayload)
			if err == nil {
				part.ETag = out.ETag
			}
			return err
		})
		if err != nil {
			u.stop(err)
		} else {
			recycle(data)
		}
		return nil
	})
}

func recycle(buffer []byte) {
	if cap(buffer) == partSize {
		partBuffers.Put((*[partSize]byte)(buffer[:partSize]))
	}
}

func (u *upload) Close() error {
	if !u.ended {
		u.ended = true
		if u.err = u.finish(); u.err != nil {
			u.discard()
		}
		u.stop(fs.ErrClosed)
	}
	return u.err
}

func (u *upload) finish() error {
	if u.id != nil && len(u.buffer) > 0 {
		u.sendPart()
	}
	_ = u.senders.Wait()
	if err := context.Cause(u.sending); err != nil {
		return err
	}
	if u.id == nil {
		err := u.store.put(u.ctx, u.at, u.buffer, u.exclusive)
		if err == nil {
			recycle(u.buffer)
		}
		u.buffer = nil
		return err
	}
	whole := &types.CompletedMultipartUpload{}
	for _, part := range u.parts {
		whole.Parts = append(whole.Parts, *part)
	}
	return u.store.call(u.ctx, "write", u.at, func(api client, aim option) error {
		return ifFree(u.exclusive, func(ifNoneMatch *string) error {
			_, err := api.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
				Bucket: &u.at.bucket, Key: &u.at.key, UploadId: u.id, MultipartUpload: whole, IfNoneMatch: ifNoneMatch,
			}, aim)
			return err
		})
	})
}

func (u *upload) Abort() {
	if !u.ended {
		u.ended, u.err = true, storage.ErrAborted
		u.discard()
	}
}

// discard frees the parts, which S3 bills for but never lists. It runs even after a cancellation.
func (u *upload) discard() {
	u.stop(storage.ErrAborted)
	_ = u.senders.Wait()
	if u.buffer = nil; u.id == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 10*time.Second)
	defer cancel()
	_ = u.store.call(ctx, "abort", u.at, func(api client, aim option) error {
		_, err := api.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.at.bucket, Key: &u.at.key, UploadId: u.id}, aim)
		return err
	})
}
