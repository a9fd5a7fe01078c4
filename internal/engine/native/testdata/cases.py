"""Writes the rewrite tests' inputs with PyArrow and DuckDB, each with the rows that its output must hold."""

import datetime as dt
import json
import pickle
import random
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(sys.argv[1])
ROW_ID, LAST_UPDATED = 2147483540, 2147483539
rng = random.Random(7)

PRIMITIVES = {
    "boolean": (pa.bool_(), lambda: rng.random() < 0.5),
    "int": (pa.int32(), lambda: rng.randint(-50, 50)),
    "long": (pa.int64(), lambda: rng.randint(-(2**62), 2**62)),
    "float": (pa.float32(), lambda: rng.choice([0.0, -0.0, float("nan"), rng.randint(-99, 99) / 4])),
    "double": (pa.float64(), lambda: rng.uniform(-1e9, 1e9)),
    "date": (pa.date32(), lambda: dt.date(1960, 1, 1) + dt.timedelta(rng.randrange(30000))),
    "time": (pa.time64("us"), lambda: dt.time(rng.randrange(24), 1, 2, 3000)),
    "timestamp": (pa.timestamp("us"), lambda: dt.datetime(1950, 1, 1) + dt.timedelta(0, rng.randrange(2**32), 5000)),
    "timestamptz": (pa.timestamp("us", "UTC"), lambda: dt.datetime.fromtimestamp(rng.randrange(2**31), dt.UTC)),
    "string": (pa.string(), lambda: rng.choice(["", "a", "żółć" * 9, "\U0010ffff" * 20, f"s{rng.randrange(300)}"])),
    "binary": (pa.binary(), lambda: rng.randbytes(rng.randrange(40))),
    "uuid": (pa.uuid(), lambda: uuid.UUID(int=rng.getrandbits(128))),
    "fixed[3]": (pa.binary(3), lambda: rng.randbytes(3)),
    "decimal(9,2)": (pa.decimal128(9, 2), lambda: Decimal(rng.randint(-(10**8), 10**8)).scaleb(-2)),
    "decimal(18,2)": (pa.decimal128(18, 2), lambda: Decimal(rng.randint(-(10**17), 10**17)).scaleb(-2)),
    "decimal(38,2)": (pa.decimal128(38, 2), lambda: Decimal(rng.randint(-(10**26), 10**26)).scaleb(-2)),
}


def col(id_, name, type_, required=False, **more):
    return {"id": id_, "name": name, "type": type_, "required": required, **more}


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def list_(id_, element, required=False):
    return {"type": "list", "element-id": id_, "element": element, "element-required": required}


def map_(id_, key, value):
    return {"type": "map", "key-id": id_, "key": key, "value-id": id_ + 1, "value": value, "value-required": False}


def children(t):
    if t["type"] == "list":
        return [col(t["element-id"], "element", t["element"], t["element-required"])]
    if t["type"] == "map":
        return [col(t["key-id"], "key", t["key"], True), col(t["value-id"], "value", t["value"])]
    return t["fields"]


def arrow(f, ids=True):
    t = f["type"]
    if isinstance(t, str):
        type_ = f.get("stored") or PRIMITIVES[t][0]
    else:
        inner = [arrow(child, ids) for child in children(t)]
        type_ = pa.struct(inner) if t["type"] == "struct" else {"list": pa.list_, "map": pa.map_}[t["type"]](*inner)
    return pa.field(f["name"], type_, not f["required"], {"PARQUET:field_id": str(f["id"])} if ids else None)


def value(f):
    t = f["type"]
    if not f["required"] and rng.random() < 0.15:
        return None
    if isinstance(t, str):
        return PRIMITIVES[t][1]()
    inner = children(t)
    if t["type"] == "struct":
        return {child["name"]: value(child) for child in inner}
    if t["type"] == "list":
        return [value(inner[0]) for _ in range(rng.randrange(4))]
    return list({value(inner[0]): value(inner[1]) for _ in range(rng.randrange(3))}.items())


def rows(fields, n):
    return [value(col(0, "", struct(*fields), True)) for _ in range(n)]


def evolve(v, old, new):
    """A value as a reader of the new field sees it: the specification's rules, on plain Python values."""
    if old is None:
        return new.get("default")
    if v is None or isinstance(new["type"], str):
        return v
    before, after = children(old["type"]), children(new["type"])
    if new["type"]["type"] == "list":
        return [evolve(item, before[0], after[0]) for item in v]
    if new["type"]["type"] == "map":
        return [(k, evolve(item, before[1], after[1])) for k, item in v]
    by_id = {f["id"]: f for f in before}
    return {f["name"]: evolve(v.get(by_id.get(f["id"], {}).get("name")), by_id.get(f["id"]), f) for f in after}


class Case:
    def __init__(self, name, fields, **settings):
        self.folder = ROOT / name
        self.folder.mkdir()
        self.fields, self.want = fields, []
        self.spec = {"schema": fields, "history": [], "inputs": [], "deletes": [], **settings}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        (self.folder / "case.json").write_text(json.dumps(self.spec, default=str))
        (self.folder / "want.pickle").write_bytes(pickle.dumps(self.want))

    def entry(self, kind, data, fields, ids=True, entry=None, **options):
        path = str(self.folder / f"{kind}{len(self.spec[kind])}.parquet")
        table = pa.Table.from_pylist(data, pa.schema([arrow(f, ids) for f in fields]))
        options = {"compression": "zstd", "store_decimal_as_integer": True, "store_schema": False, **options}
        pq.write_table(table, path, **{"data_page_version": "1.0", **options})
        self.spec[kind].append({"path": path, "records": len(data), "sequence": 1, **(entry or {})})
        return path

    def add(self, data, fields=None, keep=lambda i, row: True, **options):
        fields = fields or self.fields
        data = rows(fields, data) if isinstance(data, int) else data
        old, new = col(0, "", struct(*fields)), col(0, "", struct(*self.fields))
        self.want += [evolve(row, old, new) for i, row in enumerate(data) if keep(i, row)]
        nulls = {f["id"]: sum(row.get(f["name"]) is None for row in data) for f in fields}
        options["entry"] = {"nulls": nulls, **options.get("entry", {})}
        return self.entry("inputs", data, fields, **options)

    def delete_at(self, positions, sequence=1):
        fields = [col(2147483546, "file_path", "string", True), col(2147483545, "pos", "long", True)]
        data = [{"file_path": path, "pos": pos} for path, pos in positions]
        self.entry("deletes", data, fields, entry={"content": 1, "sequence": sequence})

    def delete_equal(self, data, fields, sequence, ids=None):
        entry = {"content": 2, "sequence": sequence, "equalityIds": ids or [f["id"] for f in fields]}
        self.entry("deletes", data, fields, entry=entry)


FLAT = [col(i + 1, f"c{i}", t) for i, t in enumerate(PRIMITIVES)]
NESTED = [
    col(30, "s", struct(col(31, "a", "int", True), col(32, "b", struct(col(33, "c", "string"))))),
    col(34, "l", list_(35, list_(36, "double"))),
    col(37, "m", map_(38, "string", struct(col(40, "x", "long"), col(41, "y", list_(42, "boolean", True))))),
]
ALL = [*FLAT, *NESTED]
SMALL_PAGES = {"data_page_size": 300, "write_batch_size": 17}
PAGED = {"write.parquet.page-row-limit": "100", "write.parquet.dict-size-bytes": "600"}
BLOOMS = {f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in ("c1", "c2", "c9", "c11", "s.a")}
ID, NAME = col(1, "id", "long", True), col(2, "name", "string")


def numbered(lo, hi):
    return [{"id": i, "name": f"{rng.getrandbits(128):x}"} for i in range(lo, hi)]


with Case("every type is merged", ALL, properties=PAGED | BLOOMS, files=1, rowGroups=1, copied="none", blooms=5) as c:
    for n in (1, 0, 700, 300):
        c.add(n, **SMALL_PAGES)

with Case("every encoding and codec is read", ALL, files=1) as c:
    for codec in ("none", "snappy", "gzip", "brotli", "lz4"):
        c.add(60, compression=codec, store_decimal_as_integer=False, write_page_checksum=True)
    c.add(200, data_page_version="2.0", **SMALL_PAGES)
    c.add(200, dictionary_pagesize_limit=100, row_group_size=70, **SMALL_PAGES)
    delta = {"c1": "DELTA_BINARY_PACKED", "c2": "DELTA_BINARY_PACKED", "c9": "DELTA_BYTE_ARRAY", "c0": "RLE"}
    delta |= {"c10": "DELTA_LENGTH_BYTE_ARRAY", "c12": "DELTA_BYTE_ARRAY"}
    split = dict.fromkeys(("c1", "c2", "c3", "c4", "c15"), "BYTE_STREAM_SPLIT")
    for encodings in (delta, split):
        c.add(200, use_dictionary=False, column_encoding=encodings, data_page_version="2.0", **SMALL_PAGES)

for codec in ("snappy", "gzip", "brotli", "lz4", "uncompressed"):
    with Case(f"the table's codec is {codec}", [ID, NAME], properties={"write.parquet.compression-codec": codec}) as c:
        c.add(numbered(0, 50))

GROUPS = {"write.parquet.row-group-size-bytes": "120000"}
with Case("row groups are copied", ALL, properties=GROUPS, files=1, rowGroups=3, copied="all") as c:
    for i, options in enumerate(({}, {"write_statistics": False}, {"data_page_version": "2.0"})):
        c.add(700, write_page_index=i != 1, **options, data_page_size=2000, write_batch_size=100)

with Case("re-encoding can be forced", ALL, properties=GROUPS, reencode=True, copied="none") as c:
    c.add(700)
    c.add(700)

with Case("bloom filters are copied", [ID, NAME], properties=GROUPS, copied="all", blooms=2) as c:
    for i in range(2):
        data = [{"id": rng.getrandbits(60), "name": row["name"]} for row in numbered(0, 1300)] * 2
        source = pa.Table.from_pylist(data)
        path = str(c.folder / f"duck{i}.parquet")
        options = "compression zstd, field_ids {id: 1, name: 2}, dictionary_size_limit 100000"
        duckdb.sql(f"copy source to '{path}' ({options})")
        c.want += data
        c.spec["inputs"].append({"path": path, "records": len(data)})
    c.spec["schema"] = [col(1, "id", "long"), NAME]
    c.spec["properties"] = {"write.parquet.row-group-size-bytes": "60000"}

OLD = [
    col(1, "a", "int", True),
    col(2, "b", "float"),
    col(3, "dropped", "string"),
    col(4, "d", "decimal(9,2)"),
    col(5, "s", struct(col(6, "gone", list_(7, "int")), col(8, "kept", "int", True)), True),
    col(9, "l", list_(10, struct(col(11, "gone", list_(12, "string")), col(17, "k", "int")))),
    col(13, "m", map_(14, "int", struct(col(16, "v", "decimal(18,2)")))),
]
NEW = [
    col(2, "a", "double"),
    col(1, "b", "long"),
    col(20, "dropped", "string"),
    col(4, "d", "decimal(38,2)"),
    col(5, "t", struct(col(21, "added", "string"), col(8, "renamed", "long"), col(22, "list", list_(23, "int")))),
    col(9, "l", list_(10, struct(col(17, "k", "int"), col(24, "n", "int", True, default=7, **{"initial-default": 7})))),
    col(13, "m", map_(14, "long", struct(col(16, "v", "decimal(38,2)"), col(25, "w", struct(col(26, "z", "date")))))),
    col(27, "new", map_(28, "string", "int")),
]
with Case("the schema evolved at every level", NEW, properties=PAGED) as c:
    path = c.add(500, OLD, keep=lambda i, _: i % 7, **SMALL_PAGES)
    c.add(100)
    c.delete_at((path, i) for i in range(0, 500, 7))

with Case("unchanged columns are copied beside evolved ones", [NAME, ID, col(3, "x", "int")], copied="some") as c:
    c.spec["properties"] = GROUPS
    c.add(numbered(0, 4000), [col(1, "id", "int", True), NAME])

DEFAULTS = [
    ("boolean", True, True),
    ("long", -5, -5),
    ("double", 1.5, 1.5),
    ("string", "", ""),
    ("date", "1969-12-30", dt.date(1969, 12, 30)),
    ("time", "22:31:08.123456", dt.time(22, 31, 8, 123456)),
    ("timestamp", "2017-11-16T22:31:08.123456", dt.datetime(2017, 11, 16, 22, 31, 8, 123456)),
    ("timestamptz", "2017-11-16T22:31:08+00:00", dt.datetime(2017, 11, 16, 22, 31, 8, tzinfo=dt.UTC)),
    ("uuid", str(uuid.UUID(int=77)), uuid.UUID(int=77)),
    ("fixed[3]", "0001FF", b"\0\1\xff"),
    ("decimal(9,2)", "-14.20", Decimal("-14.20")),
    ("decimal(38,2)", "-14.20", Decimal("-14.20")),
]
defaulted = [col(9 + i, f"d{i}", t, default=v, **{"initial-default": j}) for i, (t, j, v) in enumerate(DEFAULTS)]
with Case("initial defaults fill old files only", [ID, *defaulted]) as c:
    c.add(numbered(0, 9000), [ID])
    c.add(20)

LEGACY = [col(1, "ts", "timestamp"), col(2, "t", "time"), col(3, "n", "long")]
with Case("legacy physical types", LEGACY) as c:
    c.add(100, use_deprecated_int96_timestamps=True)
    stored = [pa.timestamp("ms"), pa.time32("ms"), pa.uint32()]
    data = [row | {"n": 2**31 - 1} for row in rows(LEGACY, 100)]
    c.add(data, [f | {"stored": s} for f, s in zip(LEGACY, stored, strict=True)], use_dictionary=False)

NANOS = [
    col(1, "ts", "timestamp_ns", stored=pa.timestamp("ns")),
    col(2, "tz", "timestamptz_ns", stored=pa.timestamp("ns", "UTC")),
]
with Case("nanosecond timestamps", NANOS) as c:
    micros = [col(1, "ts", "timestamp"), col(2, "tz", "timestamptz")]
    c.add(rows(micros, 50))
    c.add(50, micros)

with Case("two-level lists", [col(1, "a", list_(2, "int")), col(3, "b", list_(4, "int", True))]) as c:
    element = [{"field-id": 2, "names": ["element"]}], [{"field-id": 4, "names": ["element"]}]
    lists = [{"field-id": 1 + 2 * i, "names": [name], "fields": element[i]} for i, name in enumerate("ab")]
    c.spec["properties"] = {"schema.name-mapping.default": json.dumps(lists)}
    c.spec["inputs"].append({"path": str(ROOT / "two-level.parquet"), "records": 3})
    c.want = pq.read_table(ROOT / "two-level.parquet").to_pylist()
    assert c.want == [{"a": [1, 2], "b": []}, {"a": None, "b": [3]}, {"a": [], "b": [4, 5]}], c.want

MAPPING = [{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["was", "name"]}]
MAPPED = {"schema.name-mapping.default": json.dumps(MAPPING)}
with Case("an imported file gets its partition value", [ID, NAME, col(3, "p", "string", default="a/b")]) as c:
    c.spec |= {"properties": MAPPED, "partition": "a/b"}
    c.add(30, [ID, col(2, "was", "string")], ids=False)

with Case("no ids and no mapping", [ID, NAME], error="unreadable-column") as c:
    c.add(3, ids=False)

with Case("a name that differs by case", [ID, NAME], properties=MAPPED, error="unreadable-column") as c:
    c.add(3, [ID, col(2, "NAME", "string")], ids=False)

with Case("a column that the mapping has missed", [ID, col(3, "late", "int")], error="unreadable-column") as c:
    c.spec["properties"] = MAPPED
    c.add(3, ids=False)

with Case("two columns with one id", [ID], error="engines-disagree") as c:
    c.add(3, [ID, col(1, "other", "long")])

with Case("two columns with names of one field", [ID, NAME], properties=MAPPED, error="engines-disagree") as c:
    c.add(3, [ID, NAME, col(3, "was", "string")], ids=False)

ZEROS = [col(i + 1, name, "double") for i, name in enumerate(["plus", "minus", "both"])]
for how, properties in (("merged", {}), ("copied", {"write.parquet.row-group-size-bytes": "20000"})):
    with Case(f"bounds keep the sign of zero when {how}", ZEROS, properties=properties) as c:
        c.spec["copied"] = "all" if properties else "none"
        zeros = [{"plus": 0.0, "minus": -0.0, "both": 0.0}, {"plus": 0.0, "minus": -0.0, "both": -0.0}]
        noise = [{"plus": rng.random(), "minus": -rng.random(), "both": 0.0} for _ in range(700)]
        c.add(zeros + noise, use_dictionary=False, entry={"noNaNs": [1, 2, 3]})

with Case("every NaN is one equality key", [ID, col(2, "x", "double")]) as c:
    c.add([{"id": 1, "x": -float("nan")}, {"id": 2, "x": -0.0}], keep=lambda i, _: i == 1)
    c.delete_equal([{"x": float("nan")}, {"x": 0.0}], [col(2, "x", "double")], 2)

with Case("a null where a value is required", [ID], error="unreadable-column") as c:
    c.add([{"id": None}], [col(1, "id", "long")])

with Case("a column of another type", [ID], error="unsupported-type") as c:
    c.add(3, [col(1, "id", "string", True)])

with Case("position deletes", ALL, properties=PAGED) as c:
    gone = set(rng.sample(range(600), 200)) | {0, 599}
    a = c.add(600, keep=lambda i, _: i not in gone, row_group_size=250, **SMALL_PAGES)
    b = c.add(5, keep=lambda *_: False)
    later = c.add(5, entry={"sequence": 9})
    c.delete_at([(a, i) for i in sorted(gone)] + [(a, 10**12), ("/elsewhere", 1), (later, 1)])
    c.delete_at([(a, 0)] + [(b, i) for i in range(5)], sequence=2)

with Case("pages that are not compressed", ALL) as c:
    c.delete_at([(c.add(40, keep=lambda i, _: i != 3, compression="none", **SMALL_PAGES), 3)])

with Case("every row is deleted", [ID, NAME], files=0) as c:
    c.delete_at([(c.add(1, keep=lambda *_: False), 0)])

with Case("a delete that differs by scheme", [ID, NAME], error="delete-path-mismatch") as c:
    c.delete_at([("hdfs://namenode:8020" + c.add(3), 0)])

KEY, NARROW = col(1, "k", "long"), col(1, "old", "int")
with Case("null and widened equality keys", [KEY]) as c:
    c.add([{"old": v} for v in (None, 0, 1, 2)], [NARROW], keep=lambda _, row: row["old"] in (0, 1))
    c.add([{"k": 2**32}, {"k": 2**32 + 2}, {"k": 5}], keep=lambda _, row: row["k"] != 5)
    c.add([{"k": None}, {"k": 2}], entry={"sequence": 2})
    c.delete_equal([{"old": None}, {"old": 2}], [NARROW], 2)
    c.delete_equal([{"k": 5}], [KEY], 3)

INNER = col(4, "s", struct(col(5, "x", "string")))
with Case("equality keys that are dropped, nested or several", [ID], history=[[ID, NAME, INNER]]) as c:
    keys = [("a", "bc"), ("ab", "c"), ("", None), (None, ""), ("z", "z")]
    data = [{"id": i, "name": name, "s": {"x": x}} for i, (name, x) in enumerate(keys)]
    c.add(data, [ID, NAME, INNER], keep=lambda i, _: i in (1, 3))
    c.delete_equal([data[0], data[2]], [ID, NAME, INNER], 2, ids=[5, 2])
    c.delete_equal([{"id": 4}], [ID], 2)

with Case("more equality keys than fit in memory", [ID, NAME], keyBytes=9000, properties=GROUPS) as c:
    for i in range(6):
        c.add(numbered(i * 2000, (i + 1) * 2000), keep=lambda _, row: row["id"] % 3, entry={"sequence": i})
        c.delete_equal([{"id": n} for n in range(i * 3, 12000, 18)], [ID], 10)

LINEAGE = [col(ROW_ID, "_row_id", "long"), col(LAST_UPDATED, "_last_updated_sequence_number", "long")]
with Case("row lineage in a mixed group", [ID, *LINEAGE], lineage=True) as c:
    c.spec["schema"] = [ID]
    path = c.add(numbered(0, 5), [ID], entry={"firstRowId": 100, "sequence": 4}, row_group_size=2)
    c.add(numbered(5, 6), [ID])
    names = [f["name"] for f in c.fields]
    stored = [dict(zip(names, row, strict=True)) for row in [(6, 17, 2), (7, 18, None), (8, None, None)]]
    c.add(stored, entry={"firstRowId": 200, "sequence": 6})
    c.delete_at([(path, 1)], sequence=5)
    want = [(0, 100, 4), (2, 102, 4), (3, 103, 4), (4, 104, 4), (5, None, None), (6, 17, 2), (7, 18, 6), (8, 202, 6)]
    c.want = [dict(zip(names, row, strict=True)) for row in want]

with Case("an oversized row group is split", ALL, target=150_000, inBand=True) as c:
    path = c.add(5000, keep=lambda i, _: i % 50, **SMALL_PAGES)
    c.delete_at((path, i) for i in range(0, 5000, 50))

with Case("a large file with a wrong size is read in ranges", [ID, NAME], target=1_000_000, inBand=True) as c:
    c.add(numbered(0, 260_000), entry={"size": 20_000_000})

BLOB = col(3, "blob", "binary")
with Case("a long chunk is copied in several ranges", [ID, BLOB], copied="all") as c:
    c.add([{"id": i, "blob": rng.randbytes(9000)} for i in range(2000)], use_dictionary=False)

with Case("a rising key does not get a dictionary", [ID], mostBytes=45_000) as c:
    c.add([{"id": i // 4} for i in range(60_000)])

NOISY = [ID, col(2, "blob", "binary"), col(3, "score", "double"), col(4, "few", "int"), col(5, "big", "long")]


def noisy(c, sizes):
    """Files of plain pages, in which only the fourth column would do better with a dictionary."""
    start = 0
    for size in sizes:
        rows = [{**{f["name"]: value(f) for f in NOISY}, "id": i} for i in range(start, start + size)]
        rows[0]["score"] = float("nan")
        path = c.add(rows, use_dictionary=False, keep=lambda _, row: row["id"] != 6100)
        if start <= 6100 < start + size:
            c.delete_at([(path, 6100 - start)])
        start += size


FEW_ROWS = {"write.parquet.page-row-limit": "3000"}
BLOOM = {**FEW_ROWS, "write.parquet.bloom-filter-enabled.column.blob": "true"}
with Case(
    "pages that would not shrink are kept", NOISY, properties=BLOOM, blooms=1, kept=[True, True, True, False]
) as c:
    noisy(c, [1500, 1500, 1500, 1500, 1500, 20, 1500])

with Case("no page is kept under re-encode", NOISY, properties=FEW_ROWS, reencode=True, kept=[False, False]) as c:
    noisy(c, [1500] * 4)

with Case("a wrong row count", [ID], error="rewrite-check-failed") as c:
    c.add(3, entry={"records": 4})

with Case("a wrong null count", [ID, NAME], error="rewrite-check-failed") as c:
    c.add(numbered(0, 3), [ID], entry={"nulls": {2: 0}})

with Case("a missing file", [ID, NAME], error="missing-file", target=20_000) as c:
    for i in range(80):
        path = c.add(numbered(i * 300, i * 300 + 300))
    Path(path).unlink()


# Files that engines read differently, each beside the nearest file that they read alike.


def verdict(says):
    return {"error": "engines-disagree", "says": says} if says else {}


def stored_as(name, table, stored, values, says=None, want=None, **options):
    """A column of one type in a table of another. Its row group is large enough to be copied."""
    properties = {"write.parquet.row-group-size-bytes": "1"}
    with Case(name, [col(1, "v", table)], properties=properties, **verdict(says)) as c:
        c.add([{"v": v} for v in values], [col(1, "v", table, stored=stored)], **options)
        c.want = [{"v": v} for v in want or values]


EPOCH, DAY = dt.datetime(1970, 1, 1), dt.datetime(2023, 11, 14, 22, 13, 20)
MS, US, NS = (pa.timestamp(unit) for unit in ("ms", "us", "ns"))
PLAIN, INT96 = {"use_dictionary": False}, {"use_deprecated_int96_timestamps": True}
DAYS = [DAY + dt.timedelta(i) for i in range(400)]
stored_as("milliseconds in a dictionary", "timestamp", MS, [None, DAY], "dictionary-encoded millisecond")
stored_as("milliseconds in plain pages", "timestamp", MS, [None, DAY], **PLAIN)
stored_as("milliseconds that outgrow a dictionary", "timestamp", MS, DAYS, dictionary_pagesize_limit=99, **SMALL_PAGES)
stored_as("milliseconds that are all zero", "timestamp", MS, [None, EPOCH])
stored_as("milliseconds that overflow", "timestamp", MS, [2**62], "too far from 1970", **PLAIN)
stored_as("milliseconds in a long", "long", MS, [0, 1], "multiplies by 1,000")
stored_as("many milliseconds in a long", "long", MS, [rng.getrandbits(40) for _ in range(900)], "multiplies", **PLAIN)
stored_as("microseconds in a long", "long", US, [0, 1])
stored_as("whole microseconds as nanoseconds", "timestamp", NS, [DAY], "nanosecond timestamps")
stored_as("zoned nanoseconds", "timestamptz", pa.timestamp("ns", "UTC"), [-1000], "nanosecond timestamps", **PLAIN)
stored_as("nanoseconds that are all zero", "timestamp", NS, [None, EPOCH])
stored_as("INT96 after 2262", "timestamp", US, [DAY, dt.datetime(2262, 4, 12)], "INT96", **INT96)
stored_as("INT96 before 1677", "timestamp", US, [dt.datetime(1677, 9, 21)], "INT96", **INT96)
stored_as("INT96 in range", "timestamp", US, [dt.datetime(1677, 9, 22), dt.datetime(2262, 4, 11)], **INT96)
stored_as("unsigned past the sign", "long", pa.uint32(), [2**31], "unsigned")

WIDE, FITS = pa.decimal128(9, 2), [Decimal("999.99"), Decimal("-999.99"), None]
PRIMITIVES["decimal(5,2)"] = (pa.decimal128(5, 2), None)
for how, options in (("integers", {}), ("bytes", {"store_decimal_as_integer": False})):
    stored_as(f"wider decimal {how} that fit", "decimal(5,2)", WIDE, FITS, **options)
    for n in ("1000.00", "-1000.00"):
        stored_as(f"{n} in decimal {how}", "decimal(5,2)", WIDE, [*FITS, Decimal(n)], "too many digits", **options)
stored_as("decimals of another scale", "decimal(18,2)", pa.decimal128(9, 1), [Decimal("1.5")], "scale 1")

SIXTEEN = "0123456789abcdef"
stored_as("UUIDs in a string", "string", pa.uuid(), [uuid.UUID(int=65)], "UUID's text")
stored_as("fixed bytes in a string", "string", pa.binary(16), [SIXTEEN.encode()], "UUID's text")
stored_as("unmarked strings of 16 bytes", "string", pa.binary(), [SIXTEEN], "not marked as strings")
stored_as("unmarked strings of any length", "string", pa.binary(), [SIXTEEN, "short"])
stored_as("strings in a uuid", "uuid", pa.string(), [SIXTEEN], "not as UUIDs")
stored_as("fixed bytes in a uuid", "uuid", pa.binary(16), [bytes(16)], want=[uuid.UUID(int=0)])

with Case("nested milliseconds", [col(1, "s", struct(col(2, "at", "timestamp")))]) as c:
    c.add([{"s": {"at": DAY}}], [col(1, "s", struct(col(2, "at", "timestamp", stored=MS)))])

A, B, X = col(3, "a", "int"), col(4, "b", "int"), col(5, "x", "int")
FIVE = B | {"default": 5, "initial-default": 5}
DROPPED, DEFAULTED = "has since been dropped", "has an initial default"


def evolved(name, old, new, values, says=None, required=False):
    with Case(name, [col(1, "v", new)], **verdict(says)) as c:
        c.add([{"v": v} for v in values], [col(1, "v", old, required)])


def inside(*fields):
    return struct(col(6, "h", struct(*fields)), X)


def listed(*fields):
    return list_(2, struct(*fields))


evolved("a struct with only new fields", struct(A), struct(B), [None, {"a": None}], DROPPED)
evolved("a null struct with only new fields", struct(A), struct(B), [None])
evolved("a required struct with only new fields", struct(A), struct(B), [{"a": 1}], required=True)
evolved("an inner struct with only new fields", inside(A), inside(B), [{"h": {"a": 1}, "x": 1}], DROPPED)
evolved("a null inner struct with only new fields", inside(A), inside(B), [None, {"h": None, "x": 1}])
evolved("elements with only new fields", listed(A), listed(B), [[None]], DROPPED, required=True)
evolved("no elements with only new fields", listed(A), listed(B), [[]], required=True)
evolved("an empty list that Java reads as null", listed(A), listed(B), [[]], DROPPED)
evolved("elements that keep a field", listed(A, X), listed(B, X), [None, [], [None, {"a": 1, "x": 2}]])
evolved("map values with only new fields", map_(7, "int", struct(A)), map_(7, "int", struct(B)), [[(1, {"a": 1})]])
evolved("a null struct with only a default", struct(A), struct(FIVE), [{"a": 1}, None], DEFAULTED)
evolved("a struct with only a default", struct(A), struct(FIVE), [{"a": 1}, {"a": None}])
evolved("a default before the stored fields", struct(A), struct(FIVE, A), [None], DEFAULTED)
evolved("a default after the stored fields", struct(A), struct(A, FIVE), [None, {"a": 1}])
evolved("a default before an element's fields", listed(A), listed(FIVE, A), [[{"a": 1}, {"a": 2}]], DEFAULTED)

S = col(2, "s", struct(col(3, "k", "int")))
NO_S, NO_K, THREE = None, {"k": None}, {"k": 3}


def nested_key(name, stored, deleted, kept=(), says=None):
    with Case(name, [ID, S], **verdict(says)) as c:
        c.add([{"id": i, "s": s} for i, s in enumerate(stored)], keep=lambda _, row: row["s"] in kept)
        c.delete_equal([{"s": s} for s in deleted], [S], 2, ids=[3])


nested_key("a null key against a null struct", [NO_S, NO_K, THREE], [NO_K], says="nested key")
nested_key("a null struct against a null key", [NO_S, NO_K, THREE], [NO_S], says="nested key")
nested_key("a null key against null keys", [NO_K, THREE], [NO_K], [THREE])
nested_key("a null struct against null structs", [NO_S, THREE], [NO_S], [THREE])
nested_key("both nested nulls are deleted", [NO_S, NO_K, THREE], [NO_S, NO_K], [THREE])
nested_key("no nested null is deleted", [NO_S, NO_K, THREE], [THREE], [NO_S, NO_K])

with Case("a disputed row that is deleted anyway", [ID, S]) as c:
    c.delete_at([(c.add([{"id": 1, "s": NO_S}, {"id": 2, "s": THREE}], keep=lambda i, _: i == 1), 0)])
    c.delete_equal([{"s": NO_K}], [S], 2, ids=[3])

with Case("a nested key that the file lacks", [col(2, "s", struct(X, A))], **verdict("nested key")) as c:
    c.add([{"s": {"x": 1}}], [col(2, "s", struct(X))])
    c.delete_equal([{"s": {"a": None}}], [col(2, "s", struct(A))], 2, ids=[3])
