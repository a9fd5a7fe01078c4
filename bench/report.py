"""Prints measurements as the Markdown tables of docs/performance.md."""

from __future__ import annotations

from collections.abc import Iterator

from bench.cases import CASES, COMPACTION, TRASH_CONTENDERS
from bench.docs import markdown
from bench.results import READS, WRITES, Result

Results = dict[tuple[str, str, float], Result]

_PEERS = {"spark-job": "whole Spark job", "spark-warm": "warm Spark", "pyarrow": "PyArrow"}
_NAMES = {"icetender": "icetender", **_PEERS, "copy": "plain copy"}


def render(results: Results, scale: float) -> str:
    at_scale = {(case, who): result for (case, who, size), result in results.items() if size == scale}
    sections = {
        "Speed": _speed(at_scale),
        "Time, CPU and memory": _usage(at_scale),
        "The compacted table": _output(at_scale),
        "Through S3, with 20 ms added to each request": _s3(at_scale),
        "What the trash adds": _trash(at_scale),
        "Memory": _memory(results, scale),
    }
    tables = {title: list(rows) for title, rows in sections.items()}
    note = [f"Measured on {machine}." for machine in sorted({result.machine for result in at_scale.values()})]
    note += [] if scale == 1 else [f"Every table is at {scale:g} times its stated size."]
    return "\n\n".join(note + [f"### {title}\n\n{markdown(rows)}" for title, rows in tables.items() if len(rows) > 1])


def _speed(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "icetender", *(f"faster than {name}" for name in _PEERS.values())]
    for case in CASES.values():
        if case.goals and (ours := results.get((case.name, "icetender"))):
            cells = []
            for peer in _PEERS:
                theirs, goal = results.get((case.name, peer)), case.goals.get(peer)
                ratio = theirs.seconds / ours.seconds if theirs else 0
                cells.append(f"{ratio:.1f}×" if ratio and goal else "")
            yield [case.title, _seconds(ours.seconds), *cells]


def _usage(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "contender", "time", "CPU", "peak memory", "outcome"]
    for case in CASES.values():
        found = [(name, results[case.name, who]) for who, name in _NAMES.items() if (case.name, who) in results]
        for i, (name, result) in enumerate(found if case.goals else []):
            figures = [_seconds(result.seconds), _seconds(result.cpu), _mib(result.memory), _outcome(result)]
            yield ["" if i else case.title, name, *figures]


def _output(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "figure", "icetender", "Spark", "icetender / Spark"]
    figures = {"bytes": "size", "full_scan": "DuckDB, every column", "query_scan": "DuckDB, TPC-H query 6"}
    for case in CASES.values():
        ours, theirs = results.get((case.name, "icetender")), results.get((case.name, "spark-job"))
        if case.work == COMPACTION and ours and theirs:
            for i, key in enumerate(key for key in figures if key in theirs.output):
                show, our = (_mb, ours.output[key]) if key == "bytes" else (_seconds, theirs.output[f"kept_{key}"])
                ratio = our / theirs.output[key]
                yield ["" if i else case.title, figures[key], show(our), show(theirs.output[key]), f"{ratio:.2f}"]


def _s3(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "time", "CPU", "peak memory", "requests", "by operation"]
    for case in CASES.values():
        if "no-trash" not in case.alone and (result := results.get((case.name, "icetender-s3"))):
            counts = ", ".join(f"{count:,} {name}" for name, count in sorted(result.requests.items()))
            usage = [_seconds(result.seconds), _seconds(result.cpu), _mib(result.memory)]
            yield [case.title, *usage, f"{sum(result.requests.values()):,}", counts]


def _trash(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "storage", "time", "with trash / without", "peak memory", "reads", "writes", "in the trash folder"]
    for case in CASES.values():
        if all((case.name, who) in results for who in TRASH_CONTENDERS):
            for i, (who, name) in enumerate(TRASH_CONTENDERS.items()):
                result, without = (
                    results[case.name, who],
                    results[case.name, "s3-no-trash" if "s3" in who else "no-trash"],
                )
                ratio = "" if result is without else f"{result.seconds / without.seconds:.1f}×"
                requests = [f"{result.count(*kinds):,}" if result.requests else "" for kinds in (READS, WRITES)]
                usage = [_seconds(result.seconds), ratio, _mib(result.memory), *requests]
                yield ["" if i else case.title, name, *usage, _mb(result.output["trash_bytes"])]


def _memory(results: Results, scale: float) -> Iterator[list[str]]:
    yield ["work", "size", "live files", "live data", "time", "peak memory"]
    for case in CASES.values():
        for times in (1, 10):
            if "no-trash" not in case.alone and (result := results.get((case.name, "icetender", scale * times))):
                sizes = [f"{times}×", f"{result.input_files:,}", _mb(result.input_bytes)]
                yield [case.title, *sizes, _seconds(result.seconds), _mib(result.memory)]


def _outcome(result: Result) -> str:
    output = result.output
    if "bytes" in output:
        return f"{_count(output['files'], 'file')}, {_mb(output['bytes'])}"
    return _count(output["manifests"], "manifest") if "manifests" in output else f"{output['deleted']:,} files deleted"


def _count(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.{3 if seconds < 1 else 2 if seconds < 10 else 1}f} s"


def _mib(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def _mb(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
