"""Write tables with PyIceberg, and describe all tables as JSON: now, and again once stdin ends."""

import datetime as dt
import json
import sys
from decimal import Decimal

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.types import LongType

COLUMNS = {
    "flag": pa.array([True, False, None]),
    "small": pa.array([-7, 300, None], pa.int32()),
    "1st kind": pa.array(["é/..", "", None]),
    "day": pa.array([dt.date(1969, 12, 31), dt.date(2026, 3, 2), None]),
    "at": pa.array([dt.datetime(1969, 12, 31, 23), dt.datetime(2026, 3, 2, 9), None], pa.timestamp("us", "UTC")),
    "price": pa.array([Decimal("-1.28"), Decimal("1.28"), None], pa.decimal128(9, 2)),
}
ROWS = pa.table(COLUMNS)
catalog = SqlCatalog("lake", uri=sys.argv[1], warehouse=sys.argv[2])


def write(name, version, codec):
    properties = {"format-version": version, "write.avro.compression-codec": codec}
    table = catalog.create_table(("db", name), ROWS.schema, properties=properties)
    with table.update_spec() as spec:
        for column in COLUMNS:
            spec.add_identity(column)
    table.append(ROWS.slice(0, 2))
    table.append(ROWS.slice(1))
    return table


def evolve(table):
    with table.update_spec() as spec:
        for column in COLUMNS:
            spec.remove_field(column)
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform(), "at_day")
        spec.add_field("small", BucketTransform(4), "small_bucket")
        spec.add_field("1st kind", TruncateTransform(1), "initial")
    table.append(ROWS)
    with table.update_schema() as schema:
        schema.update_column("small", LongType())


def entry(e):
    f = e.data_file
    metrics = [f.column_sizes, f.value_counts, f.null_value_counts, f.lower_bounds, f.upper_bounds]
    numbers = [e.snapshot_id, e.sequence_number or 0, f.record_count, f.file_size_in_bytes, f.split_offsets or []]
    return repr([f.file_path, f.partition, numbers, [sorted((m or {}).items()) for m in metrics]])


def describe(table):
    manifests = table.current_snapshot().manifests(table.io)
    rows = table.scan().to_arrow().to_pylist()
    filters = {(column, value) for row in rows for column, value in row.items()}
    found = [
        f"{column}={value}: {task.file.file_path}"
        for column, value in filters
        for task in table.scan(IsNull(column) if value is None else EqualTo(column, value)).plan_files()
    ]
    entries = [entry(e) for m in manifests for e in m.fetch_manifest_entry(table.io)]
    return {
        "manifests": len(manifests),
        "entries": sorted(entries),
        "rows": sorted(map(repr, rows)),
        "found": sorted(found),
    }


def report():
    print(json.dumps({name[-1]: describe(catalog.load_table(name)) for name in catalog.list_tables("db")}), flush=True)


write("old", "1", "gzip")
write("plain", "2", "null")
evolve(write("evolved", "2", "zstd"))
report()
sys.stdin.read()
report()
