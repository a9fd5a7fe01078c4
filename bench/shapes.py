"""The kinds of rows that the tables have, and how their files are written."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.types import (
    DoubleType,
    IcebergType,
    IntegerType,
    ListType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
)

from bench import lineitem


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    schema: Schema
    # Takes a file's number, its row count and its day, if it has one.
    rows: Callable[[int, int, int | None], pa.Table]
    write: Callable[[pa.Table, Path], None]
    # Reads few columns of the files in $files.
    query: str
    codec: str = "zstd"


def _schema(columns: dict[str, IcebergType]) -> Schema:
    return Schema(*(NestedField(i, name, kind) for i, (name, kind) in enumerate(columns.items(), 1)))


def _as_pyarrow(codec: str) -> Callable[[pa.Table, Path], None]:
    """PyArrow's defaults, which give every column a dictionary, with version 2 pages."""
    return lambda table, path: pq.write_table(table, path, compression=codec, data_page_version="2.0")


class _Draws:
    def __init__(self, seed: int, count: int) -> None:
        self.count, self._streams = count, itertools.count(seed * 4096)

    def below(self, limit: int, skew: float = 1) -> pa.Array:
        uniform = pc.random(self.count, initializer=next(self._streams))
        return pc.multiply(pc.power(uniform, skew) if skew != 1 else uniform, limit).cast(pa.int64(), safe=False)

    def pick(self, values: pa.Array, skew: float = 1) -> pa.Array:
        return values.take(self.below(len(values), skew))


@functools.cache
def _words(pattern: str, count: int) -> pa.Array:
    rng = random.Random(pattern)
    return pa.array(pattern.format(n=n, hex=f"{rng.getrandbits(40):x}", small=rng.randrange(120)) for n in range(count))


def keys(seed: int, count: int) -> pa.Array:
    """Random keys of 32 hexadecimal digits."""
    text = pa.py_buffer(random.Random(seed).randbytes(16 * count).hex().encode())
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(32), count, [None, text]).cast(pa.binary()).cast(pa.string())


_CLICKS = _schema(
    {
        "event_id": StringType(),
        "happened_at": TimestampType(),
        "user_id": LongType(),
        "session_id": LongType(),
        "event": StringType(),
        "url": StringType(),
        "country": StringType(),
        "user_agent": StringType(),
        "duration_ms": IntegerType(),
        "amount": DoubleType(),
    }
)


def _clicks(seed: int, count: int, _day: int | None) -> pa.Table:
    draw = _Draws(seed, count)
    user, event = draw.below(1_000_000, 2), draw.below(8, 2)
    agent = "Mozilla/5.0 (Platform {small}) AppleWebKit/537.36 (KHTML, like Gecko) Browser/{n}.0 Safari/537.36"
    columns = [
        keys(seed, count),
        pc.add(pc.cumulative_sum(draw.below(40_000)), 1_700_000_000_000_000 + seed * count * 20_000),
        user,
        pc.add(pc.multiply(user, 1000), draw.below(3)),
        _words("event-{n}", 8).take(event),
        draw.pick(_words("https://shop.example.com/category/{small}/item-{hex}", 20_000), 3),
        draw.pick(_words("C{n}", 60), 3),
        draw.pick(_words(agent, 200), 3),
        draw.below(60_000, 3),
        pc.if_else(pc.equal(event, 7), pc.divide(draw.below(50_000).cast(pa.float64()), 100), None),
    ]
    return pa.table(columns, names=_CLICKS.column_names).cast(schema_to_pyarrow(_CLICKS))


_WIDE = _schema({f"c{i}": (LongType(), StringType(), DoubleType())[i % 3] for i in range(300)})


def _wide(seed: int, count: int, _day: int | None) -> pa.Table:
    draw = _Draws(seed, count)
    makers = (
        lambda: draw.below(1000, 2),
        lambda: draw.pick(_words("category-{n}", 50)),
        lambda: pc.divide(draw.below(100_000).cast(pa.float64()), 100),
    )
    return pa.table([makers[i % 3]() for i in range(300)], names=_WIDE.column_names).cast(schema_to_pyarrow(_WIDE))


_ITEM = StructType(
    NestedField(11, "sku", StringType()),
    NestedField(12, "count", IntegerType()),
    NestedField(13, "price", DoubleType()),
)
_BUYER = StructType(NestedField(21, "id", LongType()), NestedField(22, "country", StringType()))
_NESTED = _schema(
    {
        "order_id": LongType(),
        "buyer": _BUYER,
        "items": ListType(10, _ITEM, element_required=False),
        "tags": ListType(30, StringType(), element_required=False),
    }
)


def _nested(seed: int, count: int, _day: int | None) -> pa.Table:
    draw = _Draws(seed, count)

    def lists(most: int, values: Callable[[_Draws], pa.Array]) -> pa.Array:
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(draw.below(most + 1))]).cast(pa.int32())
        return pa.ListArray.from_arrays(offsets, values(_Draws(seed + most * 100_000, offsets[-1].as_py())))

    def items(each: _Draws) -> pa.Array:
        price = pc.divide(each.below(20_000, 2).cast(pa.float64()), 100)
        fields = [each.pick(_words("sku-{hex}", 20_000), 2), each.below(9, 2), price]
        return pa.StructArray.from_arrays(fields, ["sku", "count", "price"])

    buyer = pa.StructArray.from_arrays([draw.below(1_000_000), draw.pick(_words("C{n}", 60), 3)], ["id", "country"])
    tags = lists(3, lambda each: each.pick(_words("tag-{n}", 100), 2))
    columns = [pa.arange(seed * count, (seed + 1) * count), buyer, lists(6, items), tags]
    return pa.table(columns, names=[field.name for field in _NESTED.fields]).cast(schema_to_pyarrow(_NESTED))


_TRACES = _schema({"id": LongType(), "trace": StringType()})


def _traces(seed: int, count: int, _day: int | None) -> pa.Table:
    """Each file repeats 200 stack traces of its own, of about 2 KB each."""
    rng, frames = random.Random(seed), _words("\n\tat com.example.service.Handler{hex}.run(Handler.java:{small})", 3000)
    traces = pa.array("".join(frames.take(rng.sample(range(3000), 32)).to_pylist()) for _ in range(200))
    columns = [pa.arange(seed * count, (seed + 1) * count), _Draws(seed, count).pick(traces)]
    return pa.table(columns, names=_TRACES.column_names).cast(schema_to_pyarrow(_TRACES))


POINT_BITS = {"wide": 21, "narrow": 10}
_POINTS = _schema({"id": LongType(), "wide": LongType(), "narrow": LongType(), "reading": DoubleType()})


def _points(seed: int, count: int, _day: int | None) -> pa.Table:
    draw = _Draws(seed, count)
    columns = [draw.below(2**bits) for bits in (53, *POINT_BITS.values())]
    columns.append(pc.divide(draw.below(10**9).cast(pa.float64()), 1000))
    return pa.table(columns, names=_POINTS.column_names).cast(schema_to_pyarrow(_POINTS))


_QUERY_6 = """
select sum(l_extendedprice * l_discount) from read_parquet($files)
where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
  and l_discount between 0.05 and 0.07 and l_quantity < 24"""
_BY_COUNTRY = "select country, sum(amount) from read_parquet($files) group by 1"

LINEITEM = Shape("", lineitem.SCHEMA, lineitem.rows, lineitem.write, _QUERY_6)
CLICKS = Shape("clicks", _CLICKS, _clicks, _as_pyarrow("zstd"), _BY_COUNTRY)
SNAPPY = Shape("snappy", _CLICKS, _clicks, _as_pyarrow("snappy"), _BY_COUNTRY, codec="snappy")
WIDE = Shape("wide", _WIDE, _wide, _as_pyarrow("zstd"), "select c1, sum(c0) from read_parquet($files) group by 1")
POINTS = Shape("points", _POINTS, _points, _as_pyarrow("zstd"), "select sum(reading) from read_parquet($files)")
NESTED = Shape(
    "nested",
    _NESTED,
    _nested,
    _as_pyarrow("zstd"),
    "select buyer.country, sum(len(tags)) from read_parquet($files) group by 1",
)
TRACES = Shape(
    "traces", _TRACES, _traces, _as_pyarrow("zstd"), "select count(distinct trace) from read_parquet($files)"
)
