package keyrange

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"sort"
)

// Span is some rows whose values lie in a range, and what it costs to read them.
type Span struct {
	Range
	Rows, Cost int64
}

// allProbes is about how many values are tried. Each span gets between 2 and 64 of them.
const allProbes = 4096

// Read is the mean cost of the spans that a filter for one value must read. The value is that of a random row, and the
// rows of a span are taken to be spread evenly over its range. floating says that the keys are those of floats.
func Read(spans []Span, floating bool) float64 {
	starts := sums(spans, func(s Span) string { return s.Lo })
	ends := sums(spans, func(s Span) string { return s.Hi })
	probes := min(max(allProbes/max(1, len(spans)), 2), 64)
	var read, rows, unbounded float64
	for _, s := range spans {
		if s.Range == None {
			continue
		} else if s.Lo == Any.Lo || s.Hi == Any.Hi {
			unbounded += float64(s.Cost)
			continue
		}
		rows += float64(s.Rows)
		for i := range probes {
			key := s.at(2*i+1, 2*probes, floating)
			covering := starts.upTo(func(lo string) bool { return lo > key }) - ends.upTo(func(hi string) bool { return hi >= key })
			read += float64(covering) * float64(s.Rows) / float64(probes)
		}
	}
	if rows == 0 {
		return unbounded
	}
	return read / rows
}

// running has keys in order, each with the total cost up to it.
type running []struct {
	key  string
	cost int64
}

func sums(spans []Span, key func(Span) string) running {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(key(a), key(b)) })
	r := make(running, len(spans))
	var total int64
	for i, s := range spans {
		total += s.Cost
		r[i].key, r[i].cost = key(s), total
	}
	return r
}

func (r running) upTo(past func(string) bool) int64 {
	if n := sort.Search(len(r), func(i int) bool { return past(r[i].key) }); n > 0 {
		return r[n-1].cost
	}
	return 0
}

// at is the key that lies a fraction of the way through the range.
func (r Range) at(numerator, denominator int, floating bool) string {
	var key string
	if floating {
		lo, hi := max(floatOf(r.Lo), -math.MaxFloat64), min(floatOf(r.Hi), math.MaxFloat64)
		part := float64(numerator) / float64(denominator)
		key = string(AppendFloat([]byte(value), lo*(1-part)+hi*part))
	} else {
		length := max(len(r.Lo), len(r.Hi))
		number := func(key string) *big.Int {
			n := new(big.Int).SetBytes([]byte(key))
			return n.Lsh(n, uint(8*(length-len(key))))
		}
		lo, n := number(r.Lo), number(r.Hi)
		n.Sub(n, lo).Add(n, big.NewInt(1)).Mul(n, big.NewInt(int64(numerator))).Div(n, big.NewInt(int64(denominator)))
		key = string(n.Add(n, lo).FillBytes(make([]byte, length)))
	}
	return min(max(key, r.Lo), r.Hi)
}
