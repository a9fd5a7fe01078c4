"""The cost model's fixed inputs: list prices, and what is assumed of AWS because it cannot be measured here."""

from __future__ import annotations

from typing import NamedTuple

from bench import settings
from bench.results import READS, WRITES, Result


class Price(NamedTuple):
    """US dollars in us-east-1, with no free tier."""

    service: str
    usd: float
    per: int
    unit: str

    def __str__(self) -> str:
        digits = f"{self.usd:.10f}".rstrip("0").ljust(4, "0")
        return f"${digits} per {f'{self.per:,} ' if self.per > 1 else ''}{self.unit}"


Quantities = dict[Price, float]

_MILLION = 1_000_000

INVOCATION = Price("Lambda", 0.20, _MILLION, "invocations")
GB_SECOND = Price("Lambda", 0.0000133334, 1, "GB-second on arm64")
SCRATCH_SECOND = Price("Lambda", 0.0000000309, 1, "GB-second of scratch space past 512 MB")
READ_UNIT = Price("DynamoDB", 0.125, _MILLION, "read units")
WRITE_UNIT = Price("DynamoDB", 0.625, _MILLION, "write units")
QUEUE_REQUEST = Price("SQS", 0.50, _MILLION, "FIFO requests")
STANDARD_REQUEST = Price("SQS", 0.40, _MILLION, "standard requests")
S3_READ = Price("S3", 0.0004, 1_000, "GET or HEAD requests")
S3_WRITE = Price("S3", 0.005, 1_000, "PUT, POST or LIST requests")
S3_STORAGE = Price("S3", 0.023, 1, "GB-month")
CATALOG_CALL = Price("Glue catalog", 1.00, _MILLION, "requests")
EVENT = Price("EventBridge", 1.00, _MILLION, "custom events")
LOG_GB = Price("CloudWatch", 0.50, 1, "GB of logs")
ALARM = Price("CloudWatch", 0.10, 1, "metric that an alarm watches, a month")
METRIC = Price("CloudWatch", 0.30, 1, "custom metric, a month")
SECRET = Price("Secrets Manager", 0.40, 1, "secret, a month")
EMR_VCPU = Price("EMR Serverless", 0.042094, 1, "vCPU-hour on arm64")
EMR_MEMORY = Price("EMR Serverless", 0.004628, 1, "GB-hour of memory")
EMR_DISK = Price("EMR Serverless", 0.000111, 1, "GB-hour of extra disk")
DPU_HOUR = Price("Glue's optimizers", 0.44, 1, "DPU-hour, with a minimum of a minute")
TABLES_GB = Price("S3 Tables", 0.005, 1, "GB bin-packed")
TABLES_OBJECT = Price("S3 Tables", 0.002, 1_000, "objects compacted")
TABLES_STORAGE = Price("S3 Tables", 0.0265 - 0.023, 1, "GB-month over S3 Standard")

PRICES = [price for price in list(globals().values()) if isinstance(price, Price)]

MINUTES_A_MONTH = 730 * 60
MB_PER_VCPU = 1_769
SLOWER_CORES = 1.25
NETWORK_BYTES_A_SECOND = 625e6 / 8
CALL_SECONDS, CATALOG_SECONDS = 0.01, 0.05
OPEN_POLLS, POLL_SECONDS = 5, 20
LAMBDA_LOG_BYTES = 400
EVENT_REQUESTS = 2.1
LARGER_WORKER_MB = 3_008
GLUE_FILES, GLUE_DPUS = 100, 2

ASSUMPTIONS = {
    "a worker's CPU": f"one vCPU per {MB_PER_VCPU:,} MB, each {SLOWER_CORES} times slower than the benchmark's cores",
    "a worker's network": f"{NETWORK_BYTES_A_SECOND * 8 / 1e6:.0f} Mbit/s, Lambda's quota, in both directions at once",
    "a call": f"{CALL_SECONDS * 1000:.0f} ms to DynamoDB or SQS, {CATALOG_SECONDS * 1000:.0f} ms to the catalog",
    "a read": "one unit, or half of one for a query of the index",
    "a message": "three requests: send, receive and delete, none of them batched",
    "a Glue event": f"{EVENT_REQUESTS} requests to its queue: a send, a receive and a tenth of a delete",
    "polling": f"each event source mapping keeps {OPEN_POLLS} polls of {POLL_SECONDS} s open",
    "logs": f"the counted bytes, and {LAMBDA_LOG_BYTES} of Lambda's own for each invocation",
    "Glue's optimizer": f"runs at its default of {GLUE_FILES} files, on {GLUE_DPUS} DPUs, within its minimum minute",
}


def bill(quantities: Quantities) -> float:
    return sum(price.usd * quantity / price.per for price, quantity in quantities.items())


def requests(measured: Result) -> Quantities:
    """A measurement's requests to S3. Deleting is free."""
    return {S3_READ: measured.count(*READS), S3_WRITE: measured.count(*WRITES, "List")}


def worker_second(megabytes: float) -> Quantities:
    return {GB_SECOND: megabytes / 1024, SCRATCH_SECOND: (settings.SCRATCH_MB - 512) / 1024}


def bounds(seconds: float, cpu: float, moved: float, megabytes: float) -> dict[str, float]:
    """The least time that a worker needs for measured work, for each reason. `moved` is in bytes."""
    on_vcpus = cpu * SLOWER_CORES * MB_PER_VCPU / megabytes
    return {"CPU": on_vcpus, "network": moved / NETWORK_BYTES_A_SECOND, "measured time": seconds}
