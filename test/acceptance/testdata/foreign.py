"""Imports files that other writers made into tables, or prints what PyIceberg reads from each of those tables.

foreign.py make FOLDER | read FOLDER
"""

import datetime as dt
import hashlib
import json
import random
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

ROOT = Path(sys.argv[2])
catalog = SqlCatalog("lake", uri=f"sqlite:///{ROOT}/catalog.db", warehouse=f"file://{ROOT}/warehouse")
rng = random.Random(10)
ROWS = 2600


def column(extremes, anything, nulls=0.1):
    """Extremes side by side, then long runs of each, then noise: what stretches deltas, runs and dictionaries."""
    values = [extremes[i % len(extremes)] for i in range(300)] + [v for v in extremes for _ in range(100)]
    values += [None if rng.random() < nulls else anything() for _ in range(ROWS)]
    return values[:ROWS]


def integers(bits, nulls=0.1):
    least, most = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return column([least, most, 0, -1], lambda: rng.randint(least, most), nulls)


def decimals(digits):
    most = 10**digits - 1

    def scaled(n):
        return Decimal(f"{n}e-2")

    values = column([scaled(-most), scaled(most), scaled(0)], lambda: scaled(rng.randint(-most, most)))
    return pa.array(values, pa.decimal128(digits, 2))


def source():
    special = [0.0, -0.0, float("inf"), float("-inf")]
    first, last = dt.datetime(1700, 1, 1), dt.datetime(2261, 12, 31, 23, 59, 59, 999999)
    times = [first, last, dt.datetime(1969, 12, 31, 23, 59, 59, 999999)]
    words = ["", "\0", "\U0010ffff" * 30, "a" * 500, "a" * 499 + "b"]
    inner = pa.struct([("n", pa.int32()), ("flags", pa.list_(pa.bool_()))])
    return pa.table(
        {
            "flag": column([True, False], lambda: rng.random() < 0.5),
            "int": pa.array(integers(32), pa.int32()),
            "hash": pa.array(integers(32, 0), pa.int32()),
            "long": pa.array(integers(64), pa.int64()),
            "short": pa.array(integers(16), pa.int16()),
            "float": pa.array(column([*special, 1e-45, float("nan")], rng.random), pa.float32()),
            "double": column([*special, 5e-324, sys.float_info.max], lambda: rng.uniform(-1e300, 1e300)),
            "price": column([0.0, 5.0], rng.random),
            "d9": decimals(9),
            "d18": decimals(18),
            "d38": decimals(38),
            "date": column([dt.date.min, dt.date.max], lambda: dt.date.fromordinal(rng.randint(1, 3_000_000))),
            "time": column([dt.time.min, dt.time.max], lambda: dt.time(rng.randrange(24))),
            "at": column(times, lambda: first + (last - first) * rng.random()),
            "zoned": pa.array(column(times, lambda: first), pa.timestamp("us", "UTC")),
            "text": column(words, lambda: f"é{rng.randrange(10**6)}"),
            "bytes": column([b"", b"\xff" * 80, b"\0"], lambda: rng.randbytes(rng.randrange(9))),
            "nothing": pa.nulls(ROWS, pa.int64()),
            "list": pa.array(
                column([[], [None], [-(2**31), 2**31 - 1]], lambda: [7] * rng.randrange(30)), pa.list_(pa.int32())
            ),
            "struct": pa.array(
                column([{}, {"n": 1, "flags": [True] * 40}], lambda: {"n": rng.randrange(9), "flags": [False]}), inner
            ),
        }
    )


def by_pyarrow(data):
    def writer(**options):
        return lambda path: pq.write_table(data, path, data_page_size=2000, write_batch_size=100, **options)

    numbers = ["int", "hash", "long", "short", "date", "time", "at", "zoned", "nothing", "list.list.element"]
    deltas = dict.fromkeys(numbers, "DELTA_BINARY_PACKED") | {"flag": "RLE", "bytes": "DELTA_LENGTH_BYTE_ARRAY"}
    deltas |= dict.fromkeys(["text", "d38"], "DELTA_BYTE_ARRAY")
    split = dict.fromkeys(["float", "double", "int", "long", "d38"], "BYTE_STREAM_SPLIT")
    return [
        writer(data_page_version="1.0", write_page_checksum=True),
        writer(data_page_version="2.0", dictionary_pagesize_limit=500, store_decimal_as_integer=True),
        writer(data_page_version="2.0", use_dictionary=False, column_encoding=deltas, row_group_size=1000),
        writer(data_page_version="1.0", use_dictionary=False, column_encoding=split),
    ]


def by_duckdb(data, version):
    def writer(options):
        return lambda path: connection.sql(f"copy data to '{path}' (parquet_version {version}, {options})")

    connection = duckdb.connect()
    connection.register("data", data)
    return [writer("compression zstd"), writer("dictionary_size_limit 2, row_group_size 2048")]


def by_polars(data):
    # Polars keeps a time of day in nanoseconds, which no Iceberg type does.
    frame = polars.from_arrow(data.drop_columns(["time"]))
    return [frame.write_parquet, lambda path: frame.write_parquet(path, row_group_size=700, data_page_size=1000)]


def by_spark(data):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    spark = builder.config("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED").getOrCreate()
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED")
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    pq.write_table(data.drop_columns(["time"]), ROOT / "for-spark.parquet", data_page_version="1.0")
    frame = spark.read.parquet(str(ROOT / "for-spark.parquet")).coalesce(1)

    def writer(version, dictionary):
        def write(path):
            options = {"parquet.writer.version": version, "parquet.enable.dictionary": dictionary}
            frame.write.options(**options, **{"parquet.page.size": 2000}).parquet(f"{path}.d")
            next(Path(f"{path}.d").glob("*.parquet")).rename(path)

        return write

    return [writer("v1", "true"), writer("v2", "true"), writer("v2", "false")]


def load(name, writers, schema=None, partition=None):
    """Makes a table of the files as they are, which add_files would check and measure."""
    folder = ROOT / "files" / name
    folder.mkdir(parents=True, exist_ok=True)
    for i, write in enumerate(writers):
        write(str(folder / f"{i}.parquet"))
    paths = sorted(folder.glob("*.parquet"))
    table = catalog.create_table(f"db.{name}", schema or pq.read_schema(paths[0]))
    if partition:
        table.update_spec().add_identity("day").commit()
    with table.transaction() as transaction:
        transaction.set_properties({"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()})
        with transaction.update_snapshot().fast_append() as append:
            for path in paths:
                append.append_data_file(
                    DataFile.from_args(
                        content=DataFileContent.DATA,
                        file_path=f"file://{path}",
                        file_format=FileFormat.PARQUET,
                        partition=Record(partition) if partition else Record(),
                        record_count=pq.read_metadata(path).num_rows,
                        file_size_in_bytes=path.stat().st_size,
                    )
                )


def small(name, table, stored, rows, partition=None, **options):
    data = pa.Table.from_pylist(rows, pa.schema(stored))
    load(name, [lambda path: pq.write_table(data, path, **options)] * 2, pa.schema(table), partition)


def labelled(name, type_, id_):
    return pa.field(name, type_, metadata={"PARQUET:field_id": str(id_)})


def make_small():
    """Files that engines may match to their table in different ways."""
    long, longs, text = pa.int64(), pa.list_(pa.int64()), pa.string()
    days = [("id", long), ("day", text)]
    small("partition_agrees", days, days, [{"id": 1, "day": "2024-01-02"}], "2024-01-02", write_statistics=False)
    small("partition_differs", days, days, [{"id": 1, "day": "20240102"}], "2024-01-02")
    small("partition_has_nulls", days, days, [{"id": 1, "day": "a"}, {"id": 2}], "a")
    lists, row = [("id", long), ("tags", longs)], [{"id": 1, "tags": [2]}]
    small("foreign_ids", lists, [("id", long), labelled("tags", longs, 77)], row)
    small("some_ids", lists, [labelled("id", long, 1), ("tags", longs)], row)
    small("element_without_id", lists, [labelled("id", long, 1), labelled("tags", longs, 2)], row)
    own = [labelled("id", long, 1), labelled("tags", pa.list_(labelled("element", long, 3)), 2)]
    small("extra_column_without_id", lists, [*own, ("extra", text)], row)
    small("unsigned_fits", [("n", long)], [("n", pa.uint32())], [{"n": 2**31 - 1}])
    small("unsigned_past_the_sign", [("n", long)], [("n", pa.uint32())], [{"n": 2**32 - 1}])
    micros, nanos = [("at", pa.timestamp("us", "UTC"))], [("at", pa.timestamp("ns", "UTC"))]
    small("nanoseconds", micros, nanos, [{"at": 1001}])
    small("int96", micros, nanos, [{"at": -1000}], use_deprecated_int96_timestamps=True)
    small("int96_nanoseconds", micros, nanos, [{"at": 1001}], use_deprecated_int96_timestamps=True)
    alike = [("a.b", long), ("a_x2Eb", long)]
    small("names_spelled_alike", alike, alike, [{"a.b": 1, "a_x2Eb": 2}])


def read(table):
    """A digest of the rows, or None where PyIceberg cannot read them."""
    try:
        rows = sorted(map(repr, table.scan().to_arrow().to_pylist()))
    except Exception:
        return None
    return f"{len(rows)} rows, {rows[0][:80]}, {hashlib.sha256(repr(rows).encode()).hexdigest()}"


if sys.argv[1] == "make":
    catalog.create_namespace("db")
    data = source()
    load("pyarrow", by_pyarrow(data))
    load("duckdb_v1", by_duckdb(data, "V1"))
    load("duckdb_v2", by_duckdb(data, "V2"))
    load("polars", by_polars(data))
    load("spark", by_spark(data))
    load("parquet_go", [])
    make_small()

tables = {name: catalog.load_table(("db", name)) for _, name in catalog.list_tables("db")}
print(json.dumps({name: {"location": t.metadata_location, "rows": read(t)} for name, t in tables.items()}))
