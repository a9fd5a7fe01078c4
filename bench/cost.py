"""The cost model: cost.py CALLS [RESULTS] rewrites its tables in docs/ from counts, measurements and the defaults."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import calls, docs, fleet, prices, results, scale, settings, trash_cost
from bench.cases import CASES
from bench.places import RESULTS
from bench.prices import bill
from bench.results import Result

_COMPACTIONS = ("medium", "deletes", "small", "sort")


class Job(NamedTuple):
    """A compaction that was measured through S3, as a worker would run it."""

    measured: Result
    megabytes: float = settings.WORKER_MB

    def bounds(self) -> dict[str, float]:
        return prices.bounds(self.measured.seconds, self.measured.cpu, self.measured.input_bytes, self.megabytes)

    def seconds(self) -> float:
        return max(self.bounds().values())


Jobs = dict[str, Job]


def _idle(counted: calls.Counted) -> Iterator[list[str]]:
    yield ["item", "a month"]
    parts = {name: bill(part) for name, part in fleet.idle(counted).items()}
    yield from ([name, f"${usd:.2f}"] for name, usd in parts.items())
    yield ["**in all**", f"**${sum(parts.values()):.2f}**"]


def _per_gigabyte(jobs: Jobs) -> Iterator[list[str]]:
    charges = ["Lambda", "S3 requests", "in all", "S3 Tables"]
    yield ["work", "worker", "MB/s", "limited by", *charges, "icetender / S3 Tables"]
    larger = Job(jobs["medium"].measured, prices.LARGER_WORKER_MB)
    for job in (jobs["medium"], larger, jobs["deletes"], jobs["small"]):
        gigabytes, bounds = job.measured.input_bytes / 1e9, job.bounds()
        theirs = bill({prices.TABLES_GB: gigabytes, prices.TABLES_OBJECT: job.measured.input_files})
        time, requests = job.seconds() * bill(prices.worker_second(job.megabytes)), bill(prices.requests(job.measured))
        yield [
            CASES[job.measured.case].title,
            f"{job.megabytes:,.0f} MB",
            f"{gigabytes * 1000 / job.seconds():.0f}",
            max(bounds, key=bounds.__getitem__),
            *(f"${usd / gigabytes:.5f}" for usd in (time, requests, time + requests, theirs)),
            f"{(time + requests) / theirs:.0%}",
        ]


def _defaults(jobs: Jobs) -> Iterator[list[str]]:
    slowest = min(job.measured.input_bytes / job.seconds() for job in jobs.values())
    files = jobs["small"].measured.input_files / jobs["small"].seconds()
    working = settings.WORKER_TIMEOUT - settings.YIELD_SECONDS
    threshold = 2 ** math.floor(math.log2(slowest * working / 2**20))

    def constant(name: str, per: float = 1) -> str:
        return f"{settings.number('internal/model/run/cost.go', name + ' += ([0-9.e]+)') / per:,.0f}"

    yield ["figure", "follows from", "measured", "set to"]
    yield [
        "a dry run's native MB/s",
        "the slowest of the cost model's compactions and a sort",
        f"{slowest / 1e6:.0f}",
        constant("nativeBytesPerSecond", 1e6),
    ]
    yield ["a dry run's files a second", "the files of 50 KB", f"{files:,.0f}", constant("nativeFilesPerSecond")]
    yield [
        "`NativeMaxMiB`",
        f"what the slowest rate does in the {working:.0f} s before a worker winds up, down to a power of two",
        f"{threshold:,}",
        f"{settings.parameter('NativeMaxMiB'):,.0f}",
    ]


def _prices() -> Iterator[list[str]]:
    yield ["service", "list price"]
    for service in dict.fromkeys(price.service for price in prices.PRICES):
        own = [price for price in prices.PRICES if price.service == service]
        yield [service, "; ".join(map(str, own))]


def main() -> None:
    counted, saved = calls.load(Path(sys.argv[1])), results.load(Path(sys.argv[2]) if len(sys.argv) > 2 else RESULTS)
    needed = [(name, "icetender-s3", 1.0) for name in _COMPACTIONS]
    wanted = [*needed, *fleet.NEEDED, *trash_cost.NEEDED, *scale.NEEDED]
    if absent := [f"{case} by {who}" for case, who, size in wanted if (case, who, size) not in saved]:
        raise SystemExit(f"run `make bench` first: there is no measurement of {', '.join(absent)}")
    jobs = {key[0]: Job(saved[key]) for key in needed}
    pages = {
        "cost.md": {
            "idle": _idle(counted),
            "gigabyte": _per_gigabyte(jobs),
            "fleet": fleet.compaction(saved, counted),
            "peers": fleet.peers(),
            "deleting": fleet.deleting(saved, counted),
            "trash": trash_cost.per_file(saved),
            "calls": calls.table(counted),
            "prices": _prices(),
            "assumptions": iter([["assumed", "as"], *map(list, prices.ASSUMPTIONS.items())]),
        },
        "scale.md": {"tables": scale.many_tables(saved, counted), "bytes": scale.one_table(saved)},
        "contributing.md": {"defaults": _defaults(jobs)},
    }
    for page, tables in pages.items():
        docs.fill(page, {name: docs.markdown(rows) for name, rows in tables.items()})


if __name__ == "__main__":
    main()
