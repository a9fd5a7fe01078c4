"""What the trash adds to the bill: the difference between runs with and without it, and the storage."""

from __future__ import annotations

from collections.abc import Iterator

from bench import prices, settings
from bench.cases import CASES
from bench.prices import bill
from bench.results import Result, Saved

_CASES = ("trash-small", "trash-megabyte", "trash-medium")
BUCKETS = {"icetender-s3": "without versions", "s3-versioned": "with versions"}
NEEDED = [(case, who, 1.0) for case in _CASES for who in (*BUCKETS, "s3-no-trash")]

DAYS = 7


def _usd(result: Result) -> float:
    # Files that are packed pass through the worker. Those that S3 copies do not.
    packed = result.output["trash_bytes"] if not result.count("Copy") else 0
    seconds = max(prices.bounds(result.seconds, result.cpu, packed, settings.WORKER_MB).values())
    return seconds * bill(prices.worker_second(settings.WORKER_MB)) + bill(prices.requests(result))


def _added(saved: Saved, case: str, who: str, per: str = "deleted_bytes") -> float:
    """Lambda and requests, for each byte or file that is deleted."""
    result, without = saved[case, who, 1.0], saved[case, "s3-no-trash", 1.0]
    return (_usd(result) - _usd(without)) / result.output[per]


def storage(gigabytes: float) -> float:
    return bill({prices.S3_STORAGE: gigabytes * DAYS * 24 * 60 / prices.MINUTES_A_MONTH})


def per_file(saved: Saved) -> Iterator[list[str]]:
    yield ["work", *(f"Lambda and requests, {bucket}" for bucket in BUCKETS.values()), f"storage for {DAYS} days"]
    for case in _CASES:
        added = [_added(saved, case, who) * 1e9 for who in BUCKETS]
        yield [CASES[case].title, *(f"${usd:.5f}" for usd in (*added, storage(1)))]


def moving(saved: Saved, new: float, merged: float, metadata: float) -> list[float]:
    """For each kind of bucket. It takes gigabytes in files of 1 MB and in larger ones, and a number of tiny files."""
    return [
        new * 1e9 * _added(saved, "trash-megabyte", who)
        + merged * 1e9 * _added(saved, "trash-medium", who)
        + metadata * _added(saved, "trash-small", who, "deleted")
        for who in BUCKETS
    ]
