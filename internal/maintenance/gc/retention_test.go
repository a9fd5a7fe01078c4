package gc_test

import (
	"fmt"
	"testing"
	"time"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/outcome"
)

func ms(days int) int64 { return (time.Duration(days) * day).Milliseconds() }

// aged has snapshots 1 to 6 on main, a little over 60, 50, … 10 days old at a run. Each replaces the file of the last,
// so snapshot 3 was the head until 30 days ago.
func aged(s *site, summaries map[int]map[string]string) *tab {
	b := s.table("t")
	for i := 1; i <= 6; i++ {
		b.commit(commit{age: 60 - 10*i, add: []string{fmt.Sprint("data/", i)}, remove: []string{fmt.Sprint("data/", i-1)}, summary: summaries[i]})
	}
	return b
}

func TestRetentionFollowsIcebergsRules(t *testing.T) {
	for what, c := range map[string]struct {
		set        options
		properties map[string]string
		prepare    func(*tab)
		kept       []int64
		refs       []string
	}{
		"by default the head stays":     {kept: []int64{6}},
		"older-than":                    {set: options{"older-than": "840h"}, kept: []int64{3, 4, 5, 6}},
		"retain-last":                   {set: options{"retain-last": "2"}, kept: []int64{5, 6}},
		"the table's age, as a default": {properties: map[string]string{"history.expire.max-snapshot-age-ms": fmt.Sprint(ms(25))}, kept: []int64{4, 5, 6}},
		"the table's age, where it keeps more": {set: options{"older-than": "1h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": fmt.Sprint(ms(35))}, kept: []int64{3, 4, 5, 6}},
		"the policy's age, where it keeps more": {set: options{"older-than": "840h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": "1"}, kept: []int64{3, 4, 5, 6}},
		"the table's count, where it keeps more": {set: options{"retain-last": "2"},
			properties: map[string]string{"history.expire.min-snapshots-to-keep": "4"}, kept: []int64{3, 4, 5, 6}},
		"Java's for ever": {set: options{"older-than": "1h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": "9223372036854775807"}, kept: []int64{1, 2, 3, 4, 5, 6}},
		"a tag and a branch keep their heads, even with a minimum of 0": {
			set: options{"retain-last": "1"}, properties: map[string]string{"history.expire.min-snapshots-to-keep": "0"},
			prepare: func(b *tab) { b.ref("v1", "tag", 1, nil); b.ref("side", "branch", 3, nil) },
			kept:    []int64{1, 3, 6}, refs: []string{"v1", "side"}},
		"a branch's own count": {
			prepare: func(b *tab) { b.ref("side", "branch", 3, object{"min-snapshots-to-keep": 2}) }, kept: []int64{2, 3, 6}, refs: []string{"side"}},
		"a branch's own age": {
			prepare: func(b *tab) { b.ref("side", "branch", 4, object{"max-snapshot-age-ms": ms(45)}) }, kept: []int64{2, 3, 4, 6}, refs: []string{"side"}},
		"a ref past its own age goes, with its snapshot": {
			prepare: func(b *tab) {
				b.ref("old", "tag", 1, object{"max-ref-age-ms": ms(55)})
				b.ref("young", "tag", 2, object{"max-ref-age-ms": ms(55)})
			}, kept: []int64{2, 6}, refs: []string{"young"}},
		"the table's ref age spares main, and refs with their own": {
			properties: map[string]string{"history.expire.max-ref-age-ms": "1"},
			prepare: func(b *tab) {
				b.ref("side", "branch", 2, nil)
				b.ref("own", "tag", 3, object{"max-ref-age-ms": ms(99)})
			},
			kept: []int64{3, 6}, refs: []string{"own"}},
		"a ref goes though its snapshot stays": {set: options{"retain-last": "9"},
			prepare: func(b *tab) { b.ref("old", "tag", 6, object{"max-ref-age-ms": 1}) }, kept: []int64{1, 2, 3, 4, 5, 6}},
		"a staged snapshot stays while it is young": {set: options{"older-than": "360h"},
			prepare: func(b *tab) {
				b.commit(commit{branch: "-", parent: 5, age: 9, add: []string{"data/old-stage"}})
				b.commit(commit{branch: "-", parent: 6, add: []string{"data/young-stage"}})
			}, kept: []int64{5, 6, 8}},
		"a pinned id":    {set: options{"pin-snapshots": `["4", "12345"]`}, kept: []int64{4, 5, 6}},
		"a reader's pin": {properties: map[string]string{"icetender.pin.billing": "3"}, kept: []int64{3, 4, 5, 6}},
		"a pin that is gone keeps its child on": {properties: map[string]string{"icetender.pin.billing": "1"},
			prepare: func(b *tab) { b.Snapshots = b.Snapshots[1:] }, kept: []int64{2, 3, 4, 5, 6}},
		"pinned tags": {set: options{"pin-snapshots": `["reader*"]`},
			prepare: func(b *tab) { b.ref("reader/billing", "tag", 4, nil); b.ref("v1", "tag", 1, nil) },
			kept:    []int64{1, 4, 5, 6}, refs: []string{"reader/billing", "v1"}},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(onDisk(t), nil)
			if c.properties != nil {
				b.Properties = c.properties
			}
			if c.prepare != nil {
				c.prepare(b)
			}
			b.save().expire(c.set)
			same(t, "snapshots", b.snapshotIDs(), c.kept...)
			same(t, "refs", b.refNames(), append(c.refs, "main")...)
			if again := b.planExpiry(c.set).ok(); again.Plan != nil {
				t.Errorf("a second run has work: %s", again.Reason.Text)
			}
		})
	}
}

func TestExpiryKeepsABranchsSettings(t *testing.T) {
	b := aged(onDisk(t), nil)
	b.ref("main", "branch", 6, object{"min-snapshots-to-keep": 2, "max-snapshot-age-ms": 7})
	b.save().expire(nil)
	if ref := b.stored().Metadata.Ref(); *ref.MinSnapshotsToKeep != 2 || *ref.MaxSnapshotAgeMs != 7 {
		t.Errorf("main is now %+v", ref)
	}
	same(t, "snapshots", b.snapshotIDs(), 5, 6)
}

func flink(job string, checkpoint int) map[string]string {
	return map[string]string{"flink.job-id": job, "flink.operator-id": operator, "flink.max-committed-checkpoint-id": fmt.Sprint(checkpoint)}
}

const operator = "90bea66de1c231edf33913ecd54406c1"

func TestStreamingWritersCheckpointsStayReachable(t *testing.T) {
	type summaries = map[int]map[string]string
	kafka := map[string]string{"kafka.connect.offsets.control.orders": `{"0":7}`}
	spark := map[string]string{"spark.sql.streaming.queryId": "q", "spark.sql.streaming.epochId": "4"}
	for what, c := range map[string]struct {
		summaries summaries
		set       options
		kept      []int64
		says      string
	}{
		"Flink's last, however old":  {summaries{1: flink("a", 1), 2: flink("a", 2)}, nil, []int64{2, 3, 4, 5, 6}, "4 more are kept for the checkpoint of Flink job a-"},
		"Kafka Connect":              {summaries{3: kafka, 4: kafka}, nil, []int64{4, 5, 6}, "Kafka Connect job control.orders in snapshot 4"},
		"Spark":                      {summaries{5: spark}, nil, []int64{5, 6}, "Spark job q"},
		"each engine's":              {summaries{2: kafka, 6: flink("a", 1)}, nil, []int64{2, 3, 4, 5, 6}, "Kafka Connect"},
		"a second job's, for a time": {summaries{1: flink("a", 1), 5: flink("b", 1), 6: flink("c", 1)}, nil, []int64{5, 6}, "Flink job b-"},
		"for a longer time":          {summaries{3: flink("a", 1), 6: flink("b", 1)}, options{"checkpoint-max-age": "1200h"}, []int64{3, 4, 5, 6}, "Flink job a-"},
		"unless switched off":        {summaries{2: flink("a", 2)}, options{"keep-checkpoints": "false"}, []int64{6}, "5 of 6 snapshots"},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(onDisk(t), c.summaries).save()
			b.expire(c.set).says(c.says)
			same(t, "snapshots", b.snapshotIDs(), c.kept...)
		})
	}
}

func TestNothingToExpireCommitsNothingAndSaysHowLongThatHolds(t *testing.T) {
	b := aged(onDisk(t), nil)
	b.ref("old", "tag", 2, object{"max-ref-age-ms": ms(70)})
	set := options{"older-than": "2400h"}
	first := b.save().expire(set).says("0 of 6 snapshots past retention (keep 100d and the last 1)")
	if want := time.UnixMilli(b.Snapshots[1].TimestampMs + ms(70) + 1); !first.Holds.Equal(want) || b.stored().Location != b.at {
		t.Errorf("the answer holds until %s, want %s; the table is at %s", first.Holds, want, b.stored().Location)
	}
	if before, at := b.plan(expiry.New(b.index()), set, first.Holds.Add(-time.Millisecond), nil), b.plan(expiry.New(b.index()), set, first.Holds, nil); before.Plan != nil || at.Plan == nil {
		t.Errorf("just before that: %s; at that time: %s", before.Reason.Text, at.Reason.Text)
	}

	tagged := b.table("tagged").replace(2)
	tagged.ref("v1", "tag", 1, nil)
	for _, idle := range []*tab{tagged, b.table("empty")} {
		if s := idle.save().expire(nil); s.Plan != nil || !s.Holds.Equal(maintenance.Forever) {
			t.Errorf("%s: %s, until %s", idle.name, s.Reason.Text, s.Holds)
		}
	}
}

func TestUnreadableRetentionSettingsAreRefused(t *testing.T) {
	for _, key := range []string{"history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep", "history.expire.max-ref-age-ms", "icetender.pin.reader"} {
		b := onDisk(t).table("t").replace(2)
		b.Properties[key] = "30 days"
		b.save().planExpiry(options{"older-than": "1h", "retain-last": "1"}).stops(outcome.Refused, "bad-option").says(key, "30 days")
	}
}

func TestASnapshotsAgeCountsFromWhenItWasReplaced(t *testing.T) {
	moved := func(b *tab, id, daysAgo int64) {
		b.ref("main", "branch", id, nil)
		b.MainLog = append(b.MainLog, object{"snapshot-id": id, "timestamp-ms": now.UnixMilli() - ms(int(daysAgo))})
	}
	// The table's last version is a day old at the run, and the one before it ten.
	lately := func(b *tab, change func()) {
		b.save()
		change()
		b.History, b.at = append(b.History, object{"metadata-file": b.at, "timestamp-ms": b.Updated}), ""
		b.Updated = now.UnixMilli() - ms(1)
	}
	for what, c := range map[string]struct {
		prepare func(*tab)
		kept    []int64
	}{
		"an idle table was just compacted": {func(b *tab) { b.commit(commit{age: -10, add: []string{"data/7"}, remove: []string{"data/6"}}) }, []int64{6, 7}},
		"main was rolled back yesterday":   {func(b *tab) { lately(b, func() { moved(b, 6, 10); moved(b, 4, 1) }) }, []int64{4, 6}},
		"main was rolled back a week ago":  {func(b *tab) { lately(b, func() { moved(b, 6, 10); moved(b, 4, 7) }) }, []int64{4}},
		"main was fast-forwarded":          {func(b *tab) { lately(b, func() { moved(b, 3, 40); moved(b, 6, 1) }) }, []int64{3, 4, 5, 6}},
		"a branch was dropped": {func(b *tab) {
			b.commit(commit{branch: "side", parent: 2, age: 30, add: []string{"data/side"}})
			lately(b, func() { delete(b.Refs, "side") })
		}, []int64{6, 7}},
		"a branch was reset": {func(b *tab) {
			b.ref("side", "branch", 2, nil)
			lately(b, func() { b.ref("side", "branch", 6, nil) })
		}, []int64{2, 6}},
		"a branch was dropped long ago": {func(b *tab) {
			b.commit(commit{branch: "side", parent: 2, age: 30, add: []string{"data/side"}})
			delete(b.save().Refs, "side")
		}, []int64{6}},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(onDisk(t), nil)
			c.prepare(b)
			b.save().expire(nil)
			same(t, "snapshots", b.snapshotIDs(), c.kept...)
			must(t, b.plan(expiry.New(b.index()), nil, now.Add(6*day), nil).work().err)
			if left := b.snapshotIDs(); len(left) != 1 {
				t.Errorf("six days on, the table has the snapshots %v", left)
			}
		})
	}
}
