package s3_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/iceberg/storage/storagetest"
	"icetender/internal/model/units"
	"icetender/internal/testkit/testbed"
)

func TestCopiesAndVersionsOnARealServer(t *testing.T) {
	ctx, server := t.Context(), testbed.NewMinIO(t)
	files, bucket := s3.Driver.Open(server.Properties()), server.Bucket(t, "lake", false)
	stat := func(path string) storage.Object {
		object, err := files.Stat(ctx, path)
		storagetest.Must(t, err)
		return object
	}
	keeps := func(path string) bool {
		retention, err := files.Retention(ctx, path)
		storagetest.Must(t, err)
		return retention.KeepsVersion(path, 7*units.Day)
	}
	early, path := bucket+"/early", bucket+"/t/k=a%2Fb c+é/file"
	storagetest.Must(t, files.Write(ctx, early, []byte("before versioning")))
	if keeps(path) {
		t.Error("a bucket without versions is said to keep them")
	}
	server.SetVersioning(t, "lake", types.BucketVersioningStatusEnabled)
	if server.ExpireVersions(t, "lake", "t/", 7); !keeps(path) || stat(early).Version != "" {
		t.Errorf("versions last: %t; the file from before them has the version %q", keeps(path), stat(early).Version)
	}
	if server.ExpireVersions(t, "lake", "t/", 6); keeps(path) || !keeps(early) {
		t.Error("a rule that expires versions sooner must count under its prefix, and only there")
	}

	large := make([]byte, 11<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	storagetest.Must(t, files.Write(ctx, path, large))
	first := stat(path)
	storagetest.Must(t, files.Write(ctx, path, []byte("second")))
	storagetest.Must(t, files.Write(ctx, path+"-other", []byte("another key")))
	storagetest.Must(t, files.Delete(ctx, []string{path}))
	versions, err := files.Versions(ctx, path)
	if err != nil || len(versions) != 2 || versions[0].Size != 6 || versions[1].Version != first.Version {
		t.Fatalf("the versions are %+v, %v", versions, err)
	}
	file, err := files.OpenVersion(ctx, first)
	storagetest.Must(t, err)
	if data, err := io.ReadAll(io.NewSectionReader(file, 0, 1000)); err != nil || !bytes.Equal(data, large[:1000]) {
		t.Errorf("the start of the old version reads wrongly: %v", err)
	}

	s3.CopyInPartsOf(t, 5<<20)
	storagetest.Must(t, files.Clone(ctx, first, path))
	if data, err := files.Read(ctx, path); err != nil || !bytes.Equal(data, large) {
		t.Errorf("the copy in parts has %d bytes, %v", len(data), err)
	}
	if err := files.Clone(ctx, versions[0], path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a copy onto a file gave %v", err)
	}
	if server.SetVersioning(t, "lake", types.BucketVersioningStatusSuspended); keeps(early) {
		t.Error("a bucket whose versioning is suspended is said to keep versions")
	}
}
