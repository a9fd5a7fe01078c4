"""Runs each contender on a fresh copy of a case's table, and checks what it did."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from statistics import mean

from bench import check, clustering, s3, scans, spark, stream
from bench.cases import COMPACTION, EXPIRY, ORPHANS, PEERS, Case
from bench.history import METADATA
from bench.places import BINARY, CORES, ROOT
from bench.results import Result, Usage
from bench.streaming import YESTERDAY
from bench.table import Table

# A contender runs up to five times, while it has used less than this many seconds. Its median run counts.
# Spark gets longer, since each run leaves it warmer.
_REPEAT_WITHIN, _SPARK_REPEAT_WITHIN = 10, 20

# Past this scale, rows are counted rather than hashed.
_HASHED_UP_TO = 1


def prepare(table: Table) -> list[int] | None:
    """Makes the table fresh, and returns its rows' digest if they are to be compared."""
    table.refresh()
    return check.expected_digest(table) if table.case.work == COMPACTION and table.scale <= _HASHED_UP_TO else None


def _icetender(table: Table, name: str, trash: bool = True, strategy: str | None = None) -> Iterator[Result]:
    table.options = ({} if trash else {"trash": "0s"}) | ({"strategy": strategy} if strategy else {})
    digest = prepare(table)
    runs = _repeat(table, lambda: _run_icetender(table))
    if digest and table.case.goals and not table.case.keeps_deletes:
        scans.keep(table, name, check.head_of(table).data)
    yield result_of(table, name, runs, _checked(table, digest, trash))


def _icetender_s3(table: Table, name: str, trash: bool = True, versioned: bool = False) -> Iterator[Result]:
    table.options = {} if trash else {"trash": "0s"}
    digest = prepare(table)
    with s3.serve(table.folder.parent, versioned) as server:
        table.refresh(server.endpoint)
        settle(table)
        usage = _run_icetender(table)
        requests = server.requests()
    result = result_of(table, name, [usage], _checked(table, digest, trash and not versioned))
    result.requests = requests
    yield result


def _checked(table: Table, digest: list[int] | None, copied: bool) -> dict[str, float]:
    figures = check.check_table(table, digest)
    if "deleted" in figures:
        check.check_trash(figures, copied)
    return figures | (clustering.shares(check.head_of(table).data) if table.case.strategy == "hilbert" else {})


def _batches(table: Table) -> Iterator[Result]:
    table.refresh()
    usage, figures = clustering.ingest(table, lambda: _run_icetender(table))
    yield result_of(table, "batches", [usage], figures)


def _stream(table: Table) -> Iterator[Result]:
    table.refresh()
    runs, figures = stream.follow(table)
    usages, requests = [run.usage for run in runs], sum((run.requests for run in runs), Counter[str]())
    result = result_of(table, "stream-s3", usages, figures)
    result.seconds, result.cpu = mean(u.seconds for u in usages), mean(u.cpu for u in usages)
    result.requests = dict(requests)
    result.series = [(r.usage.seconds, r.usage.cpu, r.figures["bytesRewritten"] + figures["metadata"]) for r in runs]
    yield result


def _expiry_of_a_day(table: Table) -> Iterator[Result]:
    table.options = {"trash": "0s"}
    table.refresh()
    with s3.serve(table.folder.parent, False) as server:
        table.refresh(server.endpoint)
        usage, requests = _run_icetender(table), server.requests()
    result = result_of(table, "expiry-s3", [usage], check.check_retained(table))
    result.requests = requests
    yield result


def _index_of_a_day(table: Table) -> Iterator[Result]:
    """What a day of the table's commits adds to a dry run of orphan cleanup on a neighbour."""
    table.refresh()
    with table.neighbour() as neighbour, s3.serve(table.folder.parent, False) as server:
        table.refresh(server.endpoint)
        config = json.loads(table.config.read_text())
        config["policies"] = [{"name": "orphans", "type": ORPHANS, "attach": [neighbour]}]
        table.config.write_text(json.dumps(config))
        measured = []
        for version in (YESTERDAY, YESTERDAY, METADATA):
            table.point_at(version)
            before = Counter(server.requests())
            measured.append((_run_icetender(table, dry=True), Counter(server.requests()) - before))
    (unchanged, fewer), (changed, more) = measured[1:]
    added = Usage(changed.seconds - unchanged.seconds, changed.cpu - unchanged.cpu, changed.memory)
    result = result_of(table, "index-s3", [added], {})
    result.requests = dict(more - fewer)
    yield result


def _dry_run(table: Table) -> Iterator[Result]:
    table.refresh()
    yield result_of(table, "dry-run", [_run_icetender(table, dry=True)], {})


def _spark(table: Table) -> Iterator[Result]:
    digest = prepare(table)
    settle(table)
    with closing(spark.Session(table)) as session:
        job = session.call()
        output = _checked(table, digest, copied=False)
        if digest and table.case.goals:
            scans.keep(table, "spark-job", check.head_of(table).data)
        yield result_of(table, "spark-job", [job], output)
        if "spark-warm" not in table.case.goals:
            return
        table.refresh()
        runs = _repeat(table, session.call, _SPARK_REPEAT_WITHIN)
        yield result_of(table, "spark-warm", runs, output | check.check_table(table, None))


def _pyarrow(table: Table) -> Iterator[Result]:
    digest, target = prepare(table), table.folder / "pyarrow"
    command = [sys.executable, f"{ROOT}/bench/rewrite_pyarrow.py", f"{table.folder}/data", str(target)]
    runs = _repeat(table, lambda: _timed(table, command)[0])
    yield result_of(table, "pyarrow", runs, check.check_files(table, [str(p) for p in target.iterdir()], digest))


def _peer(table: Table, name: str) -> Iterator[Result]:
    digest, recipe, target = prepare(table), table.case.recipe, table.home / name
    work = check.head_of(table)._asdict() | {"target": str(target), "codec": recipe.shape.codec}
    work |= {"key": recipe.shape.schema.fields[0].name, "by": "l_shipdate" if recipe.by_day else None}
    work |= {"order": table.case.order}
    (table.home / "work.json").write_text(json.dumps(work))

    def run() -> Usage:
        shutil.rmtree(target, ignore_errors=True)
        return _timed(table, [sys.executable, f"{ROOT}/bench/rewrite_peer.py", name, f"{table.home}/work.json"])[0]

    runs, files = _repeat(table, run), [str(path) for path in target.rglob("*.parquet")]
    if digest and not table.case.keeps_deletes:
        scans.keep(table, name, files)
    yield result_of(table, name, runs, check.check_files(table, files, digest))
    shutil.rmtree(target)


def _scans(table: Table) -> Iterator[Result]:
    if times := scans.compare(table):
        yield result_of(table, "scans", [Usage(0, 0, 0)], times)


def _copy(table: Table) -> Iterator[Result]:
    prepare(table)
    files = sorted(os.listdir(table.folder / "data"))
    script = (
        'cd "$0/data"; n=$1; shift; printf "%s\\n" "$@" | xargs -P"$n" -n$(($# / n + 1)) sh -c \'cat "$@" >../$$\' -'
    )
    command = ["sh", "-c", script, str(table.folder), str(CORES), *files]
    runs = _repeat(table, lambda: _timed(table, command)[0])
    copied = [path.stat().st_size for path in table.folder.iterdir() if path.is_file()]
    yield result_of(table, "copy", runs, {"files": len(copied), "bytes": sum(copied)})


CONTENDERS: dict[str, Callable[[Table], Iterator[Result]]] = {
    "icetender": partial(_icetender, name="icetender"),
    "no-trash": partial(_icetender, name="no-trash", trash=False),
    "zorder": partial(_icetender, name="zorder", strategy="zorder"),
    "batches": _batches,
    "stream-s3": _stream,
    "expiry-s3": _expiry_of_a_day,
    "index-s3": _index_of_a_day,
    "dry-run": _dry_run,
    "copy": _copy,
    "pyarrow": _pyarrow,
    **{name: partial(_peer, name=name) for name in PEERS},
    "spark": _spark,
    "scans": _scans,
    "icetender-s3": partial(_icetender_s3, name="icetender-s3"),
    "s3-no-trash": partial(_icetender_s3, name="s3-no-trash", trash=False),
    "s3-versioned": partial(_icetender_s3, name="s3-versioned", versioned=True),
}


def competes(contender: str, case: Case) -> bool:
    return {
        "copy": case.work == COMPACTION and "spark-warm" in case.goals,
        **dict.fromkeys(("zorder", "batches", "stream-s3", "expiry-s3", "index-s3", "dry-run"), False),
        "scans": case.work == COMPACTION,
        "spark": "spark-job" in case.goals,
        **{name: name in case.goals for name in ("pyarrow", *PEERS)},
        **dict.fromkeys(("no-trash", "s3-no-trash", "s3-versioned"), case.work in (EXPIRY, ORPHANS)),
    }.get(contender, True)


def _run_icetender(table: Table, dry: bool = False) -> Usage:
    command = [str(BINARY), "run", "--config", str(table.config), "--json", *(["--dry-run"] if dry else [])]
    usage, printed = _timed(table, command)
    (step,) = (step for run in json.loads(printed)["runs"] for step in run["steps"])
    if step["outcome"] != ("planned" if dry else "done"):
        raise check.WrongResult(f"icetender's step ended as {step['outcome']}: {step['reason']}")
    return usage


def _repeat(table: Table, run: Callable[[], Usage], within: float = _REPEAT_WITHIN) -> list[Usage]:
    """The table must be fresh. It is left as the last run left it."""
    runs: list[Usage] = []
    while len(runs) < 5 and sum(usage.seconds for usage in runs) < within:
        if runs:
            table.refresh()
        settle(table)
        runs.append(run())
    return runs


def settle(table: Table) -> None:
    """Finishes earlier writes, and puts the inputs in the page cache."""
    os.sync()
    folders = [table.folder / "metadata", *([table.folder / "data"] if table.case.work == COMPACTION else [])]
    for path in {path.stat().st_ino: path for folder in folders for path in folder.rglob("*.*")}.values():
        path.read_bytes()


def _timed(table: Table, command: list[str]) -> tuple[Usage, str]:
    figures = table.home / "usage.json"
    launcher = [sys.executable, "-I", "-S", f"{ROOT}/bench/timed.py", str(figures)]
    environment = os.environ | s3.CREDENTIALS
    done = subprocess.run(launcher + command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return Usage(**json.loads(figures.read_text())), done.stdout


def result_of(table: Table, contender: str, runs: list[Usage], output: dict[str, float]) -> Result:
    median, memory = sorted(runs)[(len(runs) - 1) // 2], max(usage.memory for usage in runs)
    figures = median.seconds, median.cpu, memory, len(runs), table.facts["files"], table.facts["bytes"]
    return Result(table.case.name, contender, table.scale, *figures, output, spread=(min(runs)[0], max(runs)[0]))
