"""Measurements. Each is saved as it finishes, so an interrupted run loses only the one under way."""

from __future__ import annotations

import json
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.places import CORES

_FORMAT = 2

READS, WRITES = ("Get", "Head"), ("Put", "Copy", "Create", "Upload", "Complete")


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{CORES} cores of {model[1] if model else platform.machine()}"


class Usage(NamedTuple):
    seconds: float
    cpu: float
    memory: int


@dataclass
class Result:
    case: str
    contender: str
    scale: float
    seconds: float
    cpu: float
    memory: int
    runs: int
    input_files: int
    input_bytes: int
    # What the check found: files and bytes for compaction; manifests; deleted. The contender scans has its times here.
    output: dict[str, float] = field(default_factory=dict)
    # Requests by operation, when the table was on S3.
    requests: dict[str, int] = field(default_factory=dict)
    # The times of the fastest run and the slowest. The other figures are the median run's.
    spread: tuple[float, float] = (0, 0)
    # In a stream, each run's seconds, CPU seconds and bytes read. The other times are then means, and requests sums.
    series: list[tuple[float, float, float]] = field(default_factory=list)
    machine: str = field(default_factory=_machine)

    def count(self, *operations: str) -> int:
        """How many requests were for operations whose names start like these."""
        return sum(count for name, count in self.requests.items() if name.startswith(operations))


Saved = dict[tuple[str, str, float], Result]


def save(path: Path, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as out:
        print(json.dumps({"format": _FORMAT, **asdict(result)}), file=out)


def load(path: Path) -> Saved:
    """The latest measurement of each case, contender and scale."""
    if not path.exists():
        raise SystemExit(f"run `make bench` first: {path} does not exist")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    results = [Result(**line) for line in lines if line.pop("format") == _FORMAT]
    return {(result.case, result.contender, result.scale): result for result in results}
