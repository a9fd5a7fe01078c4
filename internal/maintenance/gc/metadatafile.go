package gc

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"icetender/internal/iceberg/storage"
)

// IsMetadataFile reports whether a path is named as the metadata files of tables and views are.
func IsMetadataFile(path string) bool {
	return strings.HasSuffix(path, ".metadata.json") || strings.HasSuffix(path, ".metadata.json.gz")
}

var versionInName = regexp.MustCompile(`^v?(\d{1,9})(?:-[0-9a-f]{8}-|\.)`)

// Version is the number in a metadata file's name.
func Version(file string) (int, bool) {
	match := versionInName.FindStringSubmatch(path.Base(file))
	if match == nil {
		return 0, false
	}
	version, err := strconv.Atoi(match[1])
	return version, err == nil
}

// Head is the part of a metadata file that says which table it belongs to, and where it stands in that table's history.
type Head struct {
	// Valid is false for a file that no engine could load, such as a half-written one.
	Valid bool
	// UUID is zero for a view, and for the oldest tables of format 1.
	UUID uuid.UUID
	// The rest is there only if the whole file was asked for.
	Location  string
	UpdatedMs int64
	Log       []table.MetadataLogEntry
}

// ReadHead reads a metadata file as far as its UUID, which writers put near the start, or else all of it.
func ReadHead(ctx context.Context, files storage.FS, path string, whole bool) (Head, error) {
	file, err := files.Open(ctx, path)
	if err != nil {
		return Head{}, fmt.Errorf("reading %s: %w", path, err)
	}
	defer file.Close()
	source, buffer := &watched{Reader: io.NewSectionReader(file, 0, file.Size())}, int64(16<<10)
	if whole {
		buffer = 4 << 20
	}
	head := decodeHead(bufio.NewReaderSize(source, int(min(buffer, file.Size()))), whole)
	if source.err != nil {
		return Head{}, fmt.Errorf("reading %s: %w", path, source.err)
	}
	return head, nil
}

// watched remembers a read error, so that it is not mistaken for a file that does not parse.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func decodeHead(source *bufio.Reader, whole bool) (head Head) {
	var text io.Reader = source
	switch magic, _ := source.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return Head{}
		}
		text = unzipped
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		unzipped, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return Head{}
		}
		defer unzipped.Close()
		text = unzipped
	}
	decoder := json.NewDecoder(text)
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return Head{}
	}
	for decoder.More() && (whole || head.UUID == uuid.Nil) {
		key, err := decoder.Token()
		var into any = new(json.RawMessage)
		switch key {
		case "table-uuid":
			into, head.Valid = &head.UUID, true
		case "location":
			into, head.Valid = &head.Location, true
		case "last-updated-ms":
			into = &head.UpdatedMs
		case "metadata-log":
			into = &head.Log
		}
		if err != nil || decoder.Decode(into) != nil {
			// The UUID, if it was read, still says which table the file belongs to.
			return Head{Valid: head.UUID != uuid.Nil, UUID: head.UUID}
		}
	}
	return head
}
