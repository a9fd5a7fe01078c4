package native

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/apache/iceberg-go"

	"icetender/internal/engine/native/parquet"
	"icetender/internal/iceberg/keyrange"
	"icetender/internal/iceberg/manifest"
	"icetender/internal/model/units"
	"icetender/internal/outcome"
)

// sortPart is rows of a sort that share no file with any others: those of one partition, on one side of the cut.
type sortPart struct {
	partName
	// number starts the key of each of its rows, if the sort can have several parts.
	number uint32
	rows   int64
	// end is the last position of its rows on the curve.
	end uint64
}

type partName struct {
	partition manifest.Partition
	tail      bool
}

const (
	partNumberBytes = 4
	mostParts       = 100_000
)

// partList has a sort's parts. It is safe for concurrent use.
type partList struct {
	spec *manifest.Spec
	// fields are the spec's, if rows move into it.
	fields  []keyField
	several bool

	mu     sync.Mutex
	all    []*sortPart
	byName map[partName]*sortPart
}

func (l *partList) prepare(s *sorter) error {
	l.spec, l.several, l.byName = s.group.Spec, s.group.Into != nil || len(s.sorting.Cut) > 0, map[partName]*sortPart{}
	if s.group.Into == nil {
		return nil
	}
	l.spec, l.fields = s.group.Into, []keyField{}
	for _, field := range l.spec.Fields {
		f, err := s.layout.keyField(field.SourceID(), field.Transform)
		if err != nil {
			return err
		}
		l.fields = append(l.fields, f)
	}
	return nil
}

func (l *partList) find(name partName) (*sortPart, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[name] == nil {
		if len(l.all) == mostParts {
			return nil, outcome.Refuse(outcome.CodeTooLargeForMemory, "the rows of one group of files belong in more than %s of the current spec; check that spec, or lower max-bytes-per-run", units.Count(mostParts, "partition"))
		}
		l.byName[name] = &sortPart{partName: name, number: uint32(len(l.all))}
		l.all = append(l.all, l.byName[name])
	}
	return l.byName[name], nil
}

// of is the part of a row with the given key, once all rows are loaded.
func (l *partList) of(key []byte) *sortPart {
	if !l.several {
		return l.all[0]
	}
	return l.all[binary.BigEndian.Uint32(key)]
}

// keyMaker makes the keys of one batch's rows.
type keyMaker struct {
	*sorter
	columns []*parquet.Vector
	// shares are the batch's own rows of each part, by the spelling of its name. last is the one that the last row was in.
	shares       map[string]*sortPart
	last         *sortPart
	name, value  []byte
	literals     []iceberg.Literal
	ranks        []uint32
	negativeZero bool
}

func (s *sorter) newKeyMaker(columns []*parquet.Vector) *keyMaker {
	return &keyMaker{sorter: s, columns: columns, shares: map[string]*sortPart{}, ranks: make([]uint32, len(s.fields))}
}

// append appends a row's key.
func (m *keyMaker) append(dst []byte, row int) (_ []byte, err error) {
	var position uint64
	if m.curve != nil {
		for i := range m.fields {
			f := &m.fields[i]
			if m.value, err = f.append(m.value[:0], f.of(m.columns), row, nil); err != nil {
				return nil, err
			}
			m.ranks[i] = m.curve.rank(i, m.value)
		}
		position = m.curve.position(m.ranks)
	}
	if m.parts.several || m.last == nil {
		if err = m.findPart(row, position); err != nil {
			return nil, err
		}
	}
	if m.last.rows, m.last.end = m.last.rows+1, max(m.last.end, position); m.parts.several {
		dst = binary.BigEndian.AppendUint32(dst, m.last.number)
	}
	if m.curve != nil {
		return binary.BigEndian.AppendUint64(dst, position), nil
	}
	for i := 0; i < len(m.fields) && err == nil; i++ {
		f, zeros := &m.fields[i], &m.negativeZero
		if i == len(m.fields)-1 {
			zeros = nil
		}
		dst, err = f.append(dst, f.of(m.columns), row, zeros)
	}
	return dst, err
}

func (m *keyMaker) findPart(row int, position uint64) error {
	tail, err := m.pastCut(row, position)
	if m.name, m.literals = append(m.name[:0], 0), m.literals[:0]; tail {
		m.name[0] = 1
	}
	for i := 0; i < len(m.parts.fields) && err == nil; i++ {
		f := &m.parts.fields[i]
		var value iceberg.Literal
		value, err = f.literal(f.of(m.columns), row)
		m.name, m.literals = keyrange.Append(m.name, value), append(m.literals, value)
	}
	if m.last = m.shares[string(m.name)]; m.last != nil || err != nil {
		return err
	}
	name := partName{m.group.Partition, tail}
	if m.parts.fields != nil {
		name.partition = manifest.NewPartition(m.literals...)
	}
	part, err := m.parts.find(name)
	if err != nil {
		return err
	}
	m.last = &sortPart{number: part.number}
	m.shares[string(m.name)] = m.last
	return nil
}

func (m *keyMaker) pastCut(row int, position uint64) (bool, error) {
	cut := m.sorting.Cut
	if len(cut) == 0 {
		return false, nil
	} else if m.curve != nil {
		return keyrange.OfNumber(position) >= string(cut), nil
	}
	f := &m.fields[m.sorting.CutField]
	value, err := f.literal(f.of(m.columns), row)
	m.value = keyrange.Append(m.value[:0], value)
	return bytes.Compare(m.value, cut) >= 0, err
}

// finish tells the sort what the batch had.
func (m *keyMaker) finish() {
	if m.negativeZero {
		m.unordered.Store(true)
	}
	m.parts.mu.Lock()
	defer m.parts.mu.Unlock()
	for _, share := range m.shares {
		part := m.parts.all[share.number]
		part.rows, part.end = part.rows+share.rows, max(part.end, share.end)
	}
}
