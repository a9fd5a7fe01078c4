"""What the trash adds to the bill: the difference between runs with and without it, and the storage."""

from __future__ import annotations

from collections.abc import Iterator

from bench import prices
from bench.cases import CASES
from bench.prices import bill
from bench.results import Result

Saved = dict[tuple[str, str, float], Result]

_CASES = ("trash-small", "trash-megabyte", "trash-medium")
_BUCKETS = {"icetender-s3": "without versions", "s3-versioned": "with versions"}
NEEDED = [(case, who, 1.0) for case in _CASES for who in (*_BUCKETS, "s3-no-trash")]

_DAYS = 7
_MONTHS_KEPT = _DAYS * 24 * 60 / prices.MINUTES_A_MONTH


def _usd(result: Result, megabytes: float) -> float:
    # Files that are packed pass through the worker. Those that S3 copies do not.
    packed = result.output["trash_bytes"] if not result.count("Copy") else 0
    cpu = result.cpu * prices.SLOWER_CORES * prices.MB_PER_VCPU / megabytes
    seconds = max(result.seconds, cpu, packed / prices.NETWORK_BYTES_A_SECOND)
    return bill({prices.GB_SECOND: seconds * megabytes / 1024}) + prices.requests(result)


def _added(saved: Saved, case: str, who: str, megabytes: float) -> float:
    """Lambda and requests, for each gigabyte that is deleted."""
    result, without = saved[case, who, 1.0], saved[case, "s3-no-trash", 1.0]
    return (_usd(result, megabytes) - _usd(without, megabytes)) / (result.output["deleted_bytes"] / 1e9)


def per_file(saved: Saved, megabytes: float) -> Iterator[list[str]]:
    yield ["work", *(f"Lambda and requests, {bucket}" for bucket in _BUCKETS.values()), f"storage for {_DAYS} days"]
    for case in _CASES:
        added = [_added(saved, case, who, megabytes) for who in _BUCKETS]
        yield [CASES[case].title, *(f"${usd:.5f}" for usd in (*added, bill({prices.S3_STORAGE: _MONTHS_KEPT})))]


def fleet(saved: Saved, megabytes: float, files: float, merges_again: int) -> Iterator[list[str]]:
    """Each file of 1 MB is replaced once, and its rows so many times more in files that are priced as of 10 MB."""
    gigabytes = files / 1_000
    storage = bill({prices.S3_STORAGE: gigabytes * (1 + merges_again) * _MONTHS_KEPT})
    moving = [
        gigabytes * _added(saved, "trash-megabyte", who, megabytes)
        + gigabytes * merges_again * _added(saved, "trash-medium", who, megabytes)
        for who in _BUCKETS
    ]
    yield ["the trash, a month", *(f"bucket {bucket}" for bucket in _BUCKETS.values())]
    yield ["Lambda and requests", *(f"${usd:,.0f}" for usd in moving)]
    yield [f"storage for {_DAYS} days", *(f"${storage:,.0f}" for _ in moving)]
    yield ["**in all**", *(f"**${usd + storage:,.0f}**" for usd in moving)]
