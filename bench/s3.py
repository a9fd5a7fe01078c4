"""Starts slows3, the local S3 that adds 20 ms to each request."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.places import ROOT

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "bench", "AWS_EC2_METADATA_DISABLED": "true"}


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self._questions, self._answers = process.stdin, process.stdout
        self.endpoint = self._answers.readline().strip()
        if not self.endpoint:
            raise RuntimeError("slows3 did not start")

    def requests(self) -> dict[str, int]:
        print(file=self._questions, flush=True)
        return dict(json.loads(self._answers.readline()))


@contextmanager
def serve(folder: Path, versioned: bool) -> Iterator[Server]:
    """On leaving, the folder holds what the bucket held."""
    command = [f"{ROOT}/bin/slows3", "-folder", str(folder), f"-versioned={versioned}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Server(process)
