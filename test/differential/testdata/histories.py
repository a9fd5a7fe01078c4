"""Seeded table histories, written by Spark, PyIceberg and Iceberg's Java API through one SQL catalog."""

import json
import random
import uuid
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
from pyiceberg import types
from pyiceberg.catalog.sql import SqlCatalog

COLUMNS = (
    "id int, kind string, at timestamp, n int, amount decimal(9, 2), score float,"
    " info struct<a: int, b: string>, tags array<string>, attrs map<string, int>"
)
# Partitions and deletes use these, and Spark cannot read a table whose old specs or deletes name a dropped column.
KEYS = ("id", "kind", "at", "n")
TRANSFORMS = ["kind", "bucket(2, id)", "days(at)", "truncate(1, kind)", "truncate(20, id)"]
KINDS = ["a", "a", "ab", "b/c é", None]
IDS = 40
PROMOTIONS = {"int": "bigint", "float": "double", "decimal(9, 2)": "decimal(20, 2)"}
NEW_TYPES = ["string", "bigint", "double", "date", "boolean", "decimal(9, 2)", "struct<x: int>"]


class History:
    """One table in a catalog of its own. Each operation returns False if it does not fit the table as it is."""

    def __init__(self, spark, seed, folder, version=None):
        self.spark, self.folder, self.random = spark, folder, random.Random(seed)
        self.iceberg = spark._jvm.org.apache.iceberg
        self.catalog = f"seed{seed}"
        self.name = f"{self.catalog}.db.t"
        self.python = SqlCatalog(self.catalog, uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        self.python.create_namespace("db")
        prefix = f"spark.sql.catalog.{self.catalog}"
        spark.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
        for key, value in {
            "type": "jdbc",
            "uri": f"jdbc:sqlite:{folder}/catalog.db",
            "warehouse": f"file://{folder}",
            "jdbc.init-catalog-tables": "false",  # its check for them leaves SQLite locked
            "cache-enabled": "false",
        }.items():
            spark.conf.set(f"{prefix}.{key}", value)

        self.format = version or self.random.choice([2, 2, 3, 3])
        self.held = {f"format {self.format}"}
        self.transforms = [] if version else self.random.sample(TRANSFORMS[:3], self.random.choice([0, 1, 1]))
        self.branches, self.dropped, self.names = [], [], 0
        partitioning = f"PARTITIONED BY ({self.transforms[0]})" if self.transforms else ""
        self.sql(
            f"CREATE TABLE {self.name} ({COLUMNS}) USING iceberg {partitioning} TBLPROPERTIES ("
            f"'format-version' = '{self.format}',"
            f" 'write.delete.granularity' = '{self.random.choice(['file', 'partition'])}',"
            f" 'write.distribution-mode' = 'none', 'write.spark.fanout.enabled' = 'true')"
        )
        self.java = self.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, self.name)
        self.pyiceberg_append() or self.spark_append()

    def extend(self, count):
        operations = {
            self.spark_append: 3,
            self.pyiceberg_append: 8,
            self.pyiceberg_delete: 1,
            self.change_rows: 8,
            self.equality_delete: 4,
            self.evolve_schema: 4,
            self.evolve_partitioning: 3,
            self.branch: 2,
            self.tag: 2,
            self.rollback: 2,
            self.upgrade: 1,
            self.change_codec: 1,
        }
        while count:
            self.java.refresh()
            count -= self.random.choices(list(operations), list(operations.values()))[0]()

    def spark_append(self, target=None):
        shape = self.spark.table(self.name).schema.simpleString()
        rows = json.dumps(self.rows(self.table().schema()), default=str)
        self.sql(f"INSERT INTO {target or self.name} SELECT inline(from_json('{rows}', 'array<{shape}>'))")
        return self.did("Spark append")

    def pyiceberg_append(self):
        # PyIceberg writes neither format 3 nor a spec with two fields on one column.
        table = self.table()
        sources = [field.source_id for field in table.spec().fields]
        if self.format == 3 or len(set(sources)) < len(sources):
            return False
        self.log("-- PyIceberg appends")
        table.append(pa.Table.from_pylist(self.rows(table.schema()), table.schema().as_arrow()))
        return self.did("PyIceberg append")

    def pyiceberg_delete(self):
        # PyIceberg reads no equality deletes, and rewrites a file under the current partitioning only.
        if self.format == 3 or self.held & {"equality delete", "partition evolution"}:
            return False
        condition = f"id >= {self.random.randrange(IDS // 2, IDS)}"
        self.log(f"-- PyIceberg deletes where {condition}")
        self.table().delete(condition)
        return self.did("PyIceberg delete")

    def change_rows(self, target=None):
        command = self.random.choice(["delete", "delete", "update", "update", "merge"])
        mode = self.random.choice(["merge-on-read", "merge-on-read", "copy-on-write"])
        self.set(f"write.{command}.mode", mode)
        target, divisor = target or self.name, self.random.randint(2, 5)
        condition = f"id % {divisor} = {self.random.randrange(divisor)}"
        change = self.random.choice(["n = n + 1", "kind = 'ab'", "n = NULL"])
        statements = {
            "delete": f"DELETE FROM {target} WHERE {condition}",
            "update": f"UPDATE {target} SET {change} WHERE {condition}",
            "merge": f"MERGE INTO {target} t USING (SELECT int(id) key FROM range(0, {IDS}, {divisor}, 1)) s"
            f" ON t.id = s.key WHEN MATCHED AND s.key < 12 THEN DELETE WHEN MATCHED THEN UPDATE SET {change}",
        }
        self.sql(statements[command])
        return self.did(f"{mode} {command}")

    def equality_delete(self, by_id=False):
        partitions = self.partitions()
        if not partitions:
            return False
        file = partitions[self.random.choice(sorted(partitions))][0]
        spec, partition = self.java.specs()[file.specId()], file.partition()
        first = self.java.specs()[0]
        if not first.fields() and self.random.random() < 0.5:
            spec = first  # under an unpartitioned spec, it applies to every partition
        columns = ["id"] if by_id else self.random.choice([["id"], ["id"], ["id", "kind"], ["n"]])
        schema = self.java.schema().select(self.array("java.lang.String", columns))
        ids = self.array("int", [schema.findField(column).fieldId() for column in columns])
        path = f"{self.java.location()}/data/{uuid.uuid4()}-equality.parquet"
        output = self.java.encryption().encrypt(self.java.io().newOutputFile(path))
        factory = self.iceberg.data.GenericAppenderFactory(self.java.schema(), spec, ids, schema, None)
        writer = factory.newEqDeleteWriter(
            output, self.iceberg.FileFormat.PARQUET, partition if spec.fields() else None
        )
        choices = {"id": range(IDS), "kind": KINDS, "n": [None, 0, 1]}
        keys = [{c: self.random.choice(choices[c]) for c in columns} for _ in range(8 if "id" in columns else 1)]
        for key in keys:
            # Built from JSON, since Py4J would turn a small Long into an Integer.
            fields = {str(schema.findField(column).fieldId()): value for column, value in key.items()}
            record = self.iceberg.SingleValueParser.fromJson(schema.asStruct(), json.dumps(fields))
            writer.write(record)
        writer.close()
        self.log(f"-- equality delete of {keys} in {partition.toString() if spec.fields() else 'every partition'}")
        self.java.newRowDelta().addDeletes(writer.toDeleteFile()).commit()
        return self.did("equality delete")

    def evolve_schema(self):
        fields = {field.name: str(field.field_type) for field in self.table().schema().fields}
        free = [name for name in fields if name not in KEYS]
        narrow = [name for name, kind in fields.items() if kind in PROMOTIONS]
        change = self.random.choice(["add", "drop", "rename", "promote", "promote", "nest", "move"])
        if change == "add" or not free:
            name = self.dropped.pop() if self.dropped else self.fresh("c")
            clause = f"ADD COLUMN {name} {self.random.choice(NEW_TYPES)}"
        elif change == "drop":
            self.dropped.append(self.random.choice(free))
            clause = f"DROP COLUMN {self.dropped[-1]}"
        elif change == "promote" and narrow:
            name = self.random.choice(narrow)
            clause = f"ALTER COLUMN {name} TYPE {PROMOTIONS[fields[name]]}"
        elif change == "nest" and fields.get("info", "").startswith("struct"):
            clause = f"ADD COLUMN info.{self.fresh('c')} bigint"
        elif change == "move":
            clause = f"ALTER COLUMN {self.random.choice(free)} FIRST"
        else:
            clause = f"RENAME COLUMN {self.random.choice(free)} TO {self.fresh('c')}"
        self.sql(f"ALTER TABLE {self.name} {clause}")
        return self.did("schema evolution")

    def evolve_partitioning(self):
        if self.transforms and (len(self.transforms) > 1 or self.random.random() < 0.5):
            self.sql(f"ALTER TABLE {self.name} DROP PARTITION FIELD {self.transforms.pop(0)}")
        else:
            self.transforms.append(self.random.choice([t for t in TRANSFORMS if t not in self.transforms]))
            self.sql(f"ALTER TABLE {self.name} ADD PARTITION FIELD {self.transforms[-1]}")
        return self.did("partition evolution")

    def branch(self):
        if not self.branches or self.random.random() < 0.3:
            self.branches.append(self.fresh("b"))
            keeps = self.random.choice(
                ["", "", "WITH SNAPSHOT RETENTION 3 SNAPSHOTS", "WITH SNAPSHOT RETENTION 5 DAYS"]
            )
            self.sql(f"ALTER TABLE {self.name} CREATE BRANCH {self.branches[-1]} AS OF VERSION {self.past()} {keeps}")
        write = self.random.choice([self.spark_append, self.change_rows])
        write(f"{self.name}.branch_{self.random.choice(self.branches)}")
        return self.did("branch")

    def tag(self):
        keeps = self.random.choice(["", "", "RETAIN 2 DAYS"])
        self.sql(f"ALTER TABLE {self.name} CREATE TAG {self.fresh('t')} AS OF VERSION {self.past()} {keeps}")
        return self.did("tag")

    def rollback(self):
        parent = self.java.currentSnapshot().parentId()
        if parent is None:
            return False
        self.sql(f"CALL {self.catalog}.system.rollback_to_snapshot('db.t', {parent})")
        return self.did("rollback")

    def upgrade(self):
        if self.format == 3:
            return False
        self.format = 3
        self.sql(f"ALTER TABLE {self.name} SET TBLPROPERTIES ('format-version' = '3')")
        return self.did("upgrade to format 3")

    def change_codec(self):
        self.set("write.parquet.compression-codec", self.random.choice(["snappy", "gzip"]))
        return self.did("codec change")

    def rows(self, schema):
        return [self.value(schema.as_struct(), top=True) for _ in range(self.random.randint(4, 12))]

    def value(self, kind, name=None, top=False):
        choice, randrange = self.random.choice, self.random.randrange
        if name == "id":
            return randrange(IDS)
        if name == "kind":
            return choice(KINDS)
        if not top and self.random.random() < 0.15:
            return None
        if isinstance(kind, types.StructType):
            return {field.name: self.value(field.field_type, field.name) for field in kind.fields}
        if isinstance(kind, types.ListType):
            return [self.value(kind.element_type) for _ in range(randrange(3))]
        if isinstance(kind, types.MapType):
            return {f"k{i}": self.value(kind.value_type) for i in range(randrange(3))}
        if isinstance(kind, types.DecimalType):
            return Decimal(randrange(-(10**8), 10**8)) / 100
        moment = datetime(1969, 12, 31, tzinfo=timezone.utc) + timedelta(microseconds=randrange(2 * 86400 * 10**6))
        return {
            "int": randrange(4),
            "long": randrange(4) if name == "n" else choice([0, -1, 2**40]),
            "float": choice([0.1, -0.0, 3.5, float("nan")]),
            "double": choice([0.1, -0.0, 1e300, float("nan")]),
            "string": choice(["", "x", "żółw", "a longer text than sixteen characters"]),
            "boolean": choice([True, False]),
            "date": moment.date(),
            "timestamptz": moment,
        }[str(kind)]

    def partitions(self):
        """The live data files of the main branch, by spec and partition."""
        self.java.refresh()
        found, tasks = {}, self.java.newScan().planFiles().iterator()
        while tasks.hasNext():
            file = tasks.next().file()
            found.setdefault((file.specId(), file.partition().toString()), []).append(file)
        return found

    def past(self):
        return self.random.choice([snapshot.snapshot_id for snapshot in self.table().snapshots()])

    def table(self):
        return self.python.load_table("db.t")

    def array(self, kind, values):
        gateway = self.spark.sparkContext._gateway
        array = gateway.new_array(getattr(gateway.jvm, kind), len(values))
        for i, value in enumerate(values):
            array[i] = value
        return array

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def set(self, key, value):
        self.log(f"-- set {key} = {value}")
        self.java.updateProperties().set(key, value).commit()

    def sql(self, statement):
        self.log(statement)
        self.spark.sql(statement)

    def log(self, line):
        with open(self.folder / "history.sql", "a") as log:
            print(line, file=log)

    def did(self, kind):
        self.held.add(kind)
        return True
