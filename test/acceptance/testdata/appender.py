"""appender.py PROPERTIES TABLE: appends a row every 200 ms until its stdin closes, and prints each one's id."""

import json
import select
import sys
import time

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException

FIRST_ID = 1000
TRIES = 20

catalog = load_catalog("lake", **json.loads(sys.argv[1]))
next_id, due = FIRST_ID, time.monotonic()
while not select.select([sys.stdin], [], [], max(due - time.monotonic(), 0))[0]:
    due = time.monotonic() + 0.2
    row = pa.table({"id": [next_id], "kind": ["ab"[next_id % 2]], "note": ["appended"]})
    for attempt in range(1, TRIES + 1):
        try:
            catalog.load_table(("db", sys.argv[2])).append(row)
            break
        except CommitFailedException:
            if attempt == TRIES:
                raise
    print(next_id, flush=True)
    next_id += 1
