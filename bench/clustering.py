"""Measures what sorting writes, and what a filter reads afterwards, from the files' own footers."""

from __future__ import annotations

import os
from collections.abc import Callable

import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from bench import check
from bench.results import Usage
from bench.shapes import POINT_BITS
from bench.table import CATALOG, NAME, NAMESPACE, Table

BATCHES = 100
_PROBES = 1024


def _ranges(files: list[str], column: str) -> list[tuple[int, int]]:
    ranges = []
    for path in files:
        footer = pq.read_metadata(path)
        at = footer.schema.names.index(column)
        bounds = [footer.row_group(i).column(at).statistics for i in range(footer.num_row_groups)]
        ranges.append((min(b.min for b in bounds), max(b.max for b in bounds)))
    return ranges


def _over(ranges: list[tuple[int, int]], value: int) -> int:
    return sum(lo <= value <= hi for lo, hi in ranges)


def shares(files: list[str]) -> dict[str, float]:
    """The mean share of the files that a filter for one value of each column must read."""
    found = {}
    for column, bits in POINT_BITS.items():
        ranges = _ranges(files, column)
        reads = sum(_over(ranges, ((2 * i + 1) << bits) // (2 * _PROBES)) for i in range(_PROBES))
        found[column] = reads / _PROBES / len(files)
    return found


def ingest(table: Table, run: Callable[[], Usage]) -> tuple[Usage, dict[str, float]]:
    """Has PyIceberg append batches like the table's one file, with a run after each. The table must be fresh."""
    target = SqlCatalog(CATALOG, uri=f"sqlite:///{table.catalog}").load_table((NAMESPACE, NAME))
    batches, rows, key = round(BATCHES * table.scale), table.facts["rows"], table.case.order[0]
    ingested, written, deepest, runs = table.facts["bytes"], 0, 0, []
    files, seen = set(), set(check.head_of(table).data)
    for batch in range(batches):
        if batch:
            target.refresh().append(table.case.recipe.shape.rows(batch, rows, None))
            added = set(check.head_of(table).data) - seen
            ingested, seen = ingested + sum(map(os.path.getsize, added)), seen | added
        runs.append(run())
        files = set(check.head_of(table).data)
        # A file that one run wrote and then merged again counts too.
        outputs = {str(path) for path in (table.folder / "data").rglob("*.parquet")} - seen
        written, seen = written + sum(map(os.path.getsize, outputs)), seen | outputs
        ranges = _ranges(list(files), key)
        deepest = max(deepest, *(_over(ranges, lo) for lo, _ in ranges))
    check.check_sorted(table, list(files))
    if (found := sum(pq.read_metadata(path).num_rows for path in files)) != batches * rows:
        raise check.WrongResult(f"{found} rows, not {batches * rows}")
    usage = Usage(sum(r.seconds for r in runs), sum(r.cpu for r in runs), max(r.memory for r in runs))
    return usage, {"batches": batches, "ingested": ingested, "written": written, "deepest": deepest}
