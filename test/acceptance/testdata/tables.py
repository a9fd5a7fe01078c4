"""tables.py write|read PROPERTIES [TABLE ...]: makes fragmented tables with PyIceberg, and describes them as JSON."""

import datetime as dt
import hashlib
import io
import json
import sys
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog
from pyiceberg.conversions import from_bytes
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import DoubleType, LongType, StringType

APPENDS = 5
ODD = ["a/b", "é ü", "100%", "etc...", "12:30+01", "a%2Fb", "x=y?#", None]
DAY = dt.datetime(2026, 3, 1, 23, 59, 59, 999999)


def rows(n, kinds=("a", "b")):
    ids = range(n * 100, n * 100 + 2 * len(kinds))
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "kind": pa.array([kinds[i % len(kinds)] for i in ids], pa.string()),
            "at": pa.array([DAY + dt.timedelta(seconds=i % 2) for i in ids], pa.timestamp("us")),
            "score": pa.array([None if i % 3 == 0 else i / 4 for i in ids], pa.float32()),
        }
    )


def fill(table, make=rows, start=0):
    for n in range(start, start + APPENDS):
        table.append(make(n))


def plain(create):
    fill(create(rows(0).schema))


def format_one(create):
    fill(create(rows(0).schema, {"format-version": "1", "write.parquet.compression-codec": "gzip"}))


def partitioned(create):
    table = create(rows(0).schema)
    with table.update_spec() as spec:
        spec.add_identity("kind").add_field("at", DayTransform())
    fill(table)


def every_type(create):
    def make(n):
        point = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string()))])
        columns = {
            "bool": (pa.bool_(), [True, False]),
            "int": (pa.int32(), [-(2**31), 2**31 - 1 - n]),
            "long": (pa.int64(), [-(2**63), 2**63 - 1 - n]),
            "float": (pa.float32(), [float("nan"), -0.0]),
            "double": (pa.float64(), [float("-inf"), n / 3]),
            "dec9": (pa.decimal128(9, 2), [Decimal("-9999999.99"), Decimal(n)]),
            "dec18": (pa.decimal128(18, 6), [Decimal("-0.000001"), Decimal(n)]),
            "dec38": (pa.decimal128(38, 10), [Decimal("-1234567890123456789012345678.0123456789"), Decimal(n)]),
            "date": (pa.date32(), [dt.date(1, 1, 1), dt.date(2026, 3, n + 1)]),
            "time": (pa.time64("us"), [dt.time(0), dt.time(23, 59, 59, 999999)]),
            "ts": (pa.timestamp("us"), [dt.datetime(1969, 12, 31, 23, 59, 59, 1), DAY]),
            "tstz": (pa.timestamp("us", "UTC"), [dt.datetime(1970, 1, 1, tzinfo=dt.UTC), DAY.replace(tzinfo=dt.UTC)]),
            "string": (pa.string(), ["", "\U0010ffff" * 20 + str(n)]),
            "binary": (pa.binary(), [b"", b"\xff" * 20]),
            "fixed": (pa.binary(3), [b"\0\0\0", bytes([255, n, 0])]),
            "uuid": (pa.uuid(), [uuid.UUID(int=n).bytes, uuid.UUID(int=2**128 - 1).bytes]),
            "struct": (point, [{"x": None, "tags": []}, {"x": 1.5, "tags": ["a", None]}]),
            "list": (pa.list_(point), [[], [None, {"x": n, "tags": None}]]),
            "map": (pa.map_(pa.string(), pa.list_(pa.int32())), [[], [("k", [n, None]), ("none", None)]]),
        }
        return pa.table({key: pa.array([*values, None], kind) for key, (kind, values) in columns.items()})

    fill(create(make(0).schema), make)


def evolved_schema(create):
    table = create(rows(0).schema)
    fill(table)
    with table.update_schema() as schema:
        schema.update_column("id", LongType()).update_column("score", DoubleType())
        schema.rename_column("kind", "label").delete_column("at")
    with table.update_schema() as schema:
        schema.add_column("kind", StringType()).add_column("at", LongType()).move_first("score")
    table.append(pa.table({"score": [0.1], "id": [2**40], "label": ["new"], "kind": ["again"], "at": [7]}))


def evolved_spec(create):
    table = create(rows(0).schema)
    fill(table)
    with table.update_spec() as spec:
        spec.add_identity("kind")
    fill(table, start=APPENDS)
    with table.update_spec() as spec:
        spec.remove_field("kind").add_field("id", BucketTransform(2))
    table.append(rows(2 * APPENDS))


def odd_values(create):
    table = create(rows(0).schema)
    with table.update_spec() as spec:
        spec.add_identity("kind")
    fill(table, lambda n: rows(n, ODD))


def imported(create):
    table = create(rows(0).schema)
    for n in range(APPENDS):
        path, content = f"{table.location()}/imported/{n}.parquet", io.BytesIO()
        pq.write_table(rows(n).select(["score", "at", "kind", "id"]), content)
        with table.io.new_output(path).create() as file:
            file.write(content.getvalue())
        table.add_files([path])
    with table.update_schema() as schema:
        schema.rename_column("kind", "label")


def refs(create):
    table = create(rows(0).schema)
    fill(table)
    first, second = (snapshot.snapshot_id for snapshot in table.snapshots()[:2])
    table.manage_snapshots().create_tag(first, "audit").create_branch(second, "draft").commit()
    table.append(rows(APPENDS), branch="draft")
    table.delete("id = 1")


def other_bucket(create):
    fill(create(rows(0).schema, {"write.data.path": f"s3://elsewhere/{uuid.uuid4()}"}))


def write(catalog, name):
    def create(schema, properties=None):
        return catalog.create_table(("db", name), schema, properties=properties or {})

    catalog.create_namespace_if_not_exists("db")
    globals()[name](create)
    with catalog.load_table(("db", name)).io.new_output(stray(catalog, name)).create() as file:
        file.write(b"left by a writer that died")


def stray(catalog, name):
    return catalog.load_table(("db", name)).location() + "/data/stray.parquet"


def digest(scan):
    found = scan.to_arrow().to_pylist()
    return f"{len(found)} rows, {hashlib.sha256(repr(sorted(map(repr, found))).encode()).hexdigest()[:16]}"


def faults(table, file):
    """What a data file's footer and its manifest entry get wrong."""
    with table.io.new_input(file.file_path).open() as stream:
        content = stream.read()
    parquet = pq.ParquetFile(io.BytesIO(content))
    data, codec = parquet.read(), table.properties.get("write.parquet.compression-codec", "zstd").upper()
    checks = {
        "size": file.file_size_in_bytes == len(content),
        "records": file.record_count == len(data),
        "codec": parquet.metadata.row_group(0).column(0).compression == codec,
    }
    for field in table.schema().fields:
        column, key = data[field.name], field.field_id
        checks[f"id of {field.name}"] = data.schema.field(field.name).metadata[b"PARQUET:field_id"] == b"%d" % key
        if not field.field_type.is_primitive:
            continue
        counts = file.value_counts[key], file.null_value_counts[key]
        checks[f"counts of {field.name}"] = counts == (len(column), column.null_count) and file.column_sizes[key] > 0
        values = [value for value in column.to_pylist() if isinstance(value, int | float | Decimal) and value == value]
        if values:
            bounds = (from_bytes(field.field_type, side[key]) for side in (file.lower_bounds, file.upper_bounds))
            checks[f"bounds of {field.name}"] = tuple(bounds) == (min(values), max(values))
    return [what for what, right in checks.items() if not right]


def read(catalog, name, check):
    table = catalog.load_table(("db", name))
    snapshot = table.current_snapshot()
    entries = [entry for manifest in snapshot.manifests(table.io) for entry in manifest.fetch_manifest_entry(table.io)]
    reads = {ref: digest(table.scan().use_ref(ref)) for ref in table.refs() if ref != "main"}
    reads["main"] = digest(table.scan())
    # These skip files by partition value and by bounds, so they miss rows if either is wrong.
    for where in [
        "id >= 201",
        "score IS NULL",
        "kind = 'a'",
        "kind = 'a/b'",
        "kind IS NULL",
        "at > '2026-03-02T00:00:00'",
    ]:
        if where.split()[0] in table.schema().column_names and (name, where[:2]) != ("evolved_schema", "at"):
            reads[where] = digest(table.scan(row_filter=where))
    return {
        "reads": reads,
        "manifests": len(snapshot.manifests(table.io)),
        "snapshots": len(table.snapshots()),
        "stray": table.io.new_input(stray(catalog, name)).exists(),
        "files": {entry.data_file.file_path: faults(table, entry.data_file) if check else [] for entry in entries},
    }


if __name__ == "__main__":
    lake = load_catalog("lake", **json.loads(sys.argv[2]))
    names, writing = sys.argv[3:], sys.argv[1] == "write"
    if writing:
        for each in names:
            write(lake, each)
    json.dump({each: read(lake, each, check=not writing) for each in names}, sys.stdout)
