"""Reads each case's outputs with PyArrow and DuckDB, and prints what is wrong with them, by case."""

import base64
import datetime as dt
import json
import math
import pickle
import sys
import traceback
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq


def plain(v):
    """A value that equals another only if they are the same, NaN and the sign of zero included."""
    if isinstance(v, dict):
        return {k: plain(item) for k, item in v.items()}
    if isinstance(v, list | tuple):
        return [plain(item) for item in v]
    if isinstance(v, dt.datetime) and v.tzinfo:
        return v.timestamp()
    if isinstance(v, uuid.UUID):
        return str(v)
    return repr(v) if isinstance(v, float) else v


def same_rows(reader, got, want):
    assert len(got) == len(want), f"{reader} reads {len(got)} rows, want {len(want)}"
    for i, (a, b) in enumerate(zip(got, want, strict=True)):
        assert plain(a) == plain(b), f"{reader} reads row {i} as {a}, want {b}"


def decode(raw, type_):
    """One of a manifest's bounds."""
    if pa.types.is_decimal(type_):
        return pa.Array.from_buffers(type_, 1, [None, wide(raw)])[0].as_py()
    if type_ in (pa.string(), pa.binary()):
        return raw.decode() if type_ == pa.string() else raw
    if type_ == pa.uuid():
        return uuid.UUID(bytes=raw)
    assert len(raw) == max(1, type_.bit_width // 8)
    return pa.Array.from_buffers(type_, 1, [None, pa.py_buffer(raw)])[0].as_py()


def wide(raw):
    return pa.py_buffer(int.from_bytes(raw, "big", signed=True).to_bytes(16, "little", signed=True))


def signed(v):
    """Iceberg puts -0.0 before 0.0."""
    return (v, math.copysign(1, v)) if isinstance(v, float) else v


def check_metrics(output, table):
    stats = output["stats"]
    for field, column in zip(table.schema, table.columns, strict=True):
        id_ = field.metadata[b"PARQUET:field_id"].decode()
        if pa.types.is_nested(field.type):
            continue
        values = [v for v in column.to_pylist() if v is not None]
        numbers = [v for v in values if not (isinstance(v, float) and math.isnan(v))]
        assert (stats["ValueCounts"][id_], stats["NullCounts"][id_]) == (len(column), column.null_count), field
        if pa.types.is_floating(field.type):
            assert stats["NaNCounts"][id_] == len(values) - len(numbers), field
        lower, upper = ((stats[key] or {}).get(id_) for key in ("Lower", "Upper"))
        if not numbers:
            assert lower is None and upper is None, field
            continue
        lo, hi = min(numbers, key=signed), max(numbers, key=signed)
        lower = decode(base64.b64decode(lower), field.type)
        upper = upper if upper is None else decode(base64.b64decode(upper), field.type)
        if field.type in (pa.string(), pa.binary()) and len(hi) > 16:
            assert upper > hi and len(upper) <= 16 if upper else hi.startswith("\U0010ffff" * 16), (field, upper)
        else:
            assert plain(upper) == plain(hi), (field, upper, hi)
        lo = lo[:16] if field.type in (pa.string(), pa.binary()) else lo
        assert plain(lower) == plain(lo), (field, lower, lo)


def check_blooms(path, table):
    for name in {"id", "name", "c2", "c9"} & set(table.column_names):
        for v in table[name].drop_null().to_pylist()[::400]:
            found = len(duckdb.execute(f"select 1 from read_parquet(?) where {name} = ?", [path, v]).fetchall())
            assert found == table[name].to_pylist().count(v), f"DuckDB finds {found} rows with {name} = {v!r}"


def check(folder, outputs, want):
    case = json.loads((folder / "case.json").read_text())
    codec = case.get("properties", {}).get("write.parquet.compression-codec", "zstd").upper()
    by_arrow, by_duck = [], []
    for output in outputs:
        file = pq.ParquetFile(output["path"], page_checksum_verification=True)
        table = file.read()
        assert file.metadata.row_group(0).column(0).compression.startswith(codec)
        by_arrow += table.to_pylist()
        by_duck += pa.table(duckdb.read_parquet(output["path"], hive_partitioning=False)).to_pylist()
        check_metrics(output, table)
        if case.get("blooms"):
            check_blooms(output["path"], table)
    same_rows("PyArrow", by_arrow, want)
    same_rows("DuckDB", by_duck, want)


faults = {}
for outputs in Path(sys.argv[1]).glob("*/outputs.json"):
    try:
        want = pickle.loads((outputs.parent / "want.pickle").read_bytes())
        check(outputs.parent, json.loads(outputs.read_text()), want)
        after_sort = json.loads((outputs.parent / "sorted.json").read_text())
        assert len(after_sort["places"] or []) == len(want)
        check(outputs.parent, after_sort["outputs"] or [], [want[place] for place in after_sort["places"] or []])
    except Exception:
        faults[outputs.parent.name] = traceback.format_exc()
print(json.dumps(faults))
