"""Writes an Iceberg table's history directly, since a thousand real commits would take longer than the benchmark."""

from __future__ import annotations

import functools
import io
import json
import os
import uuid
import zlib
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from pyiceberg.avro.encoder import BinaryEncoder
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.avro.writer import Writer
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import (
    DataFile,
    ManifestEntry,
    ManifestFile,
    construct_partition_summaries,
    data_file_with_partition,
    manifest_entry_schema_with_data_file,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType, ListType, NestedField, StructType

from bench.places import LONG_AGO
from bench.shapes import Shape
from bench.sources import Source

METADATA = "metadata/00001-00000000-0000-0000-0000-000000000001.metadata.json"
DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2
# A source at NOWHERE is only listed, in the folder ABSENT. It stands for a file that the work must not read.
NOWHERE, ABSENT = Path("/nowhere"), "data/absent"
EXISTING, ADDED, DELETED = 0, 1, 2
_MANIFEST_ENTRIES, _BLOCK_ENTRIES = 10_000, 100
# PyIceberg declares these as longs, which Java cannot read.
_EQUALITY_IDS = NestedField(135, "equality_ids", ListType(136, IntegerType()))
_NAME_LENGTH = len(f"{uuid.UUID(int=0)}.parquet")


class File(NamedTuple):
    """A file of the table: its path from the table's root, and the commit that added it."""

    path: str
    source: Source
    sequence: int


class History:
    """A table of format 2, written into `folder` for use at `location`."""

    def __init__(self, folder: Path, location: str, by_day: bool, shape: Shape) -> None:
        self.folder, self.location, self.schema = folder, location, shape.schema
        self.properties = {"write.parquet.compression-codec": shape.codec}
        fields = [PartitionField(11, 1000, IdentityTransform(), "l_shipdate")] if by_day else []
        self.spec = PartitionSpec(*fields)
        self.live: list[File] = []
        self.deletes: list[File] = []
        self.tracked: set[str] = set()
        self._manifests: list[ManifestFile] = []
        self._snapshots: list[dict[str, Any]] = []
        self._names = 0
        self._encoded: dict[tuple[Source, int, int], list[bytes]] = {}
        (folder / "metadata").mkdir(parents=True)

    def link(self, source: Source) -> File:
        """Puts a file in the table's folder, for the next commit or as an orphan."""
        self._names += 1
        scattered = uuid.UUID(int=self._names * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
        if source.path == NOWHERE:
            return File(f"{ABSENT}/{scattered}.parquet", source, len(self._snapshots) + 1)
        path = f"{_data_folder(self.folder, source.day)}/{scattered}.parquet"
        os.link(source.path, f"{self.folder}/{path}")
        return File(path, source, len(self._snapshots) + 1)

    def append(self, sources: Sequence[Source], content: int = DATA) -> None:
        self._add(sources, content)
        self._commit("append" if content == DATA else "delete")

    def upsert(self, rows: Source, keys: Source) -> None:
        self._add([rows], DATA)
        self._add([keys], EQUALITY_DELETES)
        self._commit("overwrite")

    def _add(self, sources: Sequence[Source], content: int) -> None:
        files = [self.link(source) for source in sources]
        (self.live if content == DATA else self.deletes).extend(files)
        self.tracked.update(file.path for file in files)
        self._add_manifests([(ADDED, file) for file in files], content)

    def drop_oldest(self, count: int) -> None:
        """Deletes whole files and merges the manifests, as a retention job does."""
        entries = [(DELETED if i < count else EXISTING, file) for i, file in enumerate(self.live)]
        self.live, self._manifests = self.live[count:], []
        self._add_manifests(entries, DATA)
        self._commit("delete")

    def reached_by_head(self) -> set[str]:
        named = [self._snapshots[-1]["manifest-list"], *(manifest.manifest_path for manifest in self._manifests)]
        return {uri[len(self.location) + 1 :] for uri in named} | {file.path for file in self.live + self.deletes}

    def finish(self, path: str = METADATA) -> None:
        head = self._snapshots[-1]
        metadata = {
            "format-version": 2,
            "table-uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, self.location)),
            "location": self.location,
            "last-sequence-number": head["sequence-number"],
            "last-updated-ms": head["timestamp-ms"],
            "last-column-id": self.schema.highest_field_id,
            "current-schema-id": 0,
            "schemas": [json.loads(self.schema.model_dump_json())],
            "default-spec-id": 0,
            "partition-specs": [json.loads(self.spec.model_dump_json())],
            "last-partition-id": self.spec.last_assigned_field_id,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": self.properties,
            "current-snapshot-id": head["snapshot-id"],
            "refs": {"main": {"snapshot-id": head["snapshot-id"], "type": "branch"}},
            "snapshots": self._snapshots,
            "snapshot-log": [{key: s[key] for key in ("snapshot-id", "timestamp-ms")} for s in self._snapshots],
            "metadata-log": [],
        }
        (self.folder / path).write_text(json.dumps(metadata))
        for file in (self.folder / "metadata").iterdir():
            os.utime(file, (LONG_AGO, LONG_AGO))

    def _commit(self, operation: str) -> None:
        sequence = len(self._snapshots) + 1
        own, parent = snapshot_id(sequence), snapshot_id(sequence - 1) if self._snapshots else None
        path = f"metadata/snap-{own}.avro"
        with write_manifest_list(2, self._output(path), own, parent, sequence, "deflate") as writer:
            writer.add_manifests(self._manifests[::-1])
        self.tracked.add(path)
        totals = {
            "total-data-files": len(self.live),
            "total-delete-files": len(self.deletes),
            "total-records": sum(file.source.rows for file in self.live),
            "total-files-size": sum(file.source.size for file in self.live + self.deletes),
            "total-position-deletes": sum(file.source.rows for file in self.deletes if not _has_keys(file)),
            "total-equality-deletes": sum(file.source.rows for file in self.deletes if _has_keys(file)),
        }
        self._snapshots.append(
            {
                "snapshot-id": own,
                **({"parent-snapshot-id": parent} if parent else {}),
                "sequence-number": sequence,
                "timestamp-ms": (LONG_AGO + 60 * sequence) * 1000,
                "summary": {"operation": operation, **{key: str(total) for key, total in totals.items()}},
                "manifest-list": f"{self.location}/{path}",
                "schema-id": 0,
            }
        )

    def _add_manifests(self, entries: list[tuple[int, File]], content: int) -> None:
        for start in range(0, len(entries), _MANIFEST_ENTRIES):
            self._add_manifest(entries[start : start + _MANIFEST_ENTRIES], content)

    def _add_manifest(self, entries: list[tuple[int, File]], content: int) -> None:
        sequence = len(self._snapshots) + 1
        path = f"metadata/{sequence:05}-m{len(self._manifests)}.avro"
        header = {
            "schema": self.schema.model_dump_json(),
            "partition-spec": json.dumps(json.loads(self.spec.model_dump_json())["fields"]),
            "partition-spec-id": "0",
            "format-version": "2",
            "content": "data" if content == DATA else "deletes",
            "avro.codec": "deflate",
        }
        fields = data_file_with_partition(self.spec.partition_type(self.schema), 2).fields
        data_file = StructType(*(_EQUALITY_IDS if field.name == _EQUALITY_IDS.name else field for field in fields))
        schema = manifest_entry_schema_with_data_file(2, data_file)
        self._encoded.clear()
        with AvroOutputFile[ManifestEntry](self._output(path), schema, "manifest_entry", metadata=header) as avro:
            for start in range(0, len(entries), _BLOCK_ENTRIES):
                block = [self._encode(avro.writer, content, *e) for e in entries[start : start + _BLOCK_ENTRIES]]
                deflated = zlib.compress(b"".join(block))[2:-4]
                avro.encoder.write_int(len(block))
                avro.encoder.write_bytes(deflated)
                avro.encoder.write(avro.sync_bytes)
        self.tracked.add(path)
        counts: dict[str, int] = {}
        for word, status in (("added", ADDED), ("existing", EXISTING), ("deleted", DELETED)):
            rows = [file.source.rows for held, file in entries if held == status]
            counts |= {f"{word}_files_count": len(rows), f"{word}_rows_count": sum(rows)}
        partitions = [_partition(source) for source in {file.source for _, file in entries}]
        self._manifests.append(
            ManifestFile.from_args(
                2,
                manifest_path=f"{self.location}/{path}",
                manifest_length=(self.folder / path).stat().st_size,
                partition_spec_id=0,
                content=min(content, 1),
                sequence_number=sequence,
                min_sequence_number=min((f.sequence for status, f in entries if status != DELETED), default=sequence),
                added_snapshot_id=snapshot_id(sequence),
                partitions=construct_partition_summaries(self.spec, self.schema, partitions),
                **counts,
            )
        )

    def _encode(self, writer: Writer, content: int, status: int, file: File) -> bytes:
        """Links to one source differ only in their names, so a million entries need few encodings."""
        key, name = (file.source, status, file.sequence), file.path[-_NAME_LENGTH:].encode()
        if key not in self._encoded:
            inherited = None if status == ADDED else file.sequence
            entry = ManifestEntry.from_args(
                status=status,
                snapshot_id=snapshot_id(file.sequence if status == EXISTING else len(self._snapshots) + 1),
                sequence_number=inherited,
                file_sequence_number=inherited,
                data_file=DataFile.from_args(
                    content=content,
                    file_path=f"{self.location}/{file.path}",
                    file_format="PARQUET",
                    partition=_partition(file.source),
                    **file.source.metrics,
                ),
            )
            buffer = io.BytesIO()
            writer.write(BinaryEncoder(buffer), entry)
            self._encoded[key] = buffer.getvalue().split(name)
        return name.join(self._encoded[key])

    def _output(self, path: str) -> Any:
        return PyArrowFileIO().new_output(str(self.folder / path))


def _has_keys(file: File) -> bool:
    return "equality_ids" in file.source.metrics


def snapshot_id(sequence: int) -> int:
    return sequence * 0x9E3779B97F4A7C15 % 2**63


def _partition(source: Source) -> Record:
    return Record() if source.day is None else Record(source.day)


@functools.cache
def _data_folder(root: Path, day: int | None) -> str:
    folder = "data" if day is None else f"data/l_shipdate={date(1970, 1, 1) + timedelta(day)}"
    (root / folder).mkdir(parents=True, exist_ok=True)
    return folder
