package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"icetender/internal/iceberg/catalog"
	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/model/name"
)

// place is a folder that maintenance writes to.
type place struct {
	folder string
	// suffix ends the names of the files there. Some table buckets take no other names.
	suffix string
	// otherwise is a way to do without the folder, if there is one.
	otherwise string
}

// checkFiles probes each kind of folder once for a namespace in a bucket, and for every table on disk. It leaves a
// store at the first folder that fails, since the others would mostly repeat the error.
func (v *visit) checkFiles(ctx context.Context, tables []examined) {
	probed, failed := map[[3]string]bool{}, map[string]bool{}
	for _, t := range tables {
		for _, p := range t.places {
			store, sample := storeOf(p.folder), name.Join(t.name.Namespace)
			if store == "" {
				sample = t.name.String()
			}
			if key := [3]string{store, sample, p.suffix}; !probed[key] && !failed[store] && !inTableBucket(p.folder) {
				probed[key], failed[store] = true, !v.probe(ctx, t, p)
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

var s3Actions = map[string]string{"write": "s3:PutObject and s3:AbortMultipartUpload", "read": "s3:GetObject", "list": "s3:ListBucket", "delete": "s3:DeleteObject"}

func accessAdvice(check, folder string) string {
	switch scheme, _ := storage.CutScheme(storeOf(folder)); scheme {
	case "s3":
		return "Allow " + s3Actions[check] + " on " + folder + "/*, and check s3.endpoint and any KMS key."
	case "gs":
		return "Grant the role Storage Object User on " + storeOf(folder) + ", and check the gcs.* properties."
	case "abfss":
		return "Grant the role Storage Blob Data Contributor on " + storeOf(folder) + ", and check the adls.* properties."
	}
	return "Allow this user to " + check + " files in " + folder + "."
}

func (v *visit) probe(ctx context.Context, t examined, p place) (sound bool) {
	tables, sound := []string{t.name.String()}, true
	report := func(check string, err error) bool {
		sound = sound && err == nil
		switch {
		case err == nil:
			v.add(OK, check, tables, "", "can %s files in %s", check, storeOrDisk(p.folder))
		case errors.Is(err, storage.ErrUnsupported):
			v.add(Error, check, tables, "Exclude the tables in that storage from your policies.", "%v", storage.ErrUnsupported)
		default:
			v.add(Error, check, tables, accessAdvice(check, p.folder)+p.otherwise, "cannot %s files: %v", check, err)
		}
		return err == nil
	}
	// The name is not hidden, so that orphan cleanup collects a probe that could not be deleted.
	probe := p.folder + "/icetender-doctor-" + rand.Text() + p.suffix
	err := t.files.Write(ctx, probe, []byte("icetender doctor checks access with this file. It can be deleted.\n"))
	written := report("write", err)
	if errors.Is(err, storage.ErrUnsupported) {
		return false
	}
	if strings.HasPrefix(t.manifestList, p.folder) {
		report("read", read(ctx, t.files, t.manifestList))
	} else if written {
		report("read", read(ctx, t.files, probe))
	}
	report("list", list(ctx, t.files, p.folder))
	if written {
		report("delete", t.files.Delete(context.WithoutCancel(ctx), []string{probe}))
	}
	return sound
}

func storeOrDisk(folder string) string {
	if store := storeOf(folder); store != "" {
		return store + ", tried for one table of each namespace"
	}
	return "the tables' folders on disk"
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

// checkCommits asks the catalog about one table of each namespace.
func (v *visit) checkCommits(ctx context.Context, c *catalog.Catalog, tables []examined) {
	asked := map[string]bool{}
	var allowed, unknown []string
	for _, t := range tables {
		namespace := name.Join(t.name.Namespace)
		if asked[namespace] || !slices.ContainsFunc(t.policies, commits) {
			continue
		}
		asked[namespace] = true
		loaded, err := c.Load(ctx, t.name)
		if err == nil {
			err = c.CheckCommit(ctx, loaded)
		}
		switch n := t.name.String(); {
		case err == nil:
			allowed = append(allowed, n)
		case errors.Is(err, errors.ErrUnsupported):
			unknown = append(unknown, n)
		default:
			v.add(Error, "commit", []string{n}, adviceFor(err, v.catalog), "cannot commit: %v", err)
		}
	}
	if len(allowed) > 0 {
		v.add(OK, "commit", allowed, "", "can commit to %s", some(allowed))
	}
	if len(unknown) > 0 {
		v.add(Warning, "commit", unknown, "Run a compaction or a manifest rewrite on one table to find out.", "the catalog cannot be asked whether it would take a commit to %s", some(unknown))
	}
}
