"""Carries measured rates forward to a hundred times the fleet, and to one table of 100 TB."""

from __future__ import annotations

from collections.abc import Iterator

from bench import fleet, prices, results, settings
from bench.calls import Counted
from bench.places import CACHE
from bench.prices import bill
from bench.results import Saved

NEEDED = [("plan", "dry-run", 1.0)]

_TABLES, _BYTES = 100_000, 100e12
_PARALLEL = settings.number("internal/control/control.go", r"Parallel: (\d+)")
_PLANNED = settings.number("internal/maintenance/compaction/survey.go", r"mostPlanned += (\d+)_000") * 1_000
_JOB_HOURS = settings.number("internal/control/control.go", r"SparkTimeout: (\d+) \* time.Hour")
# AWS's default quota, and what DynamoDB takes in one partition each second.
_LAMBDAS, _PARTITION_WRITES = 1_000, 1_000
_GB_PER_VCPU, _MANY_VCPUS = 4, 1_000


def many_tables(saved: Saved, counted: Counted) -> Iterator[list[str]]:
    stream, _, expiry, index = (saved[key] for key in fleet.NEEDED)
    month, times = fleet.Month(stream, counted), _TABLES / fleet.TABLES
    runs = month.runs * times / (prices.MINUTES_A_MONTH * 60)
    workers, busy = settings.parameter("WorkerConcurrency"), month.busy_workers() * times
    indexed = sum(counted[name].index_units for name in ("mark", "enqueue", "run"))
    reconciling = settings.parameter("Reconcile", "Timeout") * 0.8 / 60
    expiring, indexing = (fleet.daily_seconds(measured) * _TABLES / 3600 for measured in (expiry, index))
    limits = [
        ("workers for commits, at the default `WorkerConcurrency`", busy, workers, "workers"),
        ("workers for commits, at AWS's default quota", busy, _LAMBDAS, "workers"),
        ("a nightly expiry within an hour, at the default `WorkerConcurrency`", expiring, workers, "workers"),
        ("a nightly expiry within an hour, at AWS's default quota", expiring, _LAMBDAS, "workers"),
        ("one catalog's ownership index, refreshed by one worker each day", indexing, 24, "hours"),
        ("`reconcile` queuing every run", runs, _PARALLEL / counted["enqueue"].seconds() * reconciling, "a second"),
        ("writes to the state's index", runs * indexed, settings.SHARDS * _PARTITION_WRITES, "a second"),
    ]
    yield ["what is used", f"needed for {_TABLES:,} tables", "available", "tables at which it gives out"]
    for what, needed, available, unit in sorted(limits, key=lambda limit: limit[2] / limit[1]):
        tables = float(f"{_TABLES * available / needed:.2g}")
        yield [what, f"{needed:,.0f} {unit}", f"{available:,.0f}", f"{tables:,.0f}"]


def one_table(saved: Saved) -> Iterator[list[str]]:
    measured, plan = results.load(CACHE / "cluster.jsonl"), saved[NEEDED[0]]
    vcpus = settings.parameter("SparkMaxVcpus")
    hours = [f"hours on {count:,.0f} vCPUs" for count in (vcpus, _MANY_VCPUS)]
    yield ["100 TB", "MB/s for each vCPU", *hours, "EMR", f"jobs on {_MANY_VCPUS:,} vCPUs", "planning, in each job"]
    for (case, size), title, file_bytes in (
        (("medium", 1), "bin-pack files of 10 MB", 10e6),
        (("ranges", 3), "sort files of 512 MB", 512e6),
    ):
        job = measured[case, "tasks", size]
        # The job had two executors of one core. A vCPU is taken to have no more of a network than a worker has.
        rate = min(job.input_bytes / (2 * job.seconds) / prices.SLOWER_CORES, prices.NETWORK_BYTES_A_SECOND)
        total, files = _BYTES / rate / 3600, _BYTES / file_bytes
        usd = bill({prices.EMR_VCPU: total, prices.EMR_MEMORY: total * _GB_PER_VCPU})
        jobs = max(files / _PLANNED, total / _MANY_VCPUS / _JOB_HOURS, 1)
        planning = plan.seconds * prices.SLOWER_CORES * files / plan.input_files
        times = (f"{total / count:,.1f}" for count in (vcpus, _MANY_VCPUS))
        yield [title, f"{rate / 1e6:.0f}", *times, f"${usd:,.0f}", f"{jobs:,.0f}", f"{planning:,.0f} s"]
