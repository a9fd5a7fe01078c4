"""Measures commit-triggered runs in a warm `icetender serve`, on a table that a streaming writer keeps adding to."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import read_manifest_list

from bench import check, s3
from bench.cases import MEGABYTE
from bench.history import ABSENT
from bench.places import BINARY
from bench.results import Usage
from bench.streaming import Streaming
from bench.table import BUCKET, CATALOG, NAME, NAMESPACE, Table

_SECRET = "bench-webhook-secret-0123456789abcdef"
# The runs go on until one has written a file that is no longer small, so that they include every later merge.
_FINISHED_BYTES = 384 << 20


class Run(NamedTuple):
    usage: Usage
    requests: Counter[str]
    figures: dict[str, int]


class _Writer:
    """Commits through S3 and the catalog's table."""

    def __init__(self, table: Table, endpoint: str) -> None:
        self._table, self._endpoint, self._staging = table, endpoint, table.home / "staging"
        self.sources: list[str] = []
        self.metadata_bytes = 0

    def _request(self, location: str, data: bytes | None = None) -> bytes:
        url = f"{self._endpoint}/{location.removeprefix('s3://')}"
        with urllib.request.urlopen(urllib.request.Request(url, data, method="PUT" if data else "GET")) as answer:
            return bytes(answer.read())

    def append(self, commits: int) -> None:
        table, recipe = self._table, self._table.case.recipe
        shutil.rmtree(self._staging, ignore_errors=True)
        history = Streaming(self._staging, table.location, False, recipe.shape)
        (self._staging / "data").mkdir()
        metadata = json.loads(self._request(table.metadata_location()))
        (listed := table.home / "list.avro").write_bytes(self._request(metadata["snapshots"][-1]["manifest-list"]))
        manifests = list(read_manifest_list(PyArrowFileIO().new_input(str(listed))))
        history.resume(metadata, manifests[::-1], 10**9 + len(self.sources))
        for _ in range(commits):
            history.append([source := MEGABYTE[len(self.sources)]])
            self.sources.append(str(source.path))
        name = f"metadata/{len(metadata['snapshots']):05}-writer.metadata.json"
        history.finish(name)
        self.metadata_bytes = (self._staging / name).stat().st_size
        files = [path for path in self._staging.rglob("*") if path.is_file()]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self._upload, files))
        table.point_at(name)

    def _upload(self, path: Path) -> None:
        self._request(f"s3://{BUCKET}/{NAME}/{path.relative_to(self._staging)}", path.read_bytes())


class _Serve:
    def __init__(self, table: Table, pid: int, log: IO[str]) -> None:
        self._table, self._pid, self._log = table, pid, log
        self._address = self._logged("serving")["address"]

    def _logged(self, message: str) -> dict[str, Any]:
        for line in self._log:
            if (record := json.loads(line))["msg"] == message:
                return dict(record)
        raise RuntimeError("icetender serve has stopped")

    def _cpu(self) -> float:
        ticks = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def run(self, server: s3.Server) -> Run:
        requests, cpu = Counter(server.requests()), self._cpu()
        body = json.dumps({"namespace": [NAMESPACE], "table": NAME}).encode()
        headers = {"Authorization": f"Bearer {_SECRET}", "Content-Type": "application/json"}
        event = urllib.request.Request(f"http://{self._address}/v1/commits/{CATALOG}", body, headers)
        began = time.monotonic()
        urllib.request.urlopen(event).close()
        finished, seconds = self._logged("run finished"), time.monotonic() - began
        cpu, requests = self._cpu() - cpu, Counter(server.requests()) - requests
        show = [str(BINARY), "show", finished["run"], "--config", str(self._table.config), "--json"]
        run = json.loads(subprocess.run(show, capture_output=True, check=True).stdout)
        (step,) = run["steps"]
        if step["outcome"] != "done":
            raise check.WrongResult(f"icetender's step ended as {step['outcome']}: {step['reason']}")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._pid}/status").read_text())
        figures = step["figures"] | {"commits": step["after"]["snapshots"] - step["before"]["snapshots"]}
        return Run(Usage(seconds, cpu, int(peak[0]) << 10), requests, figures)


@contextmanager
def _serve(table: Table) -> Iterator[_Serve]:
    config = json.loads(table.config.read_text())
    config["policies"][0] |= {"commitTrigger": True, "minInterval": "0s"}
    table.config.write_text(json.dumps(config))
    command = [str(BINARY), "serve", "--config", str(table.config), "--listen", "127.0.0.1:0", "--json"]
    environment = os.environ | s3.CREDENTIALS | {"ICETENDER_WEBHOOK_SECRET": _SECRET}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stderr
        try:
            yield _Serve(table, process.pid, process.stderr)
        finally:
            process.terminate()


def follow(table: Table) -> tuple[list[Run], dict[str, float]]:
    """Returns every run but the first, which reads the whole table, and figures on them. The table must be fresh."""
    runs: list[Run] = []
    with s3.serve(table.folder.parent, False) as server:
        table.refresh(server.endpoint)
        writer = _Writer(table, server.endpoint)
        with _serve(table) as serve:
            while not runs or runs[-1].figures["bytesWritten"] < _FINISHED_BYTES:
                writer.append(table.case.interval)
                runs.append(serve.run(server))
    written = [path for path in check.head_of(table).data if f"/{ABSENT}/" not in path]
    digests = [check.digest_of_files(table, files) for files in (written, writer.sources)]
    if digests[0] != digests[1]:
        raise check.WrongResult("the rows changed")
    first, runs = runs[0], runs[1:]
    figures: dict[str, float] = {
        key: sum(run.figures[key] for run in runs) / len(runs) for key in ("bytesRewritten", "bytesWritten", "commits")
    }
    ingested = sum(map(os.path.getsize, writer.sources[table.case.interval :])) / len(runs)
    return runs, figures | {"ingested": ingested, "metadata": writer.metadata_bytes, "first_cpu": first.usage.cpu}
