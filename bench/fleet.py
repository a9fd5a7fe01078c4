"""The monthly bill for many tables that a streaming writer each commits to every minute."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bench import prices, settings, trash_cost
from bench.calls import Counted
from bench.cases import CASES
from bench.prices import MINUTES_A_MONTH, Price, Quantities, bill
from bench.results import Result, Saved

TABLES = 1_000
COMMITS, DAYS = TABLES * MINUTES_A_MONTH, TABLES * MINUTES_A_MONTH / 1_440
NEEDED = [
    *((case, "stream-s3", 1.0) for case in ("stream", "stream-hourly")),
    *(("stream-day", who, 1.0) for who in ("expiry-s3", "index-s3")),
]


def _total(*parts: tuple[float, Quantities]) -> Quantities:
    total: Counter[Price] = Counter()
    for times, quantities in parts:
        total.update({price: times * quantity for price, quantity in quantities.items()})
    return dict(total)


def idle(counted: Counted) -> dict[str, Quantities]:
    polls = settings.MAPPINGS * prices.OPEN_POLLS * MINUTES_A_MONTH * 60 / prices.POLL_SECONDS
    return {
        f"Lambda polling {settings.MAPPINGS} queues": {prices.QUEUE_REQUEST: polls},
        f"alarms on {settings.ALARMED_METRICS} metrics": {prices.ALARM: settings.ALARMED_METRICS},
        "the metrics `Ticks` and `Reconciles`": {prices.METRIC: 2},
        "the webhook's secret": {prices.SECRET: 1},
        "`tick` and `reconcile` each minute, with their reads and logs": _total(
            (MINUTES_A_MONTH, counted["idle"].billed())
        ),
    }


class Month(NamedTuple):
    """The fleet's compaction, if each table goes as one measured stream did."""

    stream: Result
    counted: Counted
    megabytes: float = settings.WORKER_MB

    @property
    def interval(self) -> int:
        return CASES[self.stream.case].interval

    @property
    def runs(self) -> float:
        return COMMITS / self.interval

    def _seconds(self) -> list[float]:
        return [max(prices.bounds(*run, self.megabytes).values()) for run in self.stream.series]

    def busy_workers(self) -> float:
        seconds = sum(self._seconds()) / self.stream.runs + self.counted["run"].seconds()
        return self.runs * seconds / (MINUTES_A_MONTH * 60)

    def _events(self) -> Quantities:
        # Each run's own commit raises an event too. No two events of a table are taken to share a batch.
        events, calls = COMMITS + self.runs, self.counted
        batch = min(settings.EVENT_BATCH, events / MINUTES_A_MONTH / 60 * settings.EVENT_WINDOW / prices.OPEN_POLLS)
        return _total(
            (events, {prices.STANDARD_REQUEST: prices.EVENT_REQUESTS}),
            (events - 2 * self.runs, calls["coalesced"].billed(invocations=1 / batch)),
            *((self.runs, calls[first].billed(invocations=1 / batch)) for first in ("mark", "enqueue")),
        )

    def parts(self) -> dict[str, Quantities]:
        periods, seconds = self.runs / self.stream.runs, self._seconds()
        beats = periods * sum(took // settings.HEARTBEAT for took in seconds)
        # A purge reads the whole history, of a KB for each run, and deletes from the table and its index.
        purged = (settings.KEPT_RUNS + settings.PURGE_EVERY) / settings.PURGE_EVERY / 4
        purge = _total((1, {prices.READ_UNIT: purged, prices.WRITE_UNIT: 2}), (prices.CALL_SECONDS, self._worker()))
        return {
            "commit events": self._events(),
            "starting, recording and announcing runs": _total((self.runs, self.counted["run"].billed(self.megabytes))),
            "heartbeats": _total((beats, self.counted["heartbeat"].billed(0))),
            "purging the history of runs": _total((self.runs, purge)),
            "merging: S3's requests": _total((periods, prices.requests(self.stream))),
            "merging: the worker's time": _total((periods * sum(seconds), self._worker())),
            "the idle stack, and two more metrics": _total(
                *((1, part) for part in idle(self.counted).values()), (1, {prices.METRIC: 2})
            ),
        }

    def _worker(self) -> Quantities:
        return prices.worker_second(self.megabytes)


def s3_tables() -> float:
    return bill({prices.TABLES_GB: COMMITS / 1_000, prices.TABLES_OBJECT: COMMITS})


def compaction(saved: Saved, counted: Counted) -> Iterator[list[str]]:
    often, hourly = (saved[key] for key in NEEDED[:2])
    months = [Month(often, counted), Month(hourly, counted), Month(often, counted, prices.LARGER_WORKER_MB)]
    parts = [month.parts() for month in months]
    totals = [_total(*((1, part) for part in some.values())) for some in parts]
    yield ["compaction, a month", *(f"every {m.interval} minutes, {m.megabytes:,.0f} MB" for m in months)]
    yield from ([name, *(f"${bill(some[name]):,.0f}" for some in parts)] for name in parts[0])
    yield ["**in all**", *(f"**${bill(total):,.0f}**" for total in totals)]
    yield ["of which Lambda's time", *(f"${bill({prices.GB_SECOND: t[prices.GB_SECOND]}):,.0f}" for t in totals)]
    yield ["icetender / S3 Tables", *(f"{bill(total) / s3_tables():.0%}" for total in totals)]
    yield ["workers busy, on average", *(f"{month.busy_workers():.1f}" for month in months)]


def daily_seconds(measured: Result) -> float:
    return max(prices.bounds(measured.seconds, measured.cpu, 0, settings.WORKER_MB).values())


def deleting(saved: Saved, counted: Counted) -> Iterator[list[str]]:
    """A nightly expiry of every table, after compaction at the default interval."""
    stream, _, expiry, index = (saved[key] for key in NEEDED)

    def daily(measured: Result, *calls: tuple[float, Quantities]) -> float:
        seconds = daily_seconds(measured)
        beats = (seconds // settings.HEARTBEAT, counted["heartbeat"].billed(0))
        worker = (seconds, prices.worker_second(settings.WORKER_MB))
        return DAYS * bill(_total((1, prices.requests(measured)), worker, beats, *calls))

    rewrites = stream.output["bytesRewritten"] / stream.output["ingested"]
    gigabytes, metadata = COMMITS / 1_000, DAYS * expiry.output["deleted_metadata"]
    run = [(1, counted["enqueue"].billed()), (1, counted["run"].billed(settings.WORKER_MB))]
    lines = {
        "snapshot expiry": [daily(expiry, *run)] * 2,
        "the ownership index": [daily(index, (1, {prices.CATALOG_CALL: 1}))] * 2,
        "the trash: Lambda and requests": trash_cost.moving(saved, gigabytes, gigabytes * (rewrites - 1), metadata),
        f"the trash: storage for {trash_cost.DAYS} days": [trash_cost.storage(gigabytes * rewrites)] * 2,
    }
    yield ["deleting, a month", *(f"bucket {bucket}" for bucket in trash_cost.BUCKETS.values())]
    yield from ([name, *(f"${usd:,.0f}" for usd in amounts)] for name, amounts in lines.items())
    yield ["**in all**", *(f"**${sum(column):,.0f}**" for column in zip(*lines.values(), strict=True))]


def peers() -> Iterator[list[str]]:
    glue = bill({prices.DPU_HOUR: COMMITS / prices.GLUE_FILES * prices.GLUE_DPUS / 60})
    storage = bill({prices.TABLES_STORAGE: COMMITS / 1_000})
    yield ["for comparison", "a month"]
    yield [f"Glue's optimizer, every {prices.GLUE_FILES} minutes", f"**${glue:,.0f}**"]
    yield ["S3 Tables' compaction, if it rewrites each byte only once", f"**${s3_tables():,.0f}**"]
    yield ["S3 Tables' higher storage price, for each month of data kept", f"${storage:,.0f}"]
