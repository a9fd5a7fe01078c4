package catalog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"icetender/internal/iceberg/document"
	"icetender/internal/iceberg/storage"
	"icetender/internal/outcome"
)

// ReadVersion reads a metadata file, plain or compressed, in one request. The version that it returns has no name.
func ReadVersion(ctx context.Context, files storage.FS, location string) (Loaded, error) {
	data, err := files.Read(ctx, location)
	if err != nil {
		return Loaded{}, failure{outcome.CodeMetadataUnreadable, err}
	}
	if data, err = decompress(data); err != nil {
		return Loaded{}, failf(outcome.CodeMetadataUnreadable, "%s: %w", location, unparsable{err})
	}
	written := document.New(data)
	metadata, err := written.Metadata(nil)
	switch {
	case err == nil:
		return Loaded{Metadata: metadata, Document: written, Location: location, Files: files}, nil
	case !bytes.Contains(data, []byte(`"format-version"`)) && !strings.Contains(location, ".metadata.json"),
		bytes.Contains(data, []byte(`"view-uuid"`)):
		return Loaded{}, failf(outcome.CodeNotIceberg, "%s is not a table's metadata file", location)
	default:
		return Loaded{}, failf(outcome.CodeMetadataUnreadable, "%s: %w", location, unparsable{err})
	}
}

// Edited is the version that an edit would make. It is stored nowhere, and has no location.
func (l Loaded) Edited(edit document.Edit) (next Loaded, err error) {
	next = Loaded{Name: l.Name, Files: l.Files, FixedHistory: l.FixedHistory}
	logLength := l.Metadata.Properties().GetInt(table.MetadataPreviousVersionsMaxKey, table.MetadataPreviousVersionsMaxDefault)
	if next.Document, err = l.Document.Apply(edit, document.Origin{Location: l.Location, LogLength: logLength}, time.Now()); err == nil {
		next.Metadata, err = next.Document.Metadata(l.Metadata)
	}
	return next, err
}

// unparsable makes any error of the parser match table.ErrInvalidMetadata, which only some do by themselves.
type unparsable struct{ error }

func (unparsable) Is(target error) bool { return target == table.ErrInvalidMetadata }

func decompress(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		return zstd.DecodeTo(nil, data)
	}
	return data, nil
}

var metadataVersion = regexp.MustCompile(`/v?(\d{1,9})[-.][^/]*$`)

// WriteMetadata stores the JSON of some metadata in a new file, numbered after the previous one, and returns its
// location. The location is joined as text: iceberg-go's own would percent-encode it.
func WriteMetadata(ctx context.Context, files storage.FS, metadata table.Metadata, data []byte, previous string) (string, error) {
	properties, suffix := metadata.Properties(), ""
	switch codec := properties[table.MetadataCompressionKey]; strings.ToLower(codec) {
	case "", table.MetadataCompressionCodecNone:
	case table.MetadataCompressionCodecGzip:
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(data); errors.Join(err, w.Close()) != nil {
			return "", errors.New("compressing the metadata failed")
		}
		data, suffix = packed.Bytes(), ".gz"
	case table.MetadataCompressionCodecZstd:
		data, suffix = zstd.EncodeTo(nil, data), ".zstd"
	default:
		return "", fmt.Errorf("the table's %s is %q, which is not none, gzip or zstd", table.MetadataCompressionKey, codec)
	}
	version := 0
	if match := metadataVersion.FindStringSubmatch(previous); match != nil {
		version, _ = strconv.Atoi(match[1])
		version++
	}
	location := fmt.Sprintf("%s/%05d-%s%s.metadata.json", MetadataFolder(metadata), version, uuid.New(), suffix)
	return location, files.Write(ctx, location, data)
}

// MetadataFolder is where the table's next metadata file goes, as the table spells it.
func MetadataFolder(metadata table.Metadata) string {
	folder := cmp.Or(metadata.Properties()[table.WriteMetadataPathKey], strings.TrimRight(metadata.Location(), "/")+"/metadata")
	return strings.TrimRight(folder, "/")
}
