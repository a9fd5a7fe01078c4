package document

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// Removed is what an edit took out of a table's metadata, as it was written. Its JSON is stored in the trash's receipts.
type Removed struct {
	Snapshots  []json.RawMessage          `json:"snapshots,omitempty"`
	Refs       map[string]json.RawMessage `json:"refs,omitempty"`
	Statistics []Statistics               `json:"statistics,omitempty"`
	// Log is the start of the snapshot log, and LogNext the entry that came after it.
	Log     []json.RawMessage `json:"log,omitempty"`
	LogNext json.RawMessage   `json:"logNext,omitempty"`
}

// SnapshotIDs are those of r's snapshots.
func (r Removed) SnapshotIDs() (ids []int64) {
	for _, s := range r.Snapshots {
		ids = append(ids, integer(s, keySnapshotID))
	}
	return ids
}

// Removes is what Apply would take out of the document.
func (d *Document) Removes(e Edit) (Removed, error) {
	members, err := d.members()
	w, ids := &editor{members: members, err: err}, e.removes()
	goes := func(entry json.RawMessage) bool { return ids[integer(entry, keySnapshotID)] }
	r := Removed{
		Snapshots:  slices.DeleteFunc(w.list(keySnapshots), func(s json.RawMessage) bool { return !goes(s) }),
		Statistics: slices.DeleteFunc(w.statistics(), func(s Statistics) bool { return !ids[s.SnapshotID] }),
		Refs:       map[string]json.RawMessage{},
	}
	for _, ref := range w.object(members.get(keyRefs)) {
		if slices.Contains(e.RemoveRefs, ref.key) {
			r.Refs[ref.key] = ref.value
		}
	}
	log := w.list(keySnapshotLog)
	if from := logStart(log, goes); 0 < from && from < len(log) {
		r.Log, r.LogNext = log[:from], log[from]
	}
	return r, w.err
}

// Restorable is the part of r that the document lacks and can take, given which snapshots are wanted. The rest is the
// names of the branches and tags that cannot come back, because their snapshot cannot or their name has been taken.
func (d *Document) Restorable(r Removed, wanted func(snapshotID int64) bool) (part Removed, lostRefs []string, err error) {
	members, err := d.members()
	w := &editor{members: members, err: err}
	has, restored := map[int64]bool{}, map[int64]bool{}
	for _, s := range w.list(keySnapshots) {
		has[integer(s, keySnapshotID)] = true
	}
	for _, s := range r.Snapshots {
		if id := integer(s, keySnapshotID); !has[id] && wanted(id) {
			has[id], restored[id], part.Snapshots = true, true, append(part.Snapshots, s)
		}
	}
	part.Statistics = slices.DeleteFunc(slices.Clone(r.Statistics), func(s Statistics) bool { return !restored[s.SnapshotID] })
	refs := w.object(members.get(keyRefs))
	part.Refs = map[string]json.RawMessage{}
	for name, ref := range r.Refs {
		switch id := integer(ref, keySnapshotID); {
		case refs.get(name) == nil && has[id]:
			part.Refs[name] = ref
		case integer(refs.get(name), keySnapshotID) != id:
			lostRefs = append(lostRefs, name)
		}
	}
	slices.Sort(lostRefs)
	// The log must stay without a gap, so its start comes back only where it was cut off.
	log := w.list(keySnapshotLog)
	joins := func(entry json.RawMessage) bool {
		return integer(entry, keySnapshotID) == integer(log[0], keySnapshotID) && integer(entry, keyTimestamp) == integer(log[0], keyTimestamp)
	}
	if len(log) > 0 {
		if end := slices.IndexFunc(append(slices.Clone(r.Log), r.LogNext), joins); end > 0 {
			part.Log = r.Log[logStart(r.Log[:end], func(entry json.RawMessage) bool { return !has[integer(entry, keySnapshotID)] }):end]
		}
	}
	return part, lostRefs, w.err
}

func (w *editor) restore(r Removed) {
	if len(r.Snapshots) > 0 {
		w.set(keySnapshots, encodeList(mergeSnapshots(r.Snapshots, w.list(keySnapshots))))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Refs)) {
		w.setRef(name, r.Refs[name])
	}
	w.setStatistics(r.Statistics)
	if len(r.Log) > 0 {
		w.set(keySnapshotLog, encodeList(slices.Concat(r.Log, w.list(keySnapshotLog))))
	}
}

// mergeSnapshots keeps the order within each list, and otherwise puts the older snapshot first.
func mergeSnapshots(a, b []json.RawMessage) (merged []json.RawMessage) {
	order := func(key string) int { return cmp.Compare(integer(a[0], key), integer(b[0], key)) }
	for len(a) > 0 && len(b) > 0 {
		if cmp.Or(order("sequence-number"), order(keyTimestamp)) <= 0 {
			merged, a = append(merged, a[0]), a[1:]
		} else {
			merged, b = append(merged, b[0]), b[1:]
		}
	}
	return slices.Concat(merged, a, b)
}

// Amendment corrects a snapshot that the table already has.
type Amendment struct {
	SnapshotID int64
	// ManifestList takes the place of the snapshot's list.
	ManifestList string
	// Summary has the keys of the snapshot's summary that get a new value.
	Summary map[string]string
}

func (w *editor) amend(amendments []Amendment) {
	if len(amendments) == 0 {
		return
	}
	byID := map[int64]Amendment{}
	for _, a := range amendments {
		byID[a.SnapshotID] = a
	}
	snapshots := w.list(keySnapshots)
	for i := range snapshots {
		a, amended := byID[integer(snapshots[i], keySnapshotID)]
		if !amended {
			continue
		}
		s := w.object(snapshots[i]).without("manifests").with("manifest-list", encode(a.ManifestList))
		// A summary must have an operation, so none is made up for a snapshot of format 1 that has none.
		if summary := w.object(s.get("summary")); len(summary) > 0 && len(a.Summary) > 0 {
			for _, key := range slices.Sorted(maps.Keys(a.Summary)) {
				summary = summary.with(key, encode(a.Summary[key]))
			}
			s = s.with("summary", summary.encode())
		}
		snapshots[i] = s.encode()
	}
	w.set(keySnapshots, encodeList(snapshots))
}
