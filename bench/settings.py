"""The stack's defaults, as the template and the source state them."""

from __future__ import annotations

import re

from bench.places import ROOT

_TEMPLATE = "template.yaml"


def number(file: str, pattern: str) -> float:
    found = re.search(pattern, (ROOT / file).read_text(), re.DOTALL)
    if not found:
        raise SystemExit(f"the cost model cannot find {pattern} in {file}")
    return float(found[1])


def parameter(name: str, field: str = "Default") -> float:
    return number(_TEMPLATE, rf"\n  {name}:.*?{field}: (\d+)")


WORKER_MB, SCRATCH_MB = parameter("WorkerMemoryMB"), parameter("WorkerScratchMB")
WORKER_TIMEOUT, FUNCTION_MB = parameter("Worker", "Timeout"), number(_TEMPLATE, r"Globals:.*?MemorySize: (\d+)")
EVENT_BATCH, EVENT_WINDOW = parameter("Commit", "BatchSize"), parameter("Commit", "WindowInSeconds")
MAPPINGS, ALARMED_METRICS = ((ROOT / _TEMPLATE).read_text().count(key) for key in ("BatchSize:", "MetricName:"))

HEARTBEAT = number("internal/control/control.go", r" Heartbeat: (\d+) \* time.Second")
YIELD_SECONDS = 60 * number("internal/control/worker/worker.go", r"yieldMargin = (\d+) \* time.Minute")
KEPT_RUNS = number("internal/control/state/runs.go", r"HistoryCount = (\d+)")
PURGE_EVERY = number("internal/control/supervisor/finish.go", r"purgeEvery = (\d+)")
SHARDS = number("internal/control/store/dynamo/dynamo.go", r"shards = (\d+)")
