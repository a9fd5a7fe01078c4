"""The DuckDB and Polars contenders: rewrite_peer.py ENGINE WORK, where WORK is a JSON file.

They are told the files, read no manifest and commit nothing. Only in a sort must they order the rows.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any


def with_duckdb(work: dict[str, Any]) -> None:
    import duckdb

    def read(kind: str, more: str = "") -> str:
        return f"read_parquet({work[kind]!r}, hive_partitioning = false{more})"

    rows = f"from {read('older')}"
    if work["keys"]:
        rows += f" r anti join {read('keys')} d using ({work['key']})"
    elif work["positions"]:
        numbered = read("older", ", filename = true, file_row_number = true")
        rows = f"""select r.* exclude (filename, file_row_number) from {numbered} r anti join {read("positions")} d
            on 'file://' || r.filename = d.file_path and r.file_row_number = d.pos"""
    if work["newer"]:
        rows += f" union all from {read('newer')}"
    split = f"partition_by ({work['by']}), write_partition_columns true" if work["by"] else "per_thread_output true"
    settings: dict[str, Any] = {"preserve_insertion_order": False, "autoinstall_known_extensions": False}
    target = work["target"]
    if work["order"]:
        Path(target).mkdir()
        rows, target, split = f"{rows} order by {', '.join(work['order'])}", f"{target}/all.parquet", "overwrite false"
    with duckdb.connect(config=settings) as connection:
        connection.execute(f"copy ({rows}) to {target!r} (format parquet, compression {work['codec']}, {split})")


def with_polars(work: dict[str, Any]) -> None:
    import polars as pl

    def read(kind: str) -> pl.LazyFrame:
        return pl.scan_parquet(work[kind], hive_partitioning=False)

    rows = read("older")
    if work["keys"]:
        rows = rows.join(read("keys"), on=work["key"], how="anti")
    elif work["positions"]:
        numbered = pl.concat(
            pl.scan_parquet(path, row_index_name="pos").with_columns(file_path=pl.lit(f"file://{path}"))
            for path in work["older"]
        ).cast({"pos": pl.Int64})
        rows = numbered.join(read("positions"), on=["file_path", "pos"], how="anti").drop("file_path", "pos")
    if work["newer"]:
        rows = pl.concat([rows, read("newer")])
    if work["order"]:
        rows = rows.sort(work["order"])
    target = pl.PartitionBy(work["target"], key=work["by"]) if work["by"] else f"{work['target']}/all.parquet"
    rows.sink_parquet(target, compression=work["codec"], maintain_order=bool(work["order"]), mkdir=True)


if __name__ == "__main__":
    {"duckdb": with_duckdb, "polars": with_polars}[sys.argv[1]](json.loads(Path(sys.argv[2]).read_text()))
