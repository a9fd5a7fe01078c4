"""orders.py BINARY FOLDER PASSES: has icetender sort random tables, and prints where its order is not DuckDB's.

PyIceberg writes the tables and reads them back, and its transforms give the values that DuckDB orders by.
"""

import datetime as dt
import json
import math
import random
import struct
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import parse_transform
from pyiceberg.utils import datetime as times

NEGATIVE_NAN = struct.unpack(">d", bytes.fromhex("fff8000000000001"))[0]
FLOATS = [0.0, -0.0, math.nan, NEGATIVE_NAN, math.inf, -math.inf, 1.5, -1.5, 2.0**-140, -(2.0**-140), 2.0**100]
LETTERS = ["a", "b", "B", "\0", "\1", " ", "é", "e\u0301", "ß", "\uffff", "\U00010000", "日", "😀"]
EPOCH = dt.datetime(1970, 1, 1)


def number(r, bits):
    most = 2 ** (bits - 1)
    return r.choice([0, 1, -1, 255, 256, -256, r.randrange(-most + 100, most), r.randrange(-300, 300)])


def moment(r):
    return EPOCH + dt.timedelta(microseconds=r.choice([0, 1, -1, -3600 * 10**6, number(r, 40), number(r, 56)]))


def text(r):
    return r.choice(["", "", "shared " * 3, "long " * 300]) + "".join(r.choices(LETTERS, k=r.randrange(4)))


def raw(r, length):
    return bytes(r.choices([0, 1, 2, 0x7F, 0x80, 0xFF], k=length))


def decimal(digits):
    return lambda r: Decimal(f"{r.choice([number(r, 9), r.randrange(-(10**digits) + 100, 10**digits)])}e-2")


NUMBERS, TIMES = ["bucket[5]", "truncate[10]"], ["bucket[5]", "year", "month", "day"]
# Each column has its type, a maker of values, and the transforms that it takes.
COLUMNS = {
    "flag": (pa.bool_(), lambda r: r.random() < 0.5, []),
    "small": (pa.int32(), lambda r: number(r, 32), NUMBERS),
    "large": (pa.int64(), lambda r: number(r, 64), NUMBERS),
    "single": (pa.float32(), lambda r: r.choice(FLOATS), []),
    "wide": (pa.float64(), lambda r: r.choice([*FLOATS, r.gauss(0, 9)]), []),
    "cents": (pa.decimal128(9, 2), decimal(9), NUMBERS),
    "money": (pa.decimal128(18, 2), decimal(18), NUMBERS),
    "huge": (pa.decimal128(28, 2), decimal(27), NUMBERS),
    "born": (pa.date32(), lambda r: moment(r).date(), TIMES),
    "clock": (pa.time64("us"), lambda r: moment(r).time(), ["bucket[5]"]),
    "naive": (pa.timestamp("us"), moment, [*TIMES, "hour"]),
    "zoned": (pa.timestamp("us", "UTC"), lambda r: moment(r).replace(tzinfo=dt.UTC), [*TIMES, "hour"]),
    "name": (pa.string(), text, ["bucket[5]", "truncate[2]"]),
    "bytes": (pa.binary(), lambda r: raw(r, r.randrange(4)), ["bucket[5]", "truncate[2]"]),
    "code": (pa.binary(3), lambda r: raw(r, 3), ["bucket[5]"]),
    "guid": (pa.uuid(), lambda r: raw(r, 2) * 8, ["bucket[5]"]),
    "box.inner.depth": (pa.int64(), lambda r: number(r, 64), NUMBERS),
}
TERMS = [(name, transform) for name, (_, _, more) in COLUMNS.items() for transform in ["identity", *more]]


def rows(r, first, count):
    def some(value):
        return None if r.random() < 0.1 else value

    columns = {"row": pa.array(range(first, first + count))}
    for name, (kind, make, _) in COLUMNS.items():
        values = [some(make(r)) for _ in range(count)]
        if "." in name:
            box = pa.struct([("inner", pa.struct([("depth", kind)]))])
            columns["box"] = pa.array([some({"inner": some({"depth": v})}) for v in values], box)
        else:
            columns[name] = pa.array(values, kind)
    columns["tags"] = pa.array([some([some(text(r)) for _ in range(r.randrange(3))]) for _ in range(count)])
    return pa.table(columns)


def key_of(table, data, name, transform):
    """A column of the data under a transform, in a type that DuckDB orders as Iceberg does."""
    column = data.flatten().flatten()[name].combine_chunks()
    if transform == "identity":
        return column.storage if isinstance(column, pa.ExtensionArray) else column
    apply = parse_transform(transform).transform(table.schema().find_type(name))
    as_number = {dt.date: times.date_to_days, dt.time: times.time_to_micros, dt.datetime: times.datetime_to_micros}
    values = [as_number.get(type(v), lambda same: same)(v) for v in column.to_pylist()]
    return pa.array([apply(v.bytes if isinstance(v, uuid.UUID) else v) for v in values])


def spelled(name, transform):
    kind, _, width = transform.rstrip("]").partition("[")
    return name if kind == "identity" else f"{kind}({width}, {name})" if width else f"{kind}s({name})"


def faults_of(table, before, order, claimed):
    files = sorted((task.file for task in table.scan().plan_files()), key=lambda file: file.file_path)
    after = pa.concat_tables(pq.ParquetFile(file.file_path.removeprefix("file://")).read() for file in files)
    if repr(after.sort_by("row").to_pylist()) != repr(before.to_pylist()):
        yield "the rows changed"
    keys = pa.table({f"k{i}": key_of(table, after, name, transform) for i, (name, transform, _, _) in enumerate(order)})
    keys = keys.append_column("place", pa.array(range(len(keys))))
    by = ", ".join(f"k{i} {direction} nulls {nulls}" for i, (_, _, direction, nulls) in enumerate(order))
    if [place for (place,) in duckdb.sql(f"select place from keys order by {by}, place").fetchall()] != list(
        range(len(keys))
    ):
        yield "DuckDB orders the rows differently"
    # Iceberg puts -0.0 before 0.0, and only then looks at the next column.
    floats = [i for i in range(len(order)) if pa.types.is_floating(keys[i].type)]
    by = ", ".join(
        f"k{i} {direction} nulls {nulls}" + (f", k{i} = 0 and not signbit(k{i}) {direction}" if i in floats else "")
        for i, (_, _, direction, nulls) in enumerate(order)
    )
    exact = duckdb.sql(f"select place from keys order by {by}, place").fetchall() == [(i,) for i in range(len(keys))]
    claims = {file.sort_order_id for file in files}
    if (
        claims != {None}
        and not (claimed and exact)
        or claimed
        and claims == {None}
        and floats in ([], [len(order) - 1])
    ):
        yield f"the files claim the sort orders {claims}"


def main(binary, folder, seeds):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("db")
    trials, policies = [], []
    for seed in range(seeds):
        r = random.Random(seed)
        # Every term comes first once. The one after a float shows what is made of its zeros.
        terms = [TERMS[seed % len(TERMS)], *r.sample(TERMS, 2)][: 3 if seed % 3 else 1]
        order = [(*term, r.choice(["asc", "desc"]), r.choice(["first", "last"])) for term in dict.fromkeys(terms)]
        data = rows(r, 0, 400)
        table = catalog.create_table(f"db.t{seed}", data.schema)
        options = {"strategy": "sort", "target-file-size-bytes": r.choice([20_000, 1 << 20])}
        if claimed := r.random() < 0.6:
            with table.update_sort_order() as update:
                for name, transform, direction, nulls in order:
                    getattr(update, direction)(name, parse_transform(transform), NullOrder(f"nulls-{nulls}"))
        else:
            options["sort-order"] = ", ".join(f"{spelled(*term)} {way} nulls {nulls}" for *term, way, nulls in order)
        table.append(data.slice(0, 150))
        table.append(data.slice(150))
        trials.append((table, data, order, claimed))
        policies.append({"name": f"p{seed}", "type": "compaction", "attach": [f"lake.db.t{seed}"], "options": options})
    config = {"catalogs": {"lake": {"type": "sql", "uri": catalog.properties["uri"]}}, "policies": policies}
    (folder / "icetender.yaml").write_text(json.dumps(config))
    subprocess.run([binary, "run"], cwd=folder, check=True, stdout=sys.stderr)
    faults = [
        f"{order}: {fault}"
        for table, data, order, claimed in trials
        for fault in faults_of(table.refresh(), data, order, claimed)
    ]
    print(json.dumps(faults))


main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) * len(TERMS))
