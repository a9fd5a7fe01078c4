"""The Parquet files that the tables are made of. Each is written once, and tables hold hard links to it."""

from __future__ import annotations

import functools
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import (
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
)
from pyiceberg.schema import Schema

from bench import lineitem
from bench.places import CACHE, LONG_AGO
from bench.shapes import LINEITEM, Shape


@dataclass(frozen=True, eq=False)
class Source:
    """A Parquet file, and the figures that a manifest holds for it."""

    path: Path
    metrics: dict[str, Any]
    day: int | None = None

    @property
    def rows(self) -> int:
        return int(self.metrics["record_count"])

    @property
    def size(self) -> int:
        return int(self.metrics["file_size_in_bytes"])


@dataclass(frozen=True)
class Pool:
    """Files of one size. Past `files` they repeat, so a table ten times the size takes no more disk."""

    rows: int
    files: int
    by_day: bool = False
    shape: Shape = LINEITEM

    def __getitem__(self, index: int) -> Source:
        return _source(self, index % self.files)


def metrics(path: Path, schema: Schema, properties: dict[str, str]) -> dict[str, Any]:
    statistics = data_file_statistics_from_parquet_metadata(
        pq.read_metadata(path), compute_statistics_plan(schema, properties), parquet_path_to_id_mapping(schema)
    )
    return {**statistics.to_serialized_dict(), "file_size_in_bytes": path.stat().st_size}


@functools.cache
def _source(pool: Pool, index: int) -> Source:
    path = CACHE / "rows" / f"{pool.shape.name}{pool.rows}" / f"{index:05}.parquet"
    day = lineitem.FIRST_DAY + 122 + index if pool.by_day else None
    finished = path.with_suffix(".metrics")
    if not finished.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        pool.shape.write(pool.shape.rows(index, pool.rows, day), draft)
        os.utime(draft, (LONG_AGO, LONG_AGO))
        draft.replace(path)
        draft.write_bytes(pickle.dumps(metrics(path, pool.shape.schema, {})))
        draft.replace(finished)
    return Source(path, pickle.loads(finished.read_bytes()), day)
