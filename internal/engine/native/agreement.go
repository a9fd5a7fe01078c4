package native

import (
	"bytes"
	"errors"
	"io"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go/format"

	"icetender/internal/engine/native/parquet"
)

// checkAgreement refuses a bound data file that engines read differently because of how it is laid out. Single
// values that they read differently are found later, as each column is decoded.
func (j *job) checkAgreement(file *source) error {
	if err := file.checkNesting(); err != nil {
		return reading(file.path(), err)
	}
	for i := range file.columns {
		if err := j.checkColumn(file, &file.columns[i]); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) checkColumn(file *source, b *binding) error {
	switch value, partitions := j.constant(b.target.ID); {
	case b.absent:
		return nil
	case partitions:
		return j.checkPartitionValue(file, b, value)
	}
	return reading(file.path(), file.checkDictionaries(b))
}

// checkDictionaries refuses a column that Spark's vectorized reader misreads, in Iceberg 1.10. That reader takes
// only top-level columns, and goes wrong only in a chunk whose every page uses the dictionary.
func (s *source) checkDictionaries(b *binding) error {
	if len(b.target.path) > 1 {
		return nil
	}
	var misread func(values *parquet.Values) bool
	var why string
	switch b.target.Type.(type) {
	case iceberg.TimestampType, iceberg.TimestampTzType:
		if isMillisTimestamp(b.element) {
			why = "column %s holds dictionary-encoded millisecond timestamps, which Spark's vectorized reader takes for microseconds and other readers convert"
			misread = func(values *parquet.Values) bool { return countValues(values, isNotZero) > 0 }
		}
	case iceberg.StringType:
		// The reader fails on a value of any other length, and so has no result that a rewrite could change.
		if b.leaf.Type == format.ByteArray && !isText(b.element) {
			why = "column %s holds 16-byte values that are not marked as strings, which Spark's vectorized reader shows as UUIDs and PyIceberg as text"
			misread = func(values *parquet.Values) bool { return countValues(values, isUUIDSized) == values.Len() }
		}
	}
	if misread == nil {
		return nil
	}
	for _, segment := range s.segments() {
		var dictionary *parquet.Values
		plain, err := segment.anyPage(b, func(page *parquet.Page) bool {
			if page.Dictionary != 0 {
				dictionary = page.Values
			}
			return page.Dictionary == 0 && page.Values.Len() > 0
		})
		if err != nil {
			return err
		}
		if !plain && dictionary != nil && misread(dictionary) {
			return disagreement(why, b.target.fullName)
		}
	}
	return nil
}

func countValues(values *parquet.Values, wanted func(value, scratch []byte) bool) (n int) {
	for i := range values.Len() {
		if wanted(values.At(i), nil) {
			n++
		}
	}
	return n
}

// anyPage decodes a column's chunk as it is stored, until it meets a page that is wanted.
func (s segment) anyPage(b *binding, wanted func(page *parquet.Page) bool) (bool, error) {
	var reader parquet.Reader
	var page parquet.Page
	for reader.Reset(s.File, &s.group.Chunks[b.chunk], b.leaf); ; {
		if _, err := reader.Next(&page, 0); err == io.EOF { //nolint:errorlint // only a bare EOF ends the chunk; a wrapped one is a failed read
			return false, nil
		} else if err != nil || wanted(&page) {
			return err == nil, err
		}
	}
}

// checkPartitionValue refuses a file that stores the source of an identity partition with other values than the
// partition's. Iceberg's Java library reads the partition's value for such a column, and PyIceberg the stored ones.
func (j *job) checkPartitionValue(file *source, b *binding, value iceberg.Literal) (err error) {
	var want []byte
	if value != nil {
		if want, err = partitionValue(value, b.target); err != nil {
			return reading(file.path(), err)
		}
	}
	for _, s := range file.segments() {
		if err := s.checkConstant(b, want); errors.Is(err, errNotConstant) {
			return reading(file.path(), disagreement("the file is in the partition %s, but its column %s holds other values. Some engines read the partition's value and others the file's",
				j.group.Spec.Path(j.group.Partition), b.target.fullName))
		} else if err != nil {
			return err
		}
	}
	return nil
}

var errNotConstant = errors.New("the column is not constant")

// checkConstant decodes the column only if its footer does not settle that every row has the value, which is nil for null.
func (s *segment) checkConstant(b *binding, want []byte) error {
	leaf := b.target.leaf
	equal := func(value []byte) bool {
		return (value == nil) == (want == nil) && (bytes.Equal(value, want) || leaf.IsNaN(value) && leaf.IsNaN(want))
	}
	if stats, known := s.footerStats(b); known && !leaf.Floating() && equal(stats.Min) && equal(stats.Max) && (want == nil || stats.Nulls == 0) {
		return nil
	}
	var c cursor
	c.reset(*s, b)
	for range s.rows() {
		value, present, err := c.advance()
		if err != nil {
			return err
		}
		if present != (want != nil) || present && !equal(append([]byte{}, value...)) {
			return errNotConstant
		}
	}
	return nil
}
