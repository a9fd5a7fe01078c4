"""lake.py PROPERTIES: writes and reads tables with PyIceberg. Each line of its input is a JSON request."""

import json
import sys
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
from hive_metastore.ThriftHiveMetastore import Client
from hive_metastore.ttypes import GetTableRequest, ShowLocksRequest
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import load_file_io
from pyiceberg.table import StaticTable

SCHEMA = pa.schema([("id", pa.int64()), ("note", pa.string())])

# Hive 4.0.1 no longer has the call that PyIceberg makes.
Client.get_table = lambda self, dbname, tbl_name: self.get_table_req(GetTableRequest(dbname, tbl_name)).table


def append(table, first, last):
    lake = load_catalog("lake", **properties)
    lake.create_namespace_if_not_exists(table.split(".")[0])
    if not lake.table_exists(table):
        lake.create_table(table, SCHEMA)
    while True:
        found = lake.load_table(table)
        ids = range(first, last + 1)
        try:
            if ids:
                found.append(pa.table([ids, [f"row {n}" for n in ids]], schema=SCHEMA))
            return found.metadata_location
        except CommitFailedException:
            continue


def read(metadata):
    table = StaticTable.from_metadata(metadata, properties)
    rows = table.scan().to_arrow().to_pylist()
    assert all(row["note"] == f"row {row['id']}" for row in rows)
    for snapshot in table.snapshots():
        table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()
    return {
        "ids": sorted(row["id"] for row in rows),
        "files": len(list(table.scan().plan_files())),
        "snapshots": len(table.snapshots()),
        "location": table.location(),
    }


def rows(table):
    try:
        found = load_catalog("lake", **properties).load_table(table).scan().to_arrow().to_pylist()
    except (ValueError, NotImplementedError) as refusal:
        return [str(refusal)]
    return sorted(json.dumps(list(row.values())) for row in found)


def locks(database, table):
    with load_catalog("lake", **properties)._client as client:
        return len(client.show_locks(ShowLocksRequest(database, table)).locks)


def put(path):
    with load_file_io(properties, path).new_output(path).create() as out:
        out.write(b"left by a crash")


def share(path, table):
    with load_file_io(properties, path).new_output(path).create() as out:
        pq.write_table(pa.table([[1], ["row 1"]], schema=SCHEMA), out)
    append(table, 1, 0)
    load_catalog("lake", **properties).load_table(table).add_files([path])


def exists(path):
    return load_file_io(properties, path).new_input(path).exists()


warnings.simplefilter("ignore")
properties = {
    "lock-check-min-wait-time": "0.05",
    "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
    **json.loads(sys.argv[1]),
}
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
