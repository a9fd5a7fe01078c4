"""A case's table on disk: built once, then put back as it was before every measurement."""

from __future__ import annotations

import json
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.cases import EXPIRY, MEGABYTE, ORPHANS, Case
from bench.history import METADATA, History
from bench.places import CACHE

CATALOG, NAMESPACE, NAME = "bench", "tpch", "lineitem"
BUCKET = "bench"
TRASH = "_icetender_trash"

_CATALOG_TABLES = """
create table iceberg_tables (
    catalog_name varchar(255) not null, table_namespace varchar(255) not null, table_name varchar(255) not null,
    metadata_location varchar(1000), previous_metadata_location varchar(1000), iceberg_type varchar(5),
    primary key (catalog_name, table_namespace, table_name));
create table iceberg_namespace_properties (
    catalog_name varchar(255) not null, namespace varchar(255) not null,
    property_key varchar(255) not null, property_value varchar(1000),
    primary key (catalog_name, namespace, property_key));
"""


class Table:
    """Metadata holds absolute paths, so each slot, scale and storage has a table of its own.

    With `s3`, the location is in a bucket whose objects are the files under `home / "warehouse"`.
    """

    def __init__(self, case: Case, scale: float = 1, s3: bool = False, slot: str = "bench") -> None:
        self.case, self.scale, self.s3 = case, scale, s3
        self.options: dict[str, str] = {}
        self.home = CACHE / "tables" / slot / f"{case.recipe.name}-x{scale:g}{'-s3' if s3 else ''}"
        self.original = self.home / "original"
        self.folder = self.home / "warehouse" / NAME
        self.warehouse = f"s3://{BUCKET}" if s3 else f"file://{self.folder.parent}"
        self.location = f"{self.warehouse}/{NAME}"
        self.catalog = self.home / "catalog.db"
        self.config = self.home / "icetender.yaml"
        if not (self.home / "facts.json").exists():
            self._build()
        self.facts: dict[str, Any] = json.loads((self.home / "facts.json").read_text())

    def _build(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        history = self.case.recipe.kind(self.original, self.location, self.case.recipe.by_day, self.case.recipe.shape)
        orphans = self.case.recipe.fill(history, self.scale)
        history.finish()
        shutil.rmtree(self.home / "drafts", ignore_errors=True)
        facts = {
            "files": len(history.live),
            "bytes": sum(file.source.size for file in history.live),
            "rows": sum(file.source.rows for file in history.live) - sum(f.source.rows for f in history.deletes),
            # The files that each kind of work must delete. It may delete no other.
            EXPIRY: sorted(history.tracked - history.reached_by_head()),
            ORPHANS: [file.path for file in orphans],
        }
        (self.home / "facts.draft").write_text(json.dumps(facts))
        (self.home / "facts.draft").replace(self.home / "facts.json")

    def refresh(self, endpoint: str | None = None) -> None:
        """Undoes all work on the table, and writes a configuration with the case's one policy."""
        _mirror(self.original, self.folder)
        shutil.rmtree(self.home / ".icetender", ignore_errors=True)
        with closing(sqlite3.connect(self.catalog)) as db, db:
            if not db.execute("select 1 from sqlite_master").fetchall():
                db.executescript(_CATALOG_TABLES)
            db.execute(
                "replace into iceberg_namespace_properties values (?, ?, 'exists', 'true')", (CATALOG, NAMESPACE)
            )
            row = (CATALOG, NAMESPACE, NAME, f"{self.location}/{METADATA}")
            db.execute("replace into iceberg_tables values (?, ?, ?, ?, null, 'TABLE')", row)
        catalog = {"type": "sql", "uri": f"sqlite:///{self.catalog}", "warehouse": self.warehouse}
        if endpoint:
            catalog |= {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
        policy = {"name": self.case.name, "type": self.case.work, "attach": [CATALOG], "engine": "native"}
        policies = [{**policy, "options": self.case.options | self.options}]
        self.config.write_text(json.dumps({"catalogs": {CATALOG: catalog}, "policies": policies}, indent=2))

    def point_at(self, metadata: str) -> None:
        with closing(sqlite3.connect(self.catalog)) as db, db:
            location = f"{self.location}/{metadata}"
            db.execute("update iceberg_tables set metadata_location = ? where table_name = ?", (location, NAME))

    @contextmanager
    def neighbour(self) -> Iterator[str]:
        """Adds a table of ten small files and one orphan to the catalog, and gives its name."""
        name, folder = "neighbour", self.folder.with_name("neighbour")
        shutil.rmtree(folder, ignore_errors=True)
        history = History(folder, f"{self.warehouse}/{name}", False, self.case.recipe.shape)
        history.append([MEGABYTE[0]] * 10)
        history.link(MEGABYTE[0])
        history.finish()
        with closing(sqlite3.connect(self.catalog, isolation_level=None)) as db:
            row = (CATALOG, NAMESPACE, name, f"{history.location}/{METADATA}")
            db.execute("replace into iceberg_tables values (?, ?, ?, ?, null, 'TABLE')", row)
            try:
                yield f"{CATALOG}.{NAMESPACE}.{name}"
            finally:
                db.execute("delete from iceberg_tables where table_name = ?", (name,))
                shutil.rmtree(folder)

    def metadata_location(self) -> str:
        with closing(sqlite3.connect(self.catalog)) as db:
            return str(db.execute("select metadata_location from iceberg_tables").fetchone()[0])

    def path(self, uri: str) -> str:
        """The file on disk behind a location in the table."""
        uri = re.sub("^file:/+", "file:///", uri)
        if not uri.startswith(self.location + "/"):
            raise ValueError(f"{uri} is outside {self.location}")
        return f"{self.folder}{uri[len(self.location) :]}"


def walk(root: Path) -> Iterator[str]:
    """Every file under `root`, as a path from it."""
    for folder, _, names in os.walk(root):
        prefix = folder[len(str(root)) + 1 :]
        yield from (f"{prefix}/{name}" if prefix else name for name in names)


def _mirror(original: Path, copy: Path) -> None:
    """Iceberg never changes a file in place, so hard links are a safe copy, and names are enough to compare."""
    shutil.rmtree(copy / TRASH, ignore_errors=True)
    for folder, _, _ in os.walk(original):
        (copy / Path(folder).relative_to(original)).mkdir(parents=True, exist_ok=True)
    wanted, present = set(walk(original)), set(walk(copy))
    for path in present - wanted:
        os.unlink(f"{copy}/{path}")
    for path in sorted(wanted - present):
        os.link(f"{original}/{path}", f"{copy}/{path}")
