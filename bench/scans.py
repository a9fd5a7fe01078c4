"""Times DuckDB on each contender's compacted files, in turns, so that all meet the same machine."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pyarrow.fs
from fsspec.implementations.arrow import ArrowFSWrapper

from bench import check, s3
from bench.places import CACHE
from bench.table import BUCKET, Table

# A query gets up to twenty turns, and at least three, while it has used less than this many seconds.
_WITHIN = 10

# Larger outputs are not read through the slow S3.
_MOST_ON_S3 = 500e6


def _kept(table: Table) -> Path:
    return CACHE / "outputs" / table.home.name


def keep(table: Table, contender: str, files: list[str]) -> None:
    """Holds on to a contender's files until the others have had their turns."""
    folder = _kept(table) / contender
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for i, path in enumerate(files):
        os.link(path, folder / f"{i}.parquet")


def compare(table: Table) -> dict[str, float]:
    """The best time of each query on what was kept, as "contender query". It lets go of the files."""
    root, shape = _kept(table), table.case.recipe.shape
    sides = {
        folder.name: sorted(f"{folder.name}/{path.name}" for path in folder.iterdir()) for folder in root.glob("*")
    }
    best: dict[str, float] = {}

    def measure(name: str, prefix: str, run: Callable[[list[str]], object]) -> None:
        turns, began = 0, time.perf_counter()
        while turns < 3 or turns < 20 and time.perf_counter() - began < _WITHIN:
            turns += 1
            for side, files in sides.items():
                started = time.perf_counter()
                run([f"{prefix}/{path}" for path in files])
                took = time.perf_counter() - started
                best[f"{side} {name}"] = min(took, best.get(f"{side} {name}", took))

    if len(sides) > 1:
        everything = f"select {check.digest_of(shape)} from read_parquet($files)"
        measure("full_scan", str(root), lambda files: check.query(everything, {"files": files}))
        measure("query_scan", str(root), lambda files: check.query(shape.query, {"files": files}))
        if table.facts["bytes"] <= _MOST_ON_S3 and not table.case.recipe.by_day:
            with s3.serve(root, False) as server:
                measure("s3_scan", f"slow://{BUCKET}", lambda files: _through(server.endpoint, everything, files))
    shutil.rmtree(root, ignore_errors=True)
    return best


class _Shared(threading.local):
    """DuckDB's threads seek and read on one open file, so each gets a position of its own."""

    def __init__(self, file: pyarrow.NativeFile) -> None:
        self._file, self._at = file, 0

    def seek(self, position: int) -> None:
        self._at = position

    def tell(self) -> int:
        return self._at

    def read(self, size: int) -> bytes:
        data: bytes = self._file.read_at(size, self._at)
        self._at += len(data)
        return data

    def close(self) -> None:
        self._file.close()


class _SlowS3(ArrowFSWrapper):  # type: ignore[misc]
    """DuckDB's own S3 client is an extension that it would download."""

    protocol = "slow"

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix("slow://")

    def open(self, path: str, *_: object, **__: object) -> _Shared:
        return _Shared(self.fs.open_input_file(self._strip_protocol(path)))


def _through(endpoint: str, sql: str, files: list[str]) -> None:
    store = pyarrow.fs.S3FileSystem(
        endpoint_override=endpoint, region="us-east-1", access_key="bench", secret_key="bench"
    )
    with closing(check.connect()) as connection:
        connection.register_filesystem(_SlowS3(store, skip_instance_cache=True))
        connection.execute(sql, {"files": files}).fetchall()
