package compaction

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"icetender/internal/engine"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/policy"
)

const mib = 1 << 20

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func settingsFor(options policy.Options) settings {
	in := input{Options: must(Type{}.Spec().Resolve(options, nil)), Executor: engine.Capabilities{SortBytes: 16 << 30, SharedCurves: true}}
	return must(settingsOf(in, orderedTable()))
}

// sized is a partition with a file of each size, in MiB.
func sized(sizes ...int64) *partition {
	p := &partition{}
	for _, size := range sizes {
		p.files = append(p.files, fileOf(size*mib))
	}
	return p
}

func fileOf(size int64) file {
	return file{Entry: &manifest.Entry{File: manifest.File{Size: size, Records: 1000}}}
}

func (c choice) String() string {
	var groups [][]int64
	for _, g := range c.groups {
		var sizes []int64
		for _, f := range g.files {
			sizes = append(sizes, f.Size/mib)
		}
		groups = append(groups, slices.Sorted(slices.Values(sizes)))
	}
	return fmt.Sprint(groups)
}

func TestWhichFilesArePicked(t *testing.T) {
	deleting := func(p *partition, files int, rows float64) *partition {
		p.files[0].deleteFiles, p.files[0].deletedRows = files, rows
		return p
	}
	for _, c := range []struct {
		name      string
		partition *partition
		options   policy.Options
		tiered    bool
		want      string
	}{
		{name: "four small files wait", partition: sized(1, 1, 1, 1), want: "[]"},
		{name: "five are merged, without the right-sized one", partition: sized(1, 2, 100, 3, 4, 5), want: "[[1 2 3 4 5]]"},
		{name: "two that fill a file are merged", partition: sized(60, 60), want: "[[60 60]]"},
		{name: "six that would make six are left", partition: sized(94, 94, 94, 94, 94, 94), options: policy.Options{keyMin: fmt.Sprint(95 * mib)}, want: "[]"},
		{name: "one file is not merged with itself", partition: sized(1), options: policy.Options{keyMinInputs: "1"}, want: "[]"},
		{name: "an oversized file is split", partition: sized(181), want: "[[181]]"},
		{name: "a few deletes are left", partition: deleting(sized(100), 9, 299), want: "[]"},
		{name: "a lone file with many deleted rows", partition: deleting(sized(100), 1, 300), want: "[[100]]"},
		{name: "a lone file with many delete files", partition: deleting(sized(100), 3, 3), options: policy.Options{keyDeleteFiles: "3"}, want: "[[100]]"},
		{name: "a commit leaves the file that dwarfs the rest", partition: sized(1, 1, 1, 1, 1, 40), tiered: true, want: "[[1 1 1 1 1]]"},
		{name: "a cron takes it", partition: sized(1, 1, 1, 1, 1, 40), want: "[[1 1 1 1 1 40]]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			options := policy.Options{keyTarget: fmt.Sprint(100 * mib)}
			maps.Copy(options, c.options)
			s := settingsFor(options)
			s.tiered = c.tiered
			if got := choose([]*partition{c.partition}, s, time.Time{}, 0, 0).String(); got != c.want {
				t.Errorf("picked %s, want %s", got, c.want)
			}
		})
	}
}

func TestTheByteCapTakesTheBestPartitionsFirst(t *testing.T) {
	partitions := []*partition{sized(9, 9, 9, 9, 9), sized(1, 1, 1, 1, 1), sized(3, 3, 3, 3, 3)}
	c := choose(partitions, settingsFor(nil), time.Time{}, 40*mib, 0)
	if want := "[[1 1 1 1 1] [3 3 3 3 3] [9 9]]"; c.String() != want || c.deferred != 27*mib {
		t.Errorf("picked %s and deferred %d MiB, want %s and 27", c, c.deferred/mib, want)
	}
}

// apply stands in for a rewrite whose outputs are as large as its inputs. It returns the bytes rewritten.
func apply(c choice, s settings) (bytes int64) {
	for _, g := range c.groups {
		size := sizeOf(g.files)
		g.partition.files = slices.DeleteFunc(slices.Clone(g.partition.files), func(f file) bool {
			return slices.ContainsFunc(g.files, func(in file) bool { return in.Entry == f.Entry })
		})
		for range s.sizes.Files(size) {
			g.partition.files = append(g.partition.files, fileOf(size/s.sizes.Files(size)))
		}
		bytes += size
	}
	return bytes
}

func TestPlanningSettlesWithinOneRunsPasses(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := settingsFor(policy.Options{keyTarget: fmt.Sprint(100 * mib), keyMinInputs: fmt.Sprint(1 + random.IntN(6))})
		s.tiered = seed%2 == 0
		p, largest := &partition{}, int64(mib)<<random.IntN(10)
		for range 1 + random.IntN(80) {
			p.files = append(p.files, fileOf(1+random.Int64N(largest)))
		}
		for range maxRounds {
			apply(choose([]*partition{p}, s, time.Time{}, 0, 0), s)
		}
		if c := choose([]*partition{p}, s, time.Time{}, 0, 0); len(c.groups) > 0 {
			t.Fatalf("seed %d: a second run would rewrite %s", seed, c)
		}
	}
}

func TestTieringHoldsForAppendsOfUnevenSize(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		s, p := settingsFor(nil), &partition{}
		s.tiered = true
		var ingested, rewritten int64
		for i := 1; i <= 200; i++ {
			size := 10_000 + random.Int64N(10_000<<(seed%7))
			p.files, ingested = append(p.files, fileOf(size)), ingested+size
			for round := 0; i%5 == 0 && round < maxRounds; round++ {
				rewritten += apply(choose([]*partition{p}, s, time.Time{}, 0, 0), s)
			}
		}
		if rewritten >= 5*ingested || len(p.files) > 25 {
			t.Fatalf("seed %d: rewrote %d bytes for %d ingested, and left %d files", seed, rewritten, ingested, len(p.files))
		}
	}
}
