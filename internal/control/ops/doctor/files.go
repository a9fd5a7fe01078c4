package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
)

// checkFiles probes one table's folder in each bucket, and one on disk.
func (v *visit) checkFiles(ctx context.Context, tables []examined) {
	probed := map[string]bool{}
	for _, t := range tables {
		for _, folder := range t.folders {
			if store := storeOf(folder); !probed[store] && !inTableBucket(folder) {
				probed[store] = true
				v.probe(ctx, t, folder)
			}
		}
	}
}

// storeOf is a path's scheme and bucket, or "" for a path on disk.
func storeOf(path string) string {
	scheme, rest, remote := strings.Cut(drivers.Identity(path), "://")
	if !remote {
		return ""
	}
	bucket, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + bucket
}

func (v *visit) probe(ctx context.Context, t examined, folder string) {
	tables := []string{t.name.String()}
	report := func(check, action string, err error) bool {
		switch {
		case err == nil:
			v.add(OK, check, tables, "", "can %s files in %s", check, folder)
		case errors.Is(err, storage.ErrUnsupported):
			v.add(Error, check, tables, "Exclude the tables in that storage from your policies.", "%v", err)
		case storeOf(folder) == "":
			v.add(Error, check, tables, "Allow this user to "+check+" files in "+folder+".", "cannot %s files: %v", check, err)
		default:
			v.add(Error, check, tables, "Allow "+action+" on "+folder+"/*, and check s3.endpoint and any KMS key.", "cannot %s files: %v", check, err)
		}
		return err == nil
	}
	// The name is not hidden, so that orphan cleanup collects a probe that could not be deleted.
	probe := folder + "/icetender-doctor-" + rand.Text() + ".tmp"
	err := t.files.Write(ctx, probe, []byte("icetender doctor checks access with this file. It can be deleted.\n"))
	written := report("write", "s3:PutObject and s3:AbortMultipartUpload", err)
	if errors.Is(err, storage.ErrUnsupported) {
		return
	}
	if folder == t.location && t.manifestList != "" {
		report("read", "s3:GetObject", read(ctx, t.files, t.manifestList))
	} else if written {
		report("read", "s3:GetObject", read(ctx, t.files, probe))
	}
	report("list", "s3:ListBucket", list(ctx, t.files, folder))
	if written {
		report("delete", "s3:DeleteObject", t.files.Delete(context.WithoutCancel(ctx), []string{probe}))
	}
}

func read(ctx context.Context, files storage.FS, path string) error {
	file, err := files.Open(ctx, path)
	if err != nil {
		return err
	}
	return file.Close()
}

func list(ctx context.Context, files storage.FS, folder string) error {
	for _, err := range files.List(ctx, folder) {
		return err
	}
	return nil
}
