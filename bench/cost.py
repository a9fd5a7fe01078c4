"""The cost model: cost.py [RESULTS] rewrites its tables in docs/ from measurements and template.yaml."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import docs, prices, results, trash_cost
from bench.cases import CASES
from bench.places import RESULTS, ROOT
from bench.prices import MINUTES_A_MONTH, bill
from bench.results import Result

_TEMPLATE = (ROOT / "template.yaml").read_text()
_ESTIMATOR = (ROOT / "internal/model/run/cost.go").read_text()


def _number(text: str, pattern: str) -> float:
    found = re.search(pattern, text, re.DOTALL)
    if not found:
        raise SystemExit(f"the cost model cannot find {pattern}")
    return float(found[1])


_WORKER_MB = _number(_TEMPLATE, r"  WorkerMemoryMB:.*?Default: (\d+)")
_SMALLEST_WORKER_MB = _number(_TEMPLATE, r"  WorkerMemoryMB:.*?MinValue: (\d+)")
_WORKER_TIMEOUT = _number(_TEMPLATE, r"\n  Worker:.*?Timeout: (\d+)")
_FUNCTION_MB = _number(_TEMPLATE, r"Globals:.*?MemorySize: (\d+)")
_MAPPINGS, _ALARMED_METRICS = _TEMPLATE.count("BatchSize:"), _TEMPLATE.count("MetricName:")
_SHARDS = 4

_TABLES, _COMMIT_BYTES = 1_000, 1e6


class Calls(NamedTuple):
    """What one happening costs the control plane, as test/simulation's calls_test.go counts it."""

    invocations: int = 0
    reads: int = 0  # and lists
    lookups: int = 0
    writes: int = 0
    units: int = 0
    sends: int = 0
    catalog: int = 0

    def seconds(self) -> float:
        own = self.reads + self.lookups + self.writes + self.sends
        return own * prices.CALL_SECONDS + self.catalog * prices.CATALOG_SECONDS

    def usd(self, megabytes: float = _FUNCTION_MB) -> float:
        return bill(
            {
                prices.INVOCATION: self.invocations,
                prices.GB_SECOND: self.seconds() * megabytes / 1024,
                prices.LOG_GB: self.invocations * prices.LOG_BYTES / 1e9,
                prices.READ_UNIT: self.reads + self.lookups * _SHARDS / 2,
                prices.WRITE_UNIT: self.units + self.writes * prices.INDEX_UNITS,
                prices.QUEUE_REQUEST: 3 * self.sends,
                prices.CATALOG_CALL: self.catalog,
            }
        )


_IDLE_MINUTE = Calls(invocations=2, reads=4, lookups=3)
_COALESCED = Calls(invocations=1, reads=1)
_MARKING = Calls(invocations=1, reads=1, writes=1, units=1)
_ENQUEUING = _MARKING._replace(sends=1)
_RUN = Calls(invocations=2, reads=16, writes=6, units=19, sends=1, catalog=6)
_UNCHANGED = Calls(invocations=2, reads=9, writes=4, units=12, sends=1, catalog=1)
_HAPPENINGS = {
    "an idle minute, with any number of tables": _IDLE_MINUTE,
    "a commit when a trigger is already pending": _COALESCED,
    "the first commit within `minInterval`": _MARKING,
    "a commit that queues a run": _ENQUEUING,
    "a run of two steps, of which one has work": _RUN,
    "a run on an unchanged table": _UNCHANGED,
}


class Job(NamedTuple):
    """A compaction that was measured through S3, as a worker would run it."""

    measured: Result
    megabytes: float = _WORKER_MB

    def bounds(self) -> dict[str, float]:
        result, vcpus = self.measured, self.megabytes / prices.MB_PER_VCPU
        return {
            "CPU": result.cpu * prices.SLOWER_CORES / vcpus,
            "network": result.input_bytes / prices.NETWORK_BYTES_A_SECOND,
            "measured time": result.seconds,
        }

    def seconds(self) -> float:
        return max(self.bounds().values())

    def compute(self) -> float:
        return bill({prices.GB_SECOND: self.seconds() * self.megabytes / 1024})

    def requests(self) -> float:
        return prices.requests(self.measured)

    def usd(self) -> float:
        return self.compute() + self.requests()

    def gigabytes(self) -> float:
        return self.measured.input_bytes / 1e9


Jobs = dict[str, Job]


def _idle_parts() -> dict[str, float]:
    polls = _MAPPINGS * prices.OPEN_POLLS * MINUTES_A_MONTH * 60 / prices.POLL_SECONDS
    return {
        f"Lambda polling {_MAPPINGS} queues": bill({prices.QUEUE_REQUEST: polls}),
        f"alarms on {_ALARMED_METRICS} metrics": bill({prices.ALARM: _ALARMED_METRICS}),
        "the metrics `Ticks` and `Reconciles`": bill({prices.METRIC: 2}),
        "the webhook's secret": bill({prices.SECRET: 1}),
        "`tick` and `reconcile` each minute, with their reads and logs": MINUTES_A_MONTH * _IDLE_MINUTE.usd(),
    }


def _idle() -> Iterator[list[str]]:
    yield ["item", "a month"]
    parts = _idle_parts()
    yield from ([name, f"${usd:.2f}"] for name, usd in parts.items())
    total = sum(parts.values())
    yield ["**in all**", f"**${total:.2f}**"]


def _per_gigabyte(jobs: Jobs) -> Iterator[list[str]]:
    charges = ["Lambda", "S3 requests", "in all", "S3 Tables"]
    yield ["work", "worker", "MB/s", "limited by", *charges, "icetender / S3 Tables"]
    for name, size in [("medium", _WORKER_MB), ("medium", _SMALLEST_WORKER_MB), ("deletes", 0), ("small", 0)]:
        job = Job(jobs[name].measured, size or _WORKER_MB)
        theirs = bill({prices.TABLES_GB: job.gigabytes(), prices.TABLES_OBJECT: job.measured.input_files})
        share, bounds = job.usd() / theirs, job.bounds()
        yield [
            CASES[name].title,
            f"{job.megabytes:,.0f} MB",
            f"{job.gigabytes() * 1000 / job.seconds():.0f}",
            max(bounds, key=bounds.__getitem__),
            *(f"${usd / job.gigabytes():.5f}" for usd in (job.compute(), job.requests(), job.usd(), theirs)),
            f"{share:.0%}",
        ]


def _merges_again(interval: int) -> int:
    return math.ceil(math.log(prices.FINISHED_BYTES / (interval * _COMMIT_BYTES), prices.MERGED_AT_ONCE))


def _fleet_month(jobs: Jobs, interval: int, megabytes: float) -> tuple[dict[str, float], float]:
    """The bill's parts when each table is compacted every `interval` minutes, and how many workers that keeps busy."""
    routine, decoded, copied = (Job(jobs[name].measured, megabytes) for name in ("routine", "deletes", "medium"))
    commits = _TABLES * MINUTES_A_MONTH
    runs, gigabytes = commits / interval, commits * _COMMIT_BYTES / 1e9
    further_files = runs * (interval - routine.measured.input_files)
    first = [(routine, runs), (decoded, further_files / decoded.measured.input_files)]
    again = [(copied, _merges_again(interval) * gigabytes / copied.gigabytes())]
    parts = {
        # Each run's own commit raises an event too, so the event that marks the table is an extra one.
        "commit events": commits * _COALESCED.usd() + runs * _ENQUEUING.usd(),
        "starting, recording and announcing runs": runs * (_RUN.usd(megabytes) + bill({prices.EVENT: 1})),
        "merging new files": sum(job.usd() * times for job, times in first),
        "merging those outputs again": sum(job.usd() * times for job, times in again),
        "the idle stack, and two more metrics": sum(_idle_parts().values()) + bill({prices.METRIC: 2}),
    }
    seconds = runs * _RUN.seconds() + sum(job.seconds() * times for job, times in first + again)
    return parts, seconds / (MINUTES_A_MONTH * 60)


def _fleet(jobs: Jobs) -> Iterator[list[str]]:
    settings = [(10, _WORKER_MB), (prices.GLUE_FILES, _WORKER_MB), (prices.GLUE_FILES, _SMALLEST_WORKER_MB)]
    months = [_fleet_month(jobs, *setting) for setting in settings]
    yield ["icetender, a month", *(f"every {minutes} minutes, {size:,.0f} MB" for minutes, size in settings)]
    for name in months[0][0]:
        yield [name, *(f"${parts[name]:,.0f}" for parts, _ in months)]
    yield ["**in all**", *(f"**${sum(parts.values()):,.0f}**" for parts, _ in months)]
    yield ["workers busy, on average", *(f"{busy:.1f}" for _, busy in months)]


def _peers() -> Iterator[list[str]]:
    commits = _TABLES * MINUTES_A_MONTH
    gigabytes = commits * _COMMIT_BYTES / 1e9
    glue = bill({prices.DPU_HOUR: commits / prices.GLUE_FILES * prices.GLUE_DPUS / 60})
    tables = bill({prices.TABLES_GB: gigabytes, prices.TABLES_OBJECT: commits})
    yield ["for comparison", "a month"]
    yield [f"Glue's optimizer, every {prices.GLUE_FILES} minutes", f"**${glue:,.0f}**"]
    yield ["S3 Tables, if it compacts each byte only once", f"**${tables:,.0f}**"]
    yield [
        "S3 Tables' higher storage price, for each month of data kept",
        f"${bill({prices.TABLES_STORAGE: gigabytes}):,.0f}",
    ]
    yield ["icetender's webhook, if commits arrive there and not from Glue", f"${bill({prices.WEBHOOK: commits}):,.0f}"]


def _defaults(jobs: Jobs, spark: Result) -> Iterator[list[str]]:
    slowest = min(jobs[name].measured.input_bytes / jobs[name].seconds() for name in ("small", "medium", "deletes"))
    files = jobs["small"].measured.input_files / jobs["small"].seconds()
    threshold = 2 ** math.floor(math.log2(slowest * _WORKER_TIMEOUT / 2 / 2**20))

    def constant(name: str, per: float = 1) -> str:
        return f"{_number(_ESTIMATOR, name + ' += ([0-9.e]+)') / per:,.0f}"

    yield ["figure", "follows from", "measured", "set to"]
    yield [
        "a dry run's native MB/s",
        "the slowest of the cost model's three compactions",
        f"{slowest / 1e6:.0f}",
        constant("nativeBytesPerSecond", 1e6),
    ]
    yield ["a dry run's files a second", "the files of 50 KB", f"{files:,.0f}", constant("nativeFilesPerSecond")]
    yield [
        "a dry run's Spark MB/s per vCPU",
        "warm Spark's CPU time on the files of 10 MB",
        f"{spark.input_bytes / spark.cpu / prices.SLOWER_CORES / 1e6:.0f}",
        constant("sparkBytesPerVCPU", 1e6),
    ]
    default = _number(_TEMPLATE, r"  NativeMaxMiB:.*?Default: (\d+)")
    yield [
        "`NativeMaxMiB`",
        f"what the slowest rate does in half of a worker's {_WORKER_TIMEOUT:.0f} s, down to a power of two",
        f"{threshold:,}",
        f"{default:,.0f}",
    ]


def _calls() -> Iterator[list[str]]:
    yield ["counted", "invocations", "reads", "lookups", "writes", "write units", "sends", "catalog calls"]
    yield from ([name, *map(str, calls)] for name, calls in _HAPPENINGS.items())


def _prices() -> Iterator[list[str]]:
    yield ["service", "list price"]
    for service in dict.fromkeys(price.service for price in prices.PRICES):
        own = [price for price in prices.PRICES if price.service == service]
        yield [service, "; ".join(map(str, own))]


def main() -> None:
    saved = results.load(Path(sys.argv[1]) if len(sys.argv) > 1 else RESULTS)
    needed = [(name, "icetender-s3", 1.0) for name in ("small", "medium", "deletes", "routine")]
    spark = max((key for key in saved if key[:2] == ("medium", "spark-warm")), default=("medium", "spark-warm", 1.0))
    wanted = [*needed, spark, *trash_cost.NEEDED]
    if absent := [f"{case} by {who}" for case, who, scale in wanted if (case, who, scale) not in saved]:
        raise SystemExit(f"run `make bench` first: there is no measurement of {', '.join(absent)}")
    jobs = {key[0]: Job(saved[key]) for key in needed}
    tables = {
        "idle": _idle(),
        "gigabyte": _per_gigabyte(jobs),
        "fleet": _fleet(jobs),
        "peers": _peers(),
        "calls": _calls(),
        "trash": trash_cost.per_file(saved, _WORKER_MB),
        "fleet-trash": trash_cost.fleet(saved, _WORKER_MB, _TABLES * MINUTES_A_MONTH, _merges_again(10)),
        "prices": _prices(),
        "assumptions": iter([["assumed", "as"], *map(list, prices.ASSUMPTIONS.items())]),
    }
    docs.fill("cost.md", {name: docs.markdown(rows) for name, rows in tables.items()})
    docs.fill("contributing.md", {"defaults": docs.markdown(_defaults(jobs, saved[spark]))})


if __name__ == "__main__":
    main()
