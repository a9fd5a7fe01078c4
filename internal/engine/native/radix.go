package native

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// sortKeys are the keys of some rows, of which none is the start of another. It keeps its buffers from one use to the next.
type sortKeys struct {
	data []byte
	// ends has where each key ends, after a 0.
	ends         []uint32
	items, spare []sortItem
}

// sortItem is a row, with eight bytes of its key.
type sortItem struct {
	digit uint64
	row   int32
}

// sortItemBytes is about what a row takes in sortKeys and in the batch around it, with a short key.
const sortItemBytes = 80

func (k *sortKeys) reset() { k.data, k.ends = k.data[:0], append(k.ends[:0], 0) }

// end finishes the key that has been appended to data.
func (k *sortKeys) end() { k.ends = append(k.ends, uint32(len(k.data))) }

func (k *sortKeys) at(row int32) []byte { return k.data[k.ends[row]:k.ends[row+1]] }

// digit is eight bytes of a key, filled up with zeros.
func (k *sortKeys) digit(row int32, depth int) uint64 {
	at, end := int(k.ends[row])+depth, int(k.ends[row+1])
	return binary.BigEndian.Uint64(k.data[at:at+8]) &^ (math.MaxUint64 >> (8 * min(end-at, 8)))
}

// order appends the rows in the order of their keys. Rows with equal keys keep their order.
func (k *sortKeys) order(rows []int32) []int32 {
	n := len(k.ends) - 1
	k.data = slices.Grow(k.data, 8) // The last digit may reach past the end.
	k.items, k.spare = slices.Grow(k.items[:0], n)[:n], slices.Grow(k.spare[:0], n)[:n]
	if n > 0 {
		varying, depth := k.firstDigits()
		k.sortBy(k.items, varying, depth)
	}
	for _, item := range k.items {
		rows = append(rows, item.row)
	}
	return rows
}

// firstDigits makes each item's digit of the first eight bytes in which keys differ at all, which often settles the whole order.
// It returns the bits in which digits differ, and how far into the keys they reach.
func (k *sortKeys) firstDigits() (varying uint64, depth int) {
	var differing [4]uint64
	depth = 8 * len(differing)
	for row := range k.items {
		depth = min(depth, len(k.at(int32(row))))
	}
	for word := 0; 8*word < depth; word++ {
		first := k.digit(0, 8*word)
		for row := range k.items {
			differing[word] |= k.digit(int32(row), 8*word) ^ first
		}
	}
	var places []int
	for at := 0; at < depth; at++ {
		if b := byte(differing[at/8] >> (56 - at%8*8)); b != 0 {
			if places, varying = append(places, at), varying<<8|uint64(b); len(places) == 8 {
				depth = at + 1
			}
		}
	}
	for row := range k.items {
		item, key := sortItem{row: int32(row)}, k.data[k.ends[row]:]
		for _, at := range places {
			item.digit = item.digit<<8 | uint64(key[at])
		}
		k.items[row] = item
	}
	return varying, depth
}

// appendSorted appends some of the keys that order has sorted. For each, it has how many bytes it shares with the last,
// how many follow, and those.
func (k *sortKeys) appendSorted(dst []byte, first, n int) []byte {
	items := k.items[first:][:n]
	// A loop of its own fetches many keys from memory at a time.
	for i := range items {
		items[i].digit = k.digit(items[i].row, 0)
	}
	var last []byte
	for _, item := range items {
		key := k.at(item.row)
		shared := sharedBytes(last, key)
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(shared)), uint64(len(key)-shared))
		dst, last = append(dst, key[shared:]...), key
	}
	return dst
}

// fewItems are quicker to sort by comparing them.
const fewItems = 24

// sort orders items whose keys are the same up to a depth.
func (k *sortKeys) sort(items []sortItem, depth int) {
	var varying uint64
	for ; varying == 0; depth += 8 {
		if len(items) < 2 || len(k.at(items[0].row)) <= depth {
			return
		}
		for i := range items {
			items[i].digit = k.digit(items[i].row, depth)
			varying |= items[i].digit ^ items[0].digit
		}
	}
	k.sortBy(items, varying, depth)
}

// sortBy orders items by their digits, and then by their keys from a depth on.
func (k *sortKeys) sortBy(items []sortItem, varying uint64, depth int) {
	if len(items) <= fewItems {
		slices.SortStableFunc(items, func(a, b sortItem) int {
			if a.digit != b.digit {
				return cmp.Compare(a.digit, b.digit)
			}
			return bytes.Compare(k.at(a.row), k.at(b.row))
		})
		return
	}
	sortDigits(items, k.spare[:len(items)], varying)
	for from, i := 0, 1; i <= len(items); i++ {
		if i == len(items) || items[i].digit != items[from].digit {
			if i-from > 1 {
				k.sort(items[from:i], depth)
			}
			from = i
		}
	}
}

// sortDigits is a radix sort that passes over the bytes in which no digit differs.
func sortDigits(items, spare []sortItem, varying uint64) {
	from, to := items, spare
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var next [256]int32
		for i := range from {
			next[byte(from[i].digit>>shift)]++
		}
		var total int32
		for b, n := range next {
			next[b], total = total, total+n
		}
		for _, item := range from {
			b := byte(item.digit >> shift)
			to[next[b]] = item
			next[b]++
		}
		from, to = to, from
	}
	if &from[0] != &items[0] {
		copy(items, from)
	}
}
