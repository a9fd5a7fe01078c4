"""histories.py PROPERTIES: writes seeded histories with PyIceberg, and says what it reads, for JSON requests."""

import hashlib
import json
import random
import sys
import warnings

import pyarrow as pa
import pyarrow.fs
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable
from pyiceberg.types import LongType


def rows(rng, table):
    ids = [rng.randrange(1000) for _ in range(3)]
    columns = {"id": ids, "kind": [rng.choice(["a", "b/c é"]) for _ in ids]}
    return pa.table(columns | {name: ids for name in table.schema().column_names if name not in columns})


def put(table, name, content):
    with table.io.new_output(f"{table.location()}/{name}").create(overwrite=True) as file:
        file.write(content)


def write(name, seed, operations):
    """Starts or continues a history."""
    rng = random.Random(seed)
    lake.create_namespace_if_not_exists("db")
    if not lake.table_exists(("db", name)):
        schema = pa.schema([("id", pa.int64()), ("kind", pa.string())])
        table = lake.create_table(("db", name), schema, properties={"format-version": rng.choice("122")})
        if rng.random() < 0.6:
            table.update_spec().add_identity("kind").commit()
    table = lake.load_table(("db", name))
    for _ in range(2):
        table.append(rows(rng, table))
    for _ in range(operations):
        operation = rng.choice(["append", "append", "delete", "overwrite", "tag", "column", "rollback"])
        if operation == "append":
            table.append(rows(rng, table))
        elif operation == "delete":
            table.delete(f"id < {rng.randrange(400)}")
        elif operation == "overwrite":
            table.overwrite(rows(rng, table), f"id > {rng.randrange(600, 1000)}")
        elif operation == "tag":
            tag = f"tag{rng.randrange(10**6)}"
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, tag).commit()
        elif operation == "column":
            table.update_schema().add_column(f"c{rng.randrange(10**6)}", LongType()).commit()
        elif operation == "rollback":
            snapshot = table.current_snapshot().snapshot_id
            table.append(rows(rng, table))
            table.manage_snapshots().rollback_to_snapshot(snapshot).commit()
    put(table, f"exports/{seed} report+é.csv", rng.randbytes(rng.choice([0, 100, 5 << 20])))


def digest(scan):
    found = scan.to_arrow().to_pylist()
    return f"{len(found)} rows, {hashlib.sha256(repr(sorted(map(repr, found))).encode()).hexdigest()[:16]}"


def read(name):
    """The rows of each snapshot and a hash of each file, for a table's name or a metadata file."""
    table = StaticTable.from_metadata(name, lake.properties) if "/" in name else lake.load_table(("db", name))
    scheme, host, path = table.io.parse_location(table.location(), lake.properties)
    store, files, reads = table.io.fs_by_scheme(scheme, host), {}, {}
    for file in store.get_file_info(pyarrow.fs.FileSelector(path, recursive=True)):
        if file.is_file and "/_icetender_trash/" not in file.path:
            with store.open_input_file(file.path) as stream:
                files[file.path] = hashlib.sha256(stream.read()).hexdigest()
    for snapshot in table.snapshots():
        try:
            reads[snapshot.snapshot_id] = digest(table.scan(snapshot_id=snapshot.snapshot_id))
        except FileNotFoundError:
            reads[snapshot.snapshot_id] = "broken"
    head = table.current_snapshot().snapshot_id
    return {
        "snapshots": reads,
        "main": "broken" if reads[head] == "broken" else digest(table.scan()),
        "live": [] if reads[head] == "broken" else sorted(task.file.file_path for task in table.scan().plan_files()),
        "files": files,
        "metadata": table.metadata_location,
    }


def register(name, metadata, into):
    """Registers a copy in another catalog, and returns nothing."""
    other = load_catalog("lake", **into)
    other.create_namespace_if_not_exists("db")
    other.register_table(("db", name), metadata)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lake = load_catalog("lake", **json.loads(sys.argv[1]))
    for line in sys.stdin:
        verb, *arguments = json.loads(line)
        print(json.dumps(globals()[verb](*arguments)), flush=True)
