// Package storetest is the conformance suite that every store.Store passes.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"icetender/internal/control/store"
)

// Run checks a store. Each call of open gives an empty one.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for _, c := range []struct {
		name  string
		check func(suite)
	}{
		{"RoundTrip", suite.roundTrip},
		{"Versions", suite.versions},
		{"ChosenVersions", suite.chosenVersions},
		{"BlindWrites", suite.blindWrites},
		{"Deletes", suite.deletes},
		{"AllOrNothing", suite.allOrNothing},
		{"OneRacerWins", suite.oneRacerWins},
		{"NoUpdateIsLost", suite.noUpdateIsLost},
		{"Ranges", suite.ranges},
		{"SparseIndex", suite.sparseIndex},
		{"Paging", suite.paging},
		{"Limits", suite.limits},
		{"Clock", suite.clock},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(suite{t, open(t)}) })
	}
}

type suite struct {
	*testing.T
	store store.Store
}

func key(sort string) store.Key { return store.Key{Partition: "p", Sort: sort} }

func put(item store.Item, body string) store.Write {
	item.Body = []byte(body)
	return store.Write{Item: item}
}

func create(sort, body string) store.Write { return put(store.Item{Key: key(sort)}, body) }

func (s suite) get(key store.Key) store.Item {
	s.Helper()
	item, err := s.store.Get(s.Context(), key)
	if err != nil {
		s.Fatal(err)
	}
	return item
}

func (s suite) swap(writes ...store.Write) {
	s.Helper()
	if err := s.store.Swap(s.Context(), writes...); err != nil {
		s.Fatal(err)
	}
}

func (s suite) conflicts(what string, writes ...store.Write) {
	s.Helper()
	if err := s.store.Swap(s.Context(), writes...); !errors.Is(err, store.ErrConflict) {
		s.Fatalf("%s: got %v, want a conflict", what, err)
	}
}

func (s suite) equal(what string, want, got any) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (s suite) roundTrip() {
	s.equal("an absent item", store.Item{Key: key("a")}, s.get(key("a")))
	s.swap()
	for _, want := range []store.Item{
		{Key: key("")},
		{Key: key("binary"), Body: []byte{0, 0xff, '\n', 0x80}},
		{Key: store.Key{Partition: "t'; --\x1f表", Sort: `"#:v %_`}, Body: []byte("x"), Index: "due ü", Rank: "'1"},
		{Key: key("unranked"), Index: "due"},
		{Key: key("expiring"), Expires: time.Date(2200, 1, 2, 3, 4, 5, 0, time.UTC)},
	} {
		s.swap(store.Write{Item: want})
		got := s.get(want.Key)
		if want.Version = got.Version; got.Version == "" {
			s.Fatalf("%q has no version", want.Key)
		}
		s.equal("the item", want, got)
	}
	at := time.Date(2200, 1, 1, 0, 0, 0, 1, time.UTC)
	s.swap(store.Write{Item: store.Item{Key: key("fraction"), Expires: at}})
	if got := s.get(key("fraction")).Expires; got.Before(at) {
		s.Errorf("an expiry of %v became the earlier %v", at, got)
	}
}

func (s suite) versions() {
	s.conflicts("replacing an absent item", put(store.Item{Key: key("a"), Version: "made-up"}, "0"))
	s.swap(create("a", "1"))
	s.conflicts("creating twice", create("a", "1"))
	first := s.get(key("a"))
	s.swap(put(first, "1"))
	s.conflicts("a stale version, though the body is the same", put(first, "2"))
	second := s.get(key("a"))
	s.equal("the body", "1", string(second.Body))

	s.swap(store.Write{Item: second, Delete: true})
	s.swap(create("a", "1"))
	s.conflicts("a version of the item's former life", put(first, "3"))
}

func (s suite) chosenVersions() {
	first := create("a", "1")
	first.Next = "chosen"
	s.swap(first)
	s.swap(put(store.Item{Key: key("a"), Version: "chosen"}, "2"))
	s.conflicts("the chosen version a second time", put(store.Item{Key: key("a"), Version: "chosen"}, "3"))
	s.equal("the body", "2", string(s.get(key("a")).Body))
}

func (s suite) blindWrites() {
	blind := func(body string) store.Write {
		w := create("a", body)
		w.Blind = true
		return w
	}
	s.swap(blind("1"))
	first := s.get(key("a"))
	s.swap(blind("2"), create("b", "1"))
	s.conflicts("a version from before the blind write", put(first, "3"))
	s.conflicts("a blind write beside a stale one", blind("3"), create("b", "2"))
	s.equal("the body", "2", string(s.get(key("a")).Body))
}

func (s suite) deletes() {
	s.swap(store.Write{Item: store.Item{Key: key("absent")}, Delete: true})
	s.swap(create("a", "1"))
	s.conflicts("deleting without a version", store.Write{Item: store.Item{Key: key("a")}, Delete: true})
	item := s.get(key("a"))
	s.swap(store.Write{Item: item, Delete: true})
	s.equal("a deleted item", store.Item{Key: key("a")}, s.get(key("a")))
	s.conflicts("deleting twice", store.Write{Item: item, Delete: true})
}

func (s suite) allOrNothing() {
	s.swap(create("a", "1"), create("b", "1"), create("c", "1"))
	a, b, c := s.get(key("a")), s.get(key("b")), s.get(key("c"))
	s.conflicts("one stale write of four", put(a, "2"), store.Write{Item: b, Delete: true}, create("d", "2"), create("c", "2"))
	items, err := s.store.List(s.Context(), store.Range{In: "p"})
	s.equal("the error", nil, err)
	s.equal("after a conflict", []store.Item{a, b, c}, items)

	s.swap(put(a, "2"), store.Write{Item: b, Delete: true}, create("d", "2"))
	s.equal("the partition", []string{"a", "c", "d"}, s.sorts(s.store.List(s.Context(), store.Range{In: "p"})))
}

func (s suite) oneRacerWins() {
	var wins atomic.Int32
	var racers sync.WaitGroup
	for i := range 20 {
		racers.Go(func() {
			switch err := s.store.Swap(s.Context(), create("slot", strconv.Itoa(i)), create(fmt.Sprint("run", i), "")); {
			case err == nil:
				wins.Add(1)
			case !errors.Is(err, store.ErrConflict):
				s.Error(err)
			}
		})
	}
	racers.Wait()
	s.equal("winners", int32(1), wins.Load())
	want := []string{"run" + string(s.get(key("slot")).Body), "slot"}
	s.equal("what was written", want, s.sorts(s.store.List(s.Context(), store.Range{In: "p"})))
}

func (s suite) noUpdateIsLost() {
	const writers, each = 4, 5
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < each; {
				item, err := s.store.Get(s.Context(), key("tally"))
				if err == nil {
					err = s.store.Swap(s.Context(), put(item, string(item.Body)+"|"))
				}
				if err == nil {
					done++
				} else if !errors.Is(err, store.ErrConflict) {
					s.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	s.equal("the tally", writers*each, len(s.get(key("tally")).Body))
}

func (s suite) sorts(items []store.Item, err error) []string {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	var sorts []string
	for _, item := range items {
		sorts = append(sorts, item.Sort)
	}
	return sorts
}

func (s suite) ranges() {
	ordered := []string{"", "10", "9", "B", "a", "a#1", "a#2", "ab", "b", "é", "\uffee", "😀"}
	writes := []store.Write{{Item: store.Item{Key: store.Key{Partition: "pp", Sort: "a"}, Index: "ii", Rank: "a"}}}
	for _, sort := range slices.Backward(ordered) {
		writes = append(writes, store.Write{Item: store.Item{Key: key(sort), Index: "i", Rank: sort}})
	}
	s.swap(writes...)
	for _, r := range []store.Range{
		{}, {Limit: 3}, {Limit: 100}, {Descending: true}, {Descending: true, Limit: 2},
		{From: "a"}, {To: "a"}, {From: "a", To: "b"}, {From: "a#", To: "a$"}, {From: "a", To: "a\xff"},
		{From: "a", To: "a"}, {From: "b", To: "a"}, {From: "x", To: "y"},
		{From: "9", To: "b", Descending: true, Limit: 1}, {From: "a\x00", Limit: 2},
	} {
		want := slices.DeleteFunc(slices.Clone(ordered), func(v string) bool { return v < r.From || r.To != "" && v >= r.To })
		if r.Descending {
			slices.Reverse(want)
		}
		if r.Limit > 0 {
			want = want[:min(r.Limit, len(want))]
		}
		r.In = "p"
		s.equal(fmt.Sprintf("List(%#v)", r), want, s.sorts(s.store.List(s.Context(), r)))
		r.In = "i"
		s.equal(fmt.Sprintf("Lookup(%#v)", r), want, s.sorts(s.store.Lookup(s.Context(), r)))
	}
}

func (s suite) sparseIndex() {
	indexed := func(item store.Item, index, rank string) store.Write {
		item.Index, item.Rank = index, rank
		return put(item, "body")
	}
	due := func() []string { return s.sorts(s.store.Lookup(s.Context(), store.Range{In: "due"})) }
	s.swap(create("idle", ""), indexed(s.get(key("a")), "due", "2"), indexed(s.get(key("b")), "due", "1"), indexed(s.get(key("c")), "due", "3"))
	items, err := s.store.Lookup(s.Context(), store.Range{In: "due", Limit: 1})
	s.equal("the error", nil, err)
	s.equal("whole items", []store.Item{s.get(key("b"))}, items)

	s.swap(indexed(s.get(key("b")), "due", "4"))
	s.equal("after a new rank", []string{"a", "c", "b"}, due())
	s.swap(indexed(s.get(key("a")), "", ""), indexed(s.get(key("c")), "other", "3"))
	s.equal("after two left", []string{"b"}, due())
	s.swap(store.Write{Item: s.get(key("b")), Delete: true})
	s.equal("after a delete", []string{}, due())
}

// paging goes past DynamoDB's page of 1 MB and its batch of 100 keys.
func (s suite) paging() {
	var want []string
	var writes []store.Write
	for i := range 110 {
		item := store.Item{Key: key(fmt.Sprintf("%03d", i)), Index: "i", Rank: fmt.Sprintf("%03d", i)}
		if i >= 105 {
			item.Body = bytes.Repeat([]byte{byte(i)}, 250<<10)
		}
		want, writes = append(want, item.Sort), append(writes, store.Write{Item: item})
	}
	for chunk := range slices.Chunk(writes, store.MaxWrites) {
		s.swap(chunk...)
	}
	s.equal("List", want, s.sorts(s.store.List(s.Context(), store.Range{In: "p"})))
	s.equal("Lookup", want, s.sorts(s.store.Lookup(s.Context(), store.Range{In: "i"})))
}

func (s suite) limits() {
	many := func(n, size int) (writes []store.Write) {
		for i := range n {
			writes = append(writes, create(strconv.Itoa(i), strings.Repeat("x", size)))
		}
		return writes
	}
	for what, writes := range map[string][]store.Write{
		"a long body":     many(1, store.MaxBody+1),
		"too many writes": many(store.MaxWrites+1, 0),
		"too many bytes":  many(12, store.MaxBody),
		"one key twice":   {create("a", "1"), create("a", "2")},
		"no partition":    {{}},
		"a long sort key": {create(strings.Repeat("x", store.MaxSort+1), "")},
		"a long rank":     {{Item: store.Item{Key: key("a"), Index: "i", Rank: strings.Repeat("x", store.MaxSort+1)}}},
		"a binary key":    {create("\xff", "")},
	} {
		if err := s.store.Swap(s.Context(), writes...); err == nil || errors.Is(err, store.ErrConflict) {
			s.Errorf("%s: got %v, want a refusal", what, err)
		}
	}
	s.equal("after the refusals", []string{}, s.sorts(s.store.List(s.Context(), store.Range{In: "p"})))
	s.swap(create(strings.Repeat("x", store.MaxSort), ""))
}

func (s suite) clock() {
	var last time.Time
	for range 5 {
		now, err := s.store.Now(s.Context())
		if err != nil || now.IsZero() || now.Before(last) || now.Location() != time.UTC {
			s.Fatalf("Now gave %v, %v after %v", now, err, last)
		}
		last = now
		s.get(key("a"))
	}
}
