"""The work that is measured, and the table on which it is done."""

from __future__ import annotations

import random
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from bench.history import EQUALITY_DELETES, NOWHERE, POSITION_DELETES, File, History
from bench.shapes import CLICKS, LINEITEM, NESTED, POINTS, SNAPPY, TRACES, WIDE, Shape
from bench.sources import Pool, Source, metrics
from bench.streaming import A_DAY, FIVE_DAYS, YESTERDAY, Streaming

COMPACTION, MANIFESTS, EXPIRY, ORPHANS = "compaction", "manifest-rewrite", "snapshot-expiry", "orphan-cleanup"

PEERS = ("duckdb", "polars")

# icetender on a disk and on a bucket, each with the trash off and on, and on a bucket that keeps versions.
TRASH_CONTENDERS = {
    "no-trash": "disk, no trash",
    "icetender": "disk",
    "s3-no-trash": "S3, no trash",
    "icetender-s3": "S3",
    "s3-versioned": "S3 with versions",
}

# Each orders the same table on a curve.
CURVE_CONTENDERS = {"icetender": "`hilbert`", "zorder": "`zorder`", "spark": "Spark's z-order"}

_SMALL = Pool(rows=1_500, files=2_000)
_MEDIUM = Pool(rows=388_000, files=200)
MEGABYTE = Pool(rows=38_000, files=200)
_DAILY = Pool(rows=100, files=500, by_day=True)
# Their keys never repeat, even at ten times the size.
_KEYED = Pool(rows=500_000, files=80, shape=CLICKS)

_POSITIONS = Schema(
    NestedField(2147483546, "file_path", StringType(), required=True),
    NestedField(2147483545, "pos", LongType(), required=True),
)


@dataclass(frozen=True)
class Recipe:
    """How a table is made. `fill` writes its history at a scale, and returns the orphans that it left."""

    name: str
    fill: Callable[[History, float], list[File]]
    by_day: bool = False
    shape: Shape = LINEITEM
    kind: type[History] = History


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    work: str
    recipe: Recipe
    # How many times faster than each contender icetender means to be.
    goals: Mapping[str, float] = field(default_factory=dict)
    # A case without goals has only these contenders.
    alone: tuple[str, ...] = ("icetender",)
    # Deletes may stay in the table, as positions.
    keeps_deletes: bool = False
    # It is also measured at ten times the size.
    tenfold: bool = True
    # The columns that the rows are to be ordered by, and how.
    order: tuple[str, ...] = ()
    strategy: str = "sort"
    # The target size of files, unless it is Iceberg's default.
    target: int | None = None
    # In a stream, a run follows so many commits.
    interval: int = 0
    # The policy keeps so many snapshots, unless it keeps the default.
    retain: int = 0

    @property
    def options(self) -> dict[str, str]:
        """Those of icetender's policy."""
        ordered = {"strategy": self.strategy, "sort-order": ", ".join(self.order)} if self.order else {}
        ordered |= {"retain-last": str(self.retain)} if self.retain else {}
        return ordered | ({"target-file-size-bytes": str(self.target)} if self.target else {})


def _appends(table: History, pool: Pool, files: float, commits: float) -> None:
    step = max(1, round(files / commits))
    for start in range(0, round(files), step):
        table.append([pool[i] for i in range(start, min(start + step, round(files)))])


def _deletes(table: History, scale: float) -> list[File]:
    _appends(table, MEGABYTE, 200 * scale, 20)
    schema, drafts = schema_to_pyarrow(_POSITIONS), []
    for seed, file in enumerate(table.live):
        positions = sorted(random.Random(seed).sample(range(file.source.rows), file.source.rows // 20))
        paths = pa.repeat(f"{table.location}/{file.path}", len(positions))
        draft = table.folder / f"{seed}.parquet"
        rows = pa.table([paths, positions], names=schema.names).cast(schema)
        pq.write_table(rows, draft, compression="zstd", use_dictionary=["file_path"], store_schema=False)
        drafts.append(Source(draft, metrics(draft, _POSITIONS, {"write.metadata.metrics.default": "full"})))
    table.append(drafts, POSITION_DELETES)
    for source in drafts:
        source.path.unlink()
    return []


def _files(name: str, pool: Pool, files: int) -> Recipe:
    def fill(table: History, scale: float) -> list[File]:
        _appends(table, pool, files * scale, 20)
        return []

    return Recipe(name, fill, pool.by_day, pool.shape)


def _draft(table: History, rows: pa.Table, keys: bool = False) -> Source:
    """A file that lies beside the table's folder until the table has been built."""
    path = table.folder.parent / "drafts" / f"{uuid.uuid4()}.parquet"
    path.parent.mkdir(exist_ok=True)
    CLICKS.write(rows, path)
    schema = CLICKS.schema.select(*rows.column_names)
    return Source(path, metrics(path, schema, {}) | ({"equality_ids": [1]} if keys else {}))


def _keyed(table: History, scale: float) -> list[Source]:
    sources = [_KEYED[i] for i in range(max(1, round(8 * scale)))]
    table.append(sources)
    return sources


def _keys(table: History, scale: float) -> list[File]:
    drafts = []
    for seed, source in enumerate(_keyed(table, scale)):
        keys = pq.read_table(source.path, columns=["event_id"])
        doomed = keys.take(pc.sort_indices(pc.random(source.rows, initializer=seed))[: source.rows * 2 // 5])
        drafts += [_draft(table, doomed.slice(at, 10_000), True) for at in range(0, doomed.num_rows, 10_000)]
    table.append(drafts, EQUALITY_DELETES)
    return []


def _upserts(table: History, scale: float) -> list[File]:
    # The table's files are of its target size.
    table.properties["write.target-file-size-bytes"] = str(_KEYED[0].size)
    changed = []
    for seed, source in enumerate(_keyed(table, scale)):
        picked = random.Random(seed).sample(range(source.rows), source.rows // 100)
        changed.append(pq.read_table(source.path).take(picked))
    for commit in range(50):
        rows = pa.concat_tables(some.slice(commit * some.num_rows // 50, some.num_rows // 50) for some in changed)
        rows = rows.set_column(8, rows.field(8), pc.add(rows["duration_ms"], pa.scalar(1, pa.int32())))
        table.upsert(_draft(table, rows), _draft(table, rows.select(["event_id"]), True))
    return []


def _one_batch(table: History, _scale: float) -> list[File]:
    table.append([Pool(20_000, 1, shape=POINTS)[0]])
    return []


def _routine(table: History, scale: float) -> list[File]:
    _appends(table, MEGABYTE, max(10 * scale, 5), 10)
    return []


def _manifests(table: History, scale: float) -> list[File]:
    _appends(table, _DAILY, 10_000 * scale, 1_000 * scale)
    return []


def _snapshots(table: History, scale: float) -> list[File]:
    for commit in range(1, round(1_000 * scale) + 2):
        if commit % 100:
            table.append([_DAILY[2 * commit], _DAILY[2 * commit + 1]])
        else:
            table.drop_oldest(len(table.live) // 2)
    return []


def _orphans(table: History, scale: float) -> list[File]:
    _appends(table, _DAILY, 45_000 * scale, 20)
    return [table.link(_DAILY[i]) for i in range(round(5_000 * scale))]


def _million(table: History, scale: float) -> list[File]:
    _appends(table, _DAILY, 1_000_000 * scale, 20)
    table.drop_oldest(len(table.live) // 5)
    return [table.link(_DAILY[i]) for i in range(round(50_000 * scale))]


def _strays(table: History, scale: float) -> list[File]:
    _appends(table, _DAILY, 20_000 * scale, 20)
    return [table.link(_DAILY[i]) for i in range(round(10_000 * scale))]


def _replaced(pool: Pool, files: int) -> Callable[[History, float], list[File]]:
    def fill(table: History, scale: float) -> list[File]:
        _appends(table, pool, files * scale + 1, 1)
        table.drop_oldest(len(table.live) - 1)
        return []

    return fill


def _absent(source: Source, size: int | None = None, day: int | None = None) -> Source:
    metrics = source.metrics | {"file_size_in_bytes": size or source.size}
    return replace(source, path=NOWHERE, metrics=metrics, day=day)


def _old(name: str, files: int, manifests: int) -> Recipe:
    """Five days of snapshots, on top of files that are large already."""

    def fill(table: History, scale: float) -> list[File]:
        assert isinstance(table, Streaming)
        for _ in range(manifests):
            table.append([_absent(MEGABYTE[0], 512 << 20)] * max(1, round(files * scale / manifests)))
        table.pad(round(FIVE_DAYS * scale))
        return []

    return Recipe(name, fill, kind=Streaming)


def _six_days(table: History, scale: float) -> list[File]:
    assert isinstance(table, Streaming)
    for minute in range(1, round((FIVE_DAYS + A_DAY) * scale) + 1):
        table.append([MEGABYTE[minute]])
        if minute % 10 == 0:
            table.compact(10 if minute == 10 else 11, MEGABYTE[0])
        if minute == round(FIVE_DAYS * scale):
            table.finish(YESTERDAY)
    return []


def _five_million(table: History, scale: float) -> list[File]:
    for first in range(0, round(100_000 * scale), 5_000):
        table.append([file for day in range(first, first + 5_000) for file in [_absent(_DAILY[0], day=day)] * 50])
    return []


def _stream(name: str, title: str, recipe: Recipe, interval: int) -> Case:
    return Case(name, title, COMPACTION, recipe, alone=("stream-s3",), interval=interval)


def _trashing(name: str, title: str, work: str, fill: Callable[[History, float], list[File]]) -> Case:
    return Case(name, title, work, Recipe(name, fill, work == ORPHANS), alone=tuple(TRASH_CONTENDERS))


def _goals(job: float, warm: float, pyarrow: float | None = None) -> dict[str, float]:
    return {"spark-job": job, "spark-warm": warm, **({"pyarrow": pyarrow} if pyarrow else {})}


def _against_peers(name: str, title: str, pool: Pool, files: int, goal: float = 1) -> Case:
    """A goal of 1 only makes them contenders."""
    return Case(name, title, COMPACTION, _files(name, pool, files), dict.fromkeys(PEERS, goal), tenfold=goal > 1)


_MILLION = Recipe("million", _million, by_day=True)
_FLEET = _old("fleet", 100, 1)
_FIVE_MILLION = Recipe("five-million", _five_million, by_day=True)

CASES = {
    case.name: case
    for case in (
        Case(
            "small",
            "compact 2,000 files of 50 KB",
            COMPACTION,
            _files("small", _SMALL, 2_000),
            _goals(15, 5, 1.5) | dict.fromkeys(PEERS, 1.5),
        ),
        _against_peers(
            "pyarrow", "compact 2,000 small files with PyArrow's defaults", Pool(700, 2_000, shape=CLICKS), 2_000, 1.5
        ),
        _against_peers("snappy", "compact the same with snappy", Pool(700, 2_000, shape=SNAPPY), 2_000, 1.5),
        _against_peers("partitions", "compact 2,500 tiny files in 500 partitions", _DAILY, 2_500),
        _against_peers("wide", "compact 300 files of 300 columns", Pool(300, 300, shape=WIDE), 300),
        _against_peers("nested", "compact 1,000 files with structs and lists", Pool(1_500, 1_000, shape=NESTED), 1_000),
        _against_peers("traces", "compact 200 files of long strings", Pool(2_000, 200, shape=TRACES), 200),
        Case(
            "forty",
            "compact 40 files of 10 MB",
            COMPACTION,
            _files("forty", _MEDIUM, 40),
            {"pyarrow": 8} | dict.fromkeys(PEERS, 1),
        ),
        Case("medium", "compact 200 files of 10 MB", COMPACTION, _files("medium", _MEDIUM, 200), _goals(10, 8, 8)),
        Case(
            "deletes",
            "compact 200 files of 1 MB, 5% deleted",
            COMPACTION,
            Recipe("deletes", _deletes),
            _goals(4, 2) | dict.fromkeys(PEERS, 1),
        ),
        Case(
            "keys",
            "compact 4 M rows, 40% deleted by key",
            COMPACTION,
            Recipe("keys", _keys, shape=CLICKS),
            {"spark-job": 10} | dict.fromkeys(PEERS, 1),
        ),
        Case(
            "upserts",
            "apply 50 upserts to 1% of 4 M rows",
            COMPACTION,
            Recipe("upserts", _upserts, shape=CLICKS),
            dict.fromkeys(PEERS, 5),
            keeps_deletes=True,
        ),
        Case(
            "sort",
            "sort 6 M rows in 100 files by two columns",
            COMPACTION,
            _files("sort", Pool(60_000, 100), 100),
            {"spark-job": 10} | dict.fromkeys(PEERS, 1),
            order=("l_shipdate", "l_partkey"),
        ),
        Case(
            "batches",
            "sort 100 batches of random keys, with a run after each",
            COMPACTION,
            Recipe("batches", _one_batch, shape=POINTS),
            alone=("batches",),
            order=("id",),
            target=4 << 20,
        ),
        Case(
            "curves",
            "cluster 4 M rows by columns of 21 and 10 bits",
            COMPACTION,
            _files("curves", Pool(20_000, 200, shape=POINTS), 200),
            alone=tuple(CURVE_CONTENDERS),
            order=("wide", "narrow"),
            strategy="hilbert",
            target=640 << 10,
        ),
        Case("manifests", "rewrite 1,000 manifests", MANIFESTS, Recipe("manifests", _manifests, True), _goals(20, 5)),
        Case("snapshots", "expire 1,000 snapshots", EXPIRY, Recipe("snapshots", _snapshots, True), _goals(20, 5)),
        Case("orphans", "find orphans among 50,000 files", ORPHANS, Recipe("orphans", _orphans, True), _goals(15, 5)),
        Case("routine", "compact 10 files of 1 MB", COMPACTION, Recipe("routine", _routine), alone=("icetender-s3",)),
        _stream("stream", "100 old files, and a run after every 10 commits", _FLEET, 10),
        _stream("stream-hourly", "100 old files, and a run after every 60 commits", _FLEET, 60),
        _stream("stream-large", "100,000 old files, and a run after every 10 commits", _old("large", 100_000, 100), 10),
        Case(
            "stream-day",
            "a day's commits of a stream",
            EXPIRY,
            Recipe("six-days", _six_days, kind=Streaming),
            alone=("expiry-s3", "index-s3"),
            retain=FIVE_DAYS * 11 // 10,
        ),
        _trashing("trash-small", "delete 10,000 orphans of 7 KB", ORPHANS, _strays),
        _trashing("trash-megabyte", "expire 1,000 files of 1 MB", EXPIRY, _replaced(MEGABYTE, 1_000)),
        _trashing("trash-medium", "expire 200 files of 10 MB", EXPIRY, _replaced(_MEDIUM, 200)),
        Case("million-expiry", "expire snapshots of a million files", EXPIRY, _MILLION),
        Case("million-orphans", "find orphans among a million files", ORPHANS, _MILLION),
        Case("plan", "plan to bin-pack 5 M files", COMPACTION, _FIVE_MILLION, alone=("dry-run",)),
        Case(
            "plan-sort", "plan to sort 5 M files", COMPACTION, _FIVE_MILLION, alone=("dry-run",), order=("l_partkey",)
        ),
    )
}
