package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"icetender/internal/iceberg/storage"
	"icetender/internal/maintenance/gc"
	"icetender/internal/maintenance/trash"
	"icetender/internal/model/policy"
	"icetender/internal/model/units"
)

// overdue is how long past its time trash may be before that shows that its policy does not run. It allows for a weekly cron.
const overdue = 8 * units.Day

// checkTrash finds trash that will be paid for until someone acts.
func (v *visit) checkTrash(tables []examined) {
	for _, t := range tables {
		if t.trash == nil {
			continue
		}
		names := []string{t.name.String()}
		for _, hold := range t.trash.Holds {
			v.add(Warning, "trash", names, "Correct what made the undo necessary, and run `icetender resume "+t.name.Argument()+"` if you have not. The next expiry or orphan cleanup then removes this mark.",
				"run %s on %s was undone, which stops deletions from it and the emptying of its trash", hold.Run, t.name)
		}
		type amount struct{ files, bytes int64 }
		unattended, late := map[string]amount{}, map[string]amount{}
		for _, bin := range t.trash.Bins {
			add := func(to map[string]amount) {
				to[bin.Type] = amount{to[bin.Type].files + bin.Files, to[bin.Type].bytes + bin.Bytes}
			}
			i := slices.IndexFunc(t.policies, func(p policy.Policy) bool { return p.Type == bin.Type && !p.DryRun })
			if i < 0 {
				add(unattended)
			} else if time.Since(gc.DueAt(bin, t.name, gc.TrashPeriod(t.policies[i].Options))) > overdue && len(t.trash.Holds) == 0 {
				add(late)
			}
		}
		for _, kind := range slices.Sorted(maps.Keys(unattended)) {
			v.add(Warning, "trash", names, "Attach a policy of type "+kind+" that is not a dry run, or delete the folder "+t.location+"/"+trash.Folder+".",
				"no policy will empty the trash that %s left on %s: %s, %s", kind, t.name, units.Count(unattended[kind].files, "file"), units.FormatSize(unattended[kind].bytes))
		}
		for _, kind := range slices.Sorted(maps.Keys(late)) {
			v.add(Warning, "trash", names, "Run `icetender explain "+t.name.Argument()+"` to see why that policy does not run, or why it refuses.",
				"the trash that %s left on %s is long past its time: %s, %s", kind, t.name, units.Count(late[kind].files, "file"), units.FormatSize(late[kind].bytes))
		}
	}
}

// checkLifecycle finds what a bucket keeps for ever, and bills for, although no listing shows it.
func (v *visit) checkLifecycle(ctx context.Context, tables []examined) {
	byBucket := map[string][]tenant{}
	for _, t := range tables {
		for _, folder := range t.folders {
			if bucket := storeOf(folder); bucket != "" && !inTableBucket(folder) {
				byBucket[bucket] = append(byBucket[bucket], tenant{folder, t})
			}
		}
	}
	for _, bucket := range slices.Sorted(maps.Keys(byBucket)) {
		tenants := byBucket[bucket]
		retention, err := tenants[0].files.Retention(ctx, tenants[0].folder)
		uncleared := func(clears func(folder string) bool) (names []string) {
			for _, t := range tenants {
				if !clears(t.folder) && !slices.Contains(names, t.name.String()) {
					names = append(names, t.name.String())
				}
			}
			return names
		}
		if errors.Is(err, storage.ErrUnsupported) {
			continue
		} else if err != nil {
			v.add(Warning, "lifecycle", nil, "Allow s3:GetBucketVersioning and s3:GetLifecycleConfiguration on the bucket. Until then the trash copies files, even if the bucket keeps versions.",
				"could not find out what %s keeps of deleted files: %v", bucket, err)
			continue
		}
		if names := uncleared(retention.ClearsVersions); (retention.Versioned || retention.Suspended) && len(names) > 0 {
			v.add(Warning, "lifecycle", names, "Add a lifecycle rule that deletes old versions after at least as many days as the policies' trash. On S3 use NoncurrentVersionExpiration with ExpiredObjectDeleteMarker.",
				"%s keeps old versions and no lifecycle rule expires them, so deleting files frees nothing", bucket)
		}
		if names := uncleared(retention.ClearsUploads); len(names) > 0 {
			v.add(Warning, "lifecycle", names, "Add a lifecycle rule with AbortIncompleteMultipartUpload, unless the store clears such uploads by itself, as MinIO does.",
				"no lifecycle rule in %s aborts unfinished uploads, so the parts that a killed writer leaves are billed for ever", bucket)
		}
	}
}
