"""Prints measurements as the Markdown tables of docs/performance.md."""

from __future__ import annotations

from collections.abc import Iterator

from bench.cases import CASES, CURVE_CONTENDERS, TRASH_CONTENDERS
from bench.docs import markdown
from bench.results import READS, WRITES, Result
from bench.shapes import POINT_BITS

Results = dict[tuple[str, str, float], Result]

_PEERS = {
    "duckdb": "DuckDB",
    "polars": "Polars",
    "pyarrow": "PyArrow",
    "spark-job": "whole Spark job",
    "spark-warm": "warm Spark",
}
_NAMES = {"icetender": "icetender", **_PEERS, "copy": "plain copy"}


def sections(results: Results, scale: float) -> dict[str, str]:
    """The page's generated parts, by name. One for which nothing was measured is left out."""
    at_scale = {(case, who): result for (case, who, size), result in results.items() if size == scale}
    parts = {
        "speed": _speed(at_scale),
        "usage": _usage(at_scale),
        "output": _output(at_scale),
        "batches": _batches(at_scale),
        "curves": _curves(at_scale),
        "s3": _s3(at_scale),
        "stream": _stream(at_scale),
        "day": _day(at_scale),
        "trash": _trash(at_scale),
        "tenfold": _tenfold(results, scale),
        "million": _millions(at_scale, "million"),
        "plans": _millions(at_scale, "five-million"),
    }
    note = " ".join(f"Measured on {machine}." for machine in sorted({result.machine for result in at_scale.values()}))
    note += "" if scale == 1 else f" Every table is at {scale:g} times its stated size."
    tables = {name: list(rows) for name, rows in parts.items()}
    return {name: f"{markdown(rows)}\n\n{note}" for name, rows in tables.items() if len(rows) > 1}


def _speed(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "icetender", *(f"faster than {name}" for name in _PEERS.values())]
    for case in CASES.values():
        if case.goals and (ours := results.get((case.name, "icetender"))):
            theirs = [results.get((case.name, peer)) for peer in _PEERS]
            yield [
                case.title,
                _seconds(ours.seconds),
                *(f"{r.seconds / ours.seconds:.1f}×" if r else "" for r in theirs),
            ]


def _usage(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "contender", "time", "fastest to slowest", "CPU", "peak memory", "outcome"]
    for case in CASES.values():
        found = [(name, results[case.name, who]) for who, name in _NAMES.items() if (case.name, who) in results]
        for i, (name, result) in enumerate(found if case.goals else []):
            spread = " to ".join(map(_seconds, result.spread)) + f", of {result.runs}" if result.runs > 1 else ""
            figures = [_seconds(result.seconds), spread, _seconds(result.cpu), _mib(result.memory), _outcome(result)]
            yield ["" if i else case.title, name, *figures]


def _output(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    """Each figure is icetender's over that of the best other contender."""
    queries = {"full_scan": "every column", "query_scan": "few columns", "s3_scan": "every column, through S3"}
    yield ["work", "size", *(f"DuckDB, {name}" for name in queries.values())]
    for case in CASES.values():
        scans = results.get((case.name, "scans"))
        if not scans or (case.name, "icetender") not in results:
            continue
        others = [who for who in _PEERS if f"{who} full_scan" in scans.output]
        figures = scans.output | {
            f"{who} size": results[case.name, who].output["bytes"] for who in ["icetender", *others]
        }
        ratios = [
            f"{figures[f'icetender {key}'] / min(figures[f'{who} {key}'] for who in others):.2f}"
            if f"icetender {key}" in figures
            else ""
            for key in ("size", *queries)
        ]
        yield [case.title, *ratios]


def _batches(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "ingested", "bytes written for each", "most files over one key", "time of all runs"]
    if result := results.get(("batches", "batches")):
        found = result.output
        figures = [_mb(found["ingested"]), f"{found['written'] / found['ingested']:.1f}", f"{found['deepest']}"]
        yield [CASES["batches"].title, *figures, _seconds(result.seconds)]


def _curves(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    """In a square grid of files, a filter on either column reads the ideal share."""
    yield [
        "order",
        "time",
        "files",
        "ideal share",
        *(f"read for one value of {bits} bits" for bits in POINT_BITS.values()),
    ]
    for who, name in CURVE_CONTENDERS.items():
        if result := results.get(("curves", "spark-job" if who == "spark" else who)):
            files = result.output["files"]
            reads = [f"{result.output[c]:.1%} ({result.output[c] * files**0.5:.2f}× ideal)" for c in POINT_BITS]
            yield [name, _seconds(result.seconds), f"{files}", f"{files**-0.5:.1%}", *reads]


def _s3(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "time", "CPU", "peak memory", "requests", "by operation"]
    for case in CASES.values():
        if "no-trash" not in case.alone and (result := results.get((case.name, "icetender-s3"))):
            counts = ", ".join(f"{count:,} {name}" for name, count in sorted(result.requests.items()))
            usage = [_seconds(result.seconds), _seconds(result.cpu), _mib(result.memory)]
            yield [case.title, *usage, f"{sum(result.requests.values()):,}", counts]


def _stream(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield [
        "table",
        "runs",
        "time",
        "CPU",
        "CPU of the first",
        "peak memory",
        "reads",
        "writes",
        "written for each byte",
    ]
    for case in CASES.values():
        if result := results.get((case.name, "stream-s3")):
            times = map(_seconds, (result.seconds, result.cpu, result.output["first_cpu"]))
            requests = (f"{result.count(*kinds) / result.runs:.1f}" for kinds in (READS, WRITES))
            written = result.output["bytesWritten"] / result.output["ingested"]
            yield [case.title, str(result.runs), *times, _mib(result.memory), *requests, f"{written:.1f}"]


def _day(results: dict[tuple[str, str], Result]) -> Iterator[list[str]]:
    yield ["work", "time", "CPU", "peak memory", "reads", "writes"]
    for who, title in {"expiry-s3": "expire a day's snapshots", "index-s3": "add a day to the ownership index"}.items():
        if result := results.get(("stream-day", who)):
            usage = [_seconds(result.seconds), _seconds(result.cpu), _mib(result.memory)]
            yield [title, *usage, f"{result.count(*READS):,}", f"{result.count(*WRITES):,}"]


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


def _tenfold(results: Results, scale: float) -> Iterator[list[str]]:
    yield ["work", "live files", "live data", "time", "CPU", "times the CPU", "peak memory"]
    for case in CASES.values():
        once, result = (results.get((case.name, "icetender", scale * times)) for times in (1, 10))
        if once and result:
            usage = [
                _seconds(result.seconds),
                _seconds(result.cpu),
                f"{result.cpu / once.cpu:.1f}",
                _mib(result.memory),
            ]
            yield [case.title, f"{result.input_files:,}", _mb(result.input_bytes), *usage]


def _millions(results: dict[tuple[str, str], Result], recipe: str) -> Iterator[list[str]]:
    yield ["work", "live files", "time", "peak memory"]
    for case in CASES.values():
        if case.recipe.name == recipe and (result := results.get((case.name, case.alone[0]))):
            yield [case.title, f"{result.input_files:,}", _seconds(result.seconds), _mib(result.memory)]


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
