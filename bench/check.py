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
from pyiceberg.manifest import ManifestContent, read_manifest_list

from bench.cases import COMPACTION, MANIFESTS
from bench.lineitem import SCHEMA
from bench.places import CACHE, CORES
from bench.table import TRASH, Table, walk

DIGEST = f"count(*), sum(hash({', '.join(SCHEMA.column_names)}))"


class WrongResult(Exception):
    """A contender changed the rows, deleted the wrong files, or did not do the work."""


class _Head(NamedTuple):
    data: list[str]
    deletes: list[str]
    manifests: int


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
        head = _head(table)
        rows = "read_parquet($files, filename = true, file_row_number = true) r"
        parameters: dict[str, Any] = {"files": head.data}
        if head.deletes:
            rows += """ anti join read_parquet($deletes) d
                on parse_filename(r.filename) = parse_filename(d.file_path) and r.file_row_number = d.pos"""
            parameters["deletes"] = head.deletes
        digest = list(query(f"select {DIGEST} from {rows}", parameters)[0])
        _require(digest[0] == table.facts["rows"], f"the table has {digest[0]} rows, not {table.facts['rows']}")
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(json.dumps(digest))
    return list(json.loads(saved.read_text()))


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

    head = _head(table)
    if work == MANIFESTS:
        wanted = sorted(f"{table.folder}/{path}" for path in before if path.startswith("data/"))
        _require(sorted(head.data) == wanted, "the table's files changed")
        _require(head.manifests < sum("-m" in path for path in before), "the manifests were not merged")
        return {"manifests": head.manifests}

    _require(len(head.data) < table.facts["files"], "the files were not merged")
    # Spark leaves delete files behind. They may stay if they name no live file.
    for path in head.deletes:
        named = {table.path(uri) for uri in pq.read_table(path)["file_path"].unique().to_pylist()}
        _require(named.isdisjoint(head.data), "deletes still apply")
    return check_files(table, head.data, digest)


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
        found = query(f"select {DIGEST} from read_parquet($files)", {"files": files})
        _require(list(found[0]) == digest, "the rows changed")
    return figures


def data_files(table: Table) -> list[str]:
    return _head(table).data


def _head(table: Table) -> _Head:
    metadata = json.loads(Path(table.path(table.metadata_location())).read_text())
    snapshot = next(s for s in metadata["snapshots"] if s["snapshot-id"] == metadata["current-snapshot-id"])
    disk = _Disk(table)
    manifests = list(read_manifest_list(disk.new_input(snapshot["manifest-list"])))
    head = _Head([], [], len(manifests))
    for manifest in manifests:
        files = head.data if manifest.content == ManifestContent.DATA else head.deletes
        files += [table.path(entry.data_file.file_path) for entry in manifest.fetch_manifest_entry(disk)]
    return head


def query(sql: str, parameters: dict[str, Any]) -> list[Any]:
    settings: dict[str, Any] = {"threads": CORES, "autoinstall_known_extensions": False}
    with duckdb.connect(config=settings) as connection:
        connection.execute("set enable_progress_bar = false")
        return connection.execute(sql, parameters).fetchall()


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise WrongResult(otherwise)
