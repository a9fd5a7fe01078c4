package expiry_test

import (
	"fmt"
	"testing"
	"time"

	"icetender/internal/maintenance"
	"icetender/internal/maintenance/expiry"
	"icetender/internal/model/policy"
	"icetender/internal/outcome"
	"icetender/internal/testkit/gctest"
)

// aged has snapshots 1 to 6 on main, a little over 60, 50, … 10 days old at a run. Each replaces the file of the last,
// so snapshot 3 was the head until 30 days ago.
func aged(s *gctest.Site, summaries map[int]map[string]string) *gctest.Table {
	b := s.Table("t")
	for i := 1; i <= 6; i++ {
		b.Commit(gctest.Commit{Age: 60 - 10*i, Add: []string{fmt.Sprint("data/", i)}, Remove: []string{fmt.Sprint("data/", i-1)}, Summary: summaries[i]})
	}
	return b
}

func TestRetentionFollowsIcebergsRules(t *testing.T) {
	for what, c := range map[string]struct {
		set        policy.Options
		properties map[string]string
		prepare    func(*gctest.Table)
		kept       []int64
		refs       []string
	}{
		"by default the head stays":     {kept: []int64{6}},
		"older-than":                    {set: policy.Options{"older-than": "840h"}, kept: []int64{3, 4, 5, 6}},
		"retain-last":                   {set: policy.Options{"retain-last": "2"}, kept: []int64{5, 6}},
		"the table's age, as a default": {properties: map[string]string{"history.expire.max-snapshot-age-ms": fmt.Sprint(gctest.Ms(25))}, kept: []int64{4, 5, 6}},
		"the table's age, where it keeps more": {set: policy.Options{"older-than": "1h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": fmt.Sprint(gctest.Ms(35))}, kept: []int64{3, 4, 5, 6}},
		"the policy's age, where it keeps more": {set: policy.Options{"older-than": "840h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": "1"}, kept: []int64{3, 4, 5, 6}},
		"the table's count, where it keeps more": {set: policy.Options{"retain-last": "2"},
			properties: map[string]string{"history.expire.min-snapshots-to-keep": "4"}, kept: []int64{3, 4, 5, 6}},
		"Java's for ever": {set: policy.Options{"older-than": "1h"},
			properties: map[string]string{"history.expire.max-snapshot-age-ms": "9223372036854775807"}, kept: []int64{1, 2, 3, 4, 5, 6}},
		"a tag and a branch keep their heads, even with a minimum of 0": {
			set: policy.Options{"retain-last": "1"}, properties: map[string]string{"history.expire.min-snapshots-to-keep": "0"},
			prepare: func(b *gctest.Table) { b.Ref("v1", "tag", 1, nil); b.Ref("side", "branch", 3, nil) },
			kept:    []int64{1, 3, 6}, refs: []string{"v1", "side"}},
		"a branch's own count": {
			prepare: func(b *gctest.Table) { b.Ref("side", "branch", 3, gctest.Object{"min-snapshots-to-keep": 2}) }, kept: []int64{2, 3, 6}, refs: []string{"side"}},
		"a branch's own age": {
			prepare: func(b *gctest.Table) { b.Ref("side", "branch", 4, gctest.Object{"max-snapshot-age-ms": gctest.Ms(45)}) }, kept: []int64{2, 3, 4, 6}, refs: []string{"side"}},
		"a ref past its own age goes, with its snapshot": {
			prepare: func(b *gctest.Table) {
				b.Ref("old", "tag", 1, gctest.Object{"max-ref-age-ms": gctest.Ms(55)})
				b.Ref("young", "tag", 2, gctest.Object{"max-ref-age-ms": gctest.Ms(55)})
			}, kept: []int64{2, 6}, refs: []string{"young"}},
		"the table's ref age spares main, and refs with their own": {
			properties: map[string]string{"history.expire.max-ref-age-ms": "1"},
			prepare: func(b *gctest.Table) {
				b.Ref("side", "branch", 2, nil)
				b.Ref("own", "tag", 3, gctest.Object{"max-ref-age-ms": gctest.Ms(99)})
			},
			kept: []int64{3, 6}, refs: []string{"own"}},
		"a ref goes though its snapshot stays": {set: policy.Options{"retain-last": "9"},
			prepare: func(b *gctest.Table) { b.Ref("old", "tag", 6, gctest.Object{"max-ref-age-ms": 1}) }, kept: []int64{1, 2, 3, 4, 5, 6}},
		"a staged snapshot stays while it is young": {set: policy.Options{"older-than": "360h"},
			prepare: func(b *gctest.Table) {
				b.Commit(gctest.Commit{Branch: "-", Parent: 5, Age: 9, Add: []string{"data/old-stage"}})
				b.Commit(gctest.Commit{Branch: "-", Parent: 6, Add: []string{"data/young-stage"}})
			}, kept: []int64{5, 6, 8}},
		"a pinned id":    {set: policy.Options{"pin-snapshots": `["4", "12345"]`}, kept: []int64{4, 5, 6}},
		"a reader's pin": {properties: map[string]string{"icetender.pin.billing": "3"}, kept: []int64{3, 4, 5, 6}},
		"a pin that is gone keeps its child on": {properties: map[string]string{"icetender.pin.billing": "1"},
			prepare: func(b *gctest.Table) { b.Snapshots = b.Snapshots[1:] }, kept: []int64{2, 3, 4, 5, 6}},
		"pinned tags": {set: policy.Options{"pin-snapshots": `["reader*"]`},
			prepare: func(b *gctest.Table) { b.Ref("reader/billing", "tag", 4, nil); b.Ref("v1", "tag", 1, nil) },
			kept:    []int64{1, 4, 5, 6}, refs: []string{"reader/billing", "v1"}},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(gctest.OnDisk(t), nil)
			if c.properties != nil {
				b.Properties = c.properties
			}
			if c.prepare != nil {
				c.prepare(b)
			}
			b.Save().Expire(c.set)
			gctest.Same(t, "snapshots", b.SnapshotIDs(), c.kept...)
			gctest.Same(t, "refs", b.RefNames(), append(c.refs, "main")...)
			if again := b.PlanExpiry(c.set).OK(); again.Action != nil {
				t.Errorf("a second run has work: %s", again.Reason.Text)
			}
		})
	}
}

func TestExpiryKeepsABranchsSettings(t *testing.T) {
	b := aged(gctest.OnDisk(t), nil)
	b.Ref("main", "branch", 6, gctest.Object{"min-snapshots-to-keep": 2, "max-snapshot-age-ms": 7})
	b.Save().Expire(nil)
	if ref := b.Stored().Metadata.Ref(); *ref.MinSnapshotsToKeep != 2 || *ref.MaxSnapshotAgeMs != 7 {
		t.Errorf("main is now %+v", ref)
	}
	gctest.Same(t, "snapshots", b.SnapshotIDs(), 5, 6)
}

func TestStreamingWritersCheckpointsStayReachable(t *testing.T) {
	type summaries = map[int]map[string]string
	kafka := map[string]string{"kafka.connect.offsets.control.orders": `{"0":7}`}
	spark := map[string]string{"spark.sql.streaming.queryId": "q", "spark.sql.streaming.epochId": "4"}
	for what, c := range map[string]struct {
		summaries summaries
		set       policy.Options
		kept      []int64
		says      string
	}{
		"Flink's last, however old":  {summaries{1: gctest.Flink("a", 1), 2: gctest.Flink("a", 2)}, nil, []int64{2, 3, 4, 5, 6}, "4 more snapshots are kept for the checkpoint of Flink job a-"},
		"Kafka Connect":              {summaries{3: kafka, 4: kafka}, nil, []int64{4, 5, 6}, "Kafka Connect job control.orders in snapshot 4"},
		"Spark":                      {summaries{5: spark}, nil, []int64{5, 6}, "Spark job q"},
		"each engine's":              {summaries{2: kafka, 6: gctest.Flink("a", 1)}, nil, []int64{2, 3, 4, 5, 6}, "Kafka Connect"},
		"a second job's, for a time": {summaries{1: gctest.Flink("a", 1), 5: gctest.Flink("b", 1), 6: gctest.Flink("c", 1)}, nil, []int64{5, 6}, "Flink job b-"},
		"for a longer time":          {summaries{3: gctest.Flink("a", 1), 6: gctest.Flink("b", 1)}, policy.Options{"checkpoint-max-age": "1200h"}, []int64{3, 4, 5, 6}, "Flink job a-"},
		"unless switched off":        {summaries{2: gctest.Flink("a", 2)}, policy.Options{"keep-checkpoints": "false"}, []int64{6}, "5 of 6 snapshots"},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(gctest.OnDisk(t), c.summaries).Save()
			b.Expire(c.set).Says(c.says)
			gctest.Same(t, "snapshots", b.SnapshotIDs(), c.kept...)
		})
	}
}

func TestNothingToExpireCommitsNothingAndSaysHowLongThatHolds(t *testing.T) {
	b := aged(gctest.OnDisk(t), nil)
	b.Ref("old", "tag", 2, gctest.Object{"max-ref-age-ms": gctest.Ms(70)})
	set := policy.Options{"older-than": "2400h"}
	first := b.Save().Expire(set).Says("0 of 6 snapshots are due to expire (keeping 100d of history and at least 1 snapshot)")
	if want := time.UnixMilli(b.Snapshots[1].TimestampMs + gctest.Ms(70) + 1); !first.ValidUntil.Equal(want) || b.Stored().Location != b.At {
		t.Errorf("the answer holds until %s, want %s; the table is at %s", first.ValidUntil, want, b.Stored().Location)
	}
	if before, at := b.Plan(expiry.New(b.Index()), set, first.ValidUntil.Add(-time.Millisecond), nil), b.Plan(expiry.New(b.Index()), set, first.ValidUntil, nil); before.Action != nil || at.Action == nil {
		t.Errorf("just before that: %s; at that time: %s", before.Reason.Text, at.Reason.Text)
	}

	tagged := b.Table("tagged").Replace(2)
	tagged.Ref("v1", "tag", 1, nil)
	for _, idle := range []*gctest.Table{tagged, b.Table("empty")} {
		if s := idle.Save().Expire(nil); s.Action != nil || !s.ValidUntil.Equal(maintenance.Forever) {
			t.Errorf("%s: %s, until %s", idle.ShortName, s.Reason.Text, s.ValidUntil)
		}
	}
}

func TestUnreadableRetentionSettingsAreRefused(t *testing.T) {
	for _, key := range []string{"history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep", "history.expire.max-ref-age-ms", "icetender.pin.reader"} {
		b := gctest.OnDisk(t).Table("t").Replace(2)
		b.Properties[key] = "30 days"
		b.Save().PlanExpiry(policy.Options{"older-than": "1h", "retain-last": "1"}).Stops(outcome.Refused, "bad-option").Says(key, "30 days")
	}
}

func TestASnapshotsAgeCountsFromWhenItWasReplaced(t *testing.T) {
	moved := func(b *gctest.Table, id, daysAgo int64) {
		b.Ref("main", "branch", id, nil)
		b.MainLog = append(b.MainLog, gctest.Object{"snapshot-id": id, "timestamp-ms": gctest.Now.UnixMilli() - gctest.Ms(int(daysAgo))})
	}
	// The table's last version is a day old at the run, and the one before it ten.
	lately := func(b *gctest.Table, change func()) {
		b.Save()
		change()
		b.History, b.At = append(b.History, gctest.Object{"metadata-file": b.At, "timestamp-ms": b.Updated}), ""
		b.Updated = gctest.Now.UnixMilli() - gctest.Ms(1)
	}
	for what, c := range map[string]struct {
		prepare func(*gctest.Table)
		kept    []int64
	}{
		"an idle table was just compacted": {func(b *gctest.Table) {
			b.Commit(gctest.Commit{Age: -10, Add: []string{"data/7"}, Remove: []string{"data/6"}})
		}, []int64{6, 7}},
		"main was rolled back yesterday":  {func(b *gctest.Table) { lately(b, func() { moved(b, 6, 10); moved(b, 4, 1) }) }, []int64{4, 6}},
		"main was rolled back a week ago": {func(b *gctest.Table) { lately(b, func() { moved(b, 6, 10); moved(b, 4, 7) }) }, []int64{4}},
		"main was fast-forwarded":         {func(b *gctest.Table) { lately(b, func() { moved(b, 3, 40); moved(b, 6, 1) }) }, []int64{3, 4, 5, 6}},
		"a branch was dropped": {func(b *gctest.Table) {
			b.Commit(gctest.Commit{Branch: "side", Parent: 2, Age: 30, Add: []string{"data/side"}})
			lately(b, func() { delete(b.Refs, "side") })
		}, []int64{6, 7}},
		"a branch was reset": {func(b *gctest.Table) {
			b.Ref("side", "branch", 2, nil)
			lately(b, func() { b.Ref("side", "branch", 6, nil) })
		}, []int64{2, 6}},
		"a branch was dropped long ago": {func(b *gctest.Table) {
			b.Commit(gctest.Commit{Branch: "side", Parent: 2, Age: 30, Add: []string{"data/side"}})
			delete(b.Save().Refs, "side")
		}, []int64{6}},
	} {
		t.Run(what, func(t *testing.T) {
			b := aged(gctest.OnDisk(t), nil)
			c.prepare(b)
			b.Save().Expire(nil)
			gctest.Same(t, "snapshots", b.SnapshotIDs(), c.kept...)
			gctest.Must(t, b.Plan(expiry.New(b.Index()), nil, gctest.Now.Add(6*gctest.Day), nil).Work().Err)
			if left := b.SnapshotIDs(); len(left) != 1 {
				t.Errorf("six days on, the table has the snapshots %v", left)
			}
		})
	}
}
