"""The control plane's calls, as the stack's budget test has counted them on the real adapters."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import prices, settings
from bench.prices import Quantities

_HAPPENINGS = {
    "idle": "an idle minute, with any number of tables",
    "coalesced": "a batch of commits to a table whose trigger is pending",
    "mark": "the first commit within `minInterval`",
    "enqueue": "a commit that queues a run",
    "run": "a run of two steps, one of which merges ten new files",
    "unchanged": "a run that finds no new commits",
    "heartbeat": "a heartbeat",
}


class Calls(NamedTuple):
    """The fields are those of localstack/meter_test.go."""

    invocations: int
    reads: int
    lookups: int
    writes: int
    units: int
    index_units: int
    sends: int
    events: int
    catalog: int
    gets: int
    puts: int
    log_bytes: int
    link_checks: int

    def seconds(self) -> float:
        own = self.reads + self.lookups / settings.SHARDS + self.writes + self.sends + self.events
        return own * prices.CALL_SECONDS + self.catalog * prices.CATALOG_SECONDS

    def billed(self, megabytes: float = settings.FUNCTION_MB, invocations: float | None = None) -> Quantities:
        """It leaves out S3's requests, which the benchmarks count."""
        invocations = self.invocations if invocations is None else invocations
        return {
            prices.INVOCATION: invocations,
            prices.GB_SECOND: self.seconds() * megabytes / 1024,
            prices.LOG_GB: (self.log_bytes + invocations * prices.LAMBDA_LOG_BYTES) / 1e9,
            prices.READ_UNIT: self.reads + self.lookups / 2,
            prices.WRITE_UNIT: self.units + self.index_units,
            prices.QUEUE_REQUEST: 3 * self.sends,
            prices.EVENT: self.events,
            prices.CATALOG_CALL: self.catalog,
        }


Counted = dict[str, Calls]


def load(path: Path) -> Counted:
    return {name: Calls(**counts) for name, counts in json.loads(path.read_text()).items()}


def table(counted: Counted) -> Iterator[list[str]]:
    dynamo = ["reads", "index queries", "writes", "write units", "index units"]
    yield ["counted", "invocations", *dynamo, "messages", "events", "catalog calls", "S3 reads", "S3 writes"]
    yield from ([title, *map(str, counted[name][:11])] for name, title in _HAPPENINGS.items())
