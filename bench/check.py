"""Checks a contender's work without icetender's code: PyIceberg reads the metadata, and DuckDB the rows."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow.parquet as pq
from pyiceberg.io import InputFile
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import DataFileContent, read_manifest_list

from bench.cases import COMPACTION, MANIFESTS
from bench.places import CACHE, CORES
from bench.shapes import Shape
from bench.table import TRASH, Table, walk


def digest_of(shape: Shape) -> str:
    return f"count(*), sum(hash({', '.join(field.name for field in shape.schema.fields)}))"


class WrongResult(Exception):
    """A contender changed the rows, deleted the wrong files, or did not do the work."""


class Head(NamedTuple):
    """The current snapshot's files. No case deletes a key twice, so the keys apply only to the older data files."""

    older: list[str]
    newer: list[str]
    positions: list[str]
    keys: list[str]
    manifests: int

    @property
    def data(self) -> list[str]:
        return self.older + self.newer


class _Disk(PyArrowFileIO):
    def __init__(self, table: Table) -> None:
        super().__init__()
        self._table = table

    def new_input(self, location: str) -> InputFile:  # type: ignore[override]
        return super().new_input(self._table.path(location))


def expected_digest(table: Table) -> list[int]:
    """The digest of the rows before any work. The table must be fresh."""
    saved = CACHE / "digests" / f"{table.case.recipe.name}-x{table.scale:g}.json"
    if not saved.exists():
        digest = _digest(table, head_of(table))
        _require(digest[0] == table.facts["rows"], f"the table has {digest[0]} rows, not {table.facts['rows']}")
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(json.dumps(digest))
    return list(json.loads(saved.read_text()))


def digest_of_files(table: Table, files: list[str]) -> list[int]:
    return _digest(table, Head(files, [], [], [], 0))


def _digest(table: Table, head: Head) -> list[int]:
    shape, options = table.case.recipe.shape, "filename = true, file_row_number = true, hive_partitioning = false"
    parameters: dict[str, Any] = {
        kind: files for kind, files in head._asdict().items() if kind != "manifests" and files
    }
    rows = f"from read_parquet($older, {options})"
    if head.keys:
        key = shape.schema.fields[0].name
        rows += f" where {key} not in (select {key} from read_parquet($keys))"
    if head.newer:
        rows += f" union all from read_parquet($newer, {options})"
    rows = f"({rows}) r"
    if head.positions:
        rows += """ anti join read_parquet($positions) d
            on parse_filename(r.filename) = parse_filename(d.file_path) and r.file_row_number = d.pos"""
    return list(query(f"select {digest_of(shape)} from {rows}", parameters)[0])


def check_table(table: Table, digest: list[int] | None) -> dict[str, float]:
    """Checks the table after its case's work, and returns figures on the outcome."""
    work = table.case.work
    before, after = set(walk(table.original)), set(walk(table.folder))
    gone, doomed = before - after, set(table.facts.get(work, []))
    _require(not gone - doomed, f"{len(gone - doomed)} needed files were deleted")
    _require(not doomed - gone, f"{len(doomed - gone)} of {len(doomed)} files were not deleted")
    if work not in (COMPACTION, MANIFESTS):
        return {
            "deleted": len(gone),
            "deleted_bytes": sum(os.path.getsize(table.original / path) for path in gone),
            "trash_bytes": sum(os.path.getsize(table.folder / path) for path in after if path.startswith(TRASH)),
        }

    head = head_of(table)
    if work == MANIFESTS:
        wanted = sorted(f"{table.folder}/{path}" for path in before if path.startswith("data/"))
        _require(sorted(head.data) == wanted, "the table's files changed")
        _require(head.manifests < sum("-m" in path for path in before), "the manifests were not merged")
        return {"manifests": head.manifests}

    _require(len(head.data) < table.facts["files"] or bool(table.case.target), "the files were not merged")
    if table.case.keeps_deletes:
        rows = [sum(pq.read_metadata(path).num_rows for path in files) for files in (head.data, head.positions)]
        _require(not head.keys and rows[0] - rows[1] == table.facts["rows"], "the deletes were not restated")
        _require(not digest or _digest(table, head) == digest, "the rows changed")
        written = [table.folder / path for path in after - before]
        return {"files": len(written), "bytes": sum(map(os.path.getsize, written))}
    # Spark leaves delete files behind. They may stay if they name no live file.
    for path in head.positions:
        named = {table.path(uri) for uri in pq.read_table(path)["file_path"].unique().to_pylist()}
        _require(named.isdisjoint(head.data), "deletes still apply")
    return check_files(table, head.data, digest)


def check_retained(table: Table) -> dict[str, float]:
    """Checks that an expiry kept as many snapshots as it should, and all that the oldest and the newest need."""
    snapshots = json.loads(Path(table.path(table.metadata_location())).read_text())["snapshots"]
    _require(len(snapshots) == table.case.retain, f"{len(snapshots)} snapshots are left")
    disk = _Disk(table)
    for snapshot in (snapshots[0], snapshots[-1]):
        for manifest in read_manifest_list(disk.new_input(snapshot["manifest-list"])):
            for entry in manifest.fetch_manifest_entry(disk):
                _require(os.path.exists(table.path(entry.data_file.file_path)), "a needed file was deleted")
    gone = set(walk(table.original)) - set(walk(table.folder))
    return {"deleted": len(gone), "deleted_metadata": sum(path.startswith("metadata/") for path in gone)}


def check_trash(figures: dict[str, float], copied: bool) -> None:
    """Checks that the trash is large enough to hold what was deleted if it should, and is not if it should not."""
    held, deleted = figures["trash_bytes"], figures["deleted_bytes"]
    _require((held >= deleted) == copied, f"the trash has {held} bytes after {deleted} were deleted")


def check_files(table: Table, files: list[str], digest: list[int] | None) -> dict[str, float]:
    """Checks that Parquet files hold the table's rows, or without a digest as many rows."""
    figures: dict[str, float] = {"files": len(files), "bytes": sum(map(os.path.getsize, files))}
    rows = sum(pq.read_metadata(path).num_rows for path in files)
    _require(rows == table.facts["rows"], f"{rows} rows, not {table.facts['rows']}")
    if digest:
        _require(digest_of_files(table, files) == digest, "the rows changed")
        check_sorted(table, files)
    return figures


def check_sorted(table: Table, files: list[str]) -> None:
    """Checks that each file is in the case's order, if that is a sort."""
    for path in files if table.case.order and table.case.strategy == "sort" else []:
        keys = pq.ParquetFile(path).read(list(table.case.order))
        _require(keys.equals(keys.sort_by([(name, "ascending") for name in table.case.order])), f"{path} is not sorted")


def head_of(table: Table) -> Head:
    metadata = json.loads(Path(table.path(table.metadata_location())).read_text())
    snapshot = next(s for s in metadata["snapshots"] if s["snapshot-id"] == metadata["current-snapshot-id"])
    disk = _Disk(table)
    manifests = list(read_manifest_list(disk.new_input(snapshot["manifest-list"])))
    head = Head([], [], [], [], len(manifests))
    entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(disk)]
    keyed = [e.sequence_number or 0 for e in entries if e.data_file.content == DataFileContent.EQUALITY_DELETES]
    for entry in entries:
        data = head.newer if keyed and min(keyed) <= (entry.sequence_number or 0) else head.older
        (data, head.positions, head.keys)[entry.data_file.content].append(table.path(entry.data_file.file_path))
    return head if head.older else head._replace(older=head.newer, newer=[], keys=[])


def connect() -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"threads": CORES, "autoinstall_known_extensions": False}
    return duckdb.connect(config=settings).execute("set enable_progress_bar = false")


def query(sql: str, parameters: dict[str, Any]) -> list[Any]:
    with connect() as connection:
        return connection.execute(sql, parameters).fetchall()


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise WrongResult(otherwise)
