"""table.py CATALOG NAME [FILES] has PyIceberg describe a table. With FILES, it first makes one with so many."""

import hashlib
import json
import random
import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog

ROWS = 5000

catalog, name, draw = load_catalog("lake", **json.loads(sys.argv[1])), ("db", sys.argv[2]), random.Random(1)
if len(sys.argv) > 3:
    catalog.create_namespace_if_not_exists("db")
    table = catalog.create_table(name, pa.schema([("id", pa.int64()), ("note", pa.string())]))
    for _ in range(int(sys.argv[3])):
        ids = [draw.getrandbits(48) for _ in range(ROWS)]
        table.append(pa.table({"id": ids, "note": [f"{draw.getrandbits(128):x}" for _ in ids]}))

table = catalog.load_table(name)
rows = sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist())
files = [task.file for task in table.scan().plan_files()]
bounds = sorted([int.from_bytes(side[1], "little") for side in (f.lower_bounds, f.upper_bounds)] for f in files)
described = {
    "Rows": f"{len(rows)} rows, {hashlib.sha256(repr(rows).encode()).hexdigest()[:12]}",
    "Files": [file.file_path for file in files],
    "Overlap": any(last[1] > following[0] for last, following in zip(bounds, bounds[1:])),
}
print(json.dumps(described))
