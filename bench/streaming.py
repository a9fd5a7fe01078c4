"""The history of a table that a streaming writer commits to every minute."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from typing import Any

from pyiceberg.manifest import ManifestFile, write_manifest_list

from bench.history import ADDED, DATA, DELETED, History, snapshot_id
from bench.places import LONG_AGO
from bench.sources import Source

FIVE_DAYS, A_DAY = 7_200, 1_440
# The metadata file of a table with a day's more commits keeps the earlier version here.
YESTERDAY = "metadata/00000-00000000-0000-0000-0000-000000000000.metadata.json"


class Streaming(History):
    """Its snapshots have the summaries that Flink's sink writes, and so their real size."""

    _job = uuid.UUID(int=1).hex
    _totals = (0, 0, 0)
    _change = (0, 0, 0)
    _recent = False

    def append(self, sources: Sequence[Source], content: int = DATA) -> None:
        self._change = len(sources), sum(s.rows for s in sources), sum(s.size for s in sources)
        super().append(sources, content)

    def compact(self, files: int, into: Source) -> None:
        """Replaces the newest files, which must have a manifest each, as icetender would."""
        gone, self.live, self._manifests = self.live[-files:], self.live[:-files], self._manifests[:-files]
        self.live.append(self.link(into))
        self.tracked.add(self.live[-1].path)
        self._add_manifest([(ADDED, self.live[-1]), *((DELETED, file) for file in gone)], DATA)
        rows, size = sum(f.source.rows for f in gone), sum(f.source.size for f in gone)
        self._change = 1 - files, into.rows - rows, into.size - size
        self._commit("replace")

    def pad(self, snapshots: int) -> None:
        """Adds commits that share the last one's manifest list."""
        self._change = (0, 0, 0)
        while len(self._snapshots) < snapshots:
            self._describe("append", self._snapshots[-1]["manifest-list"])

    def resume(self, metadata: dict[str, Any], manifests: list[ManifestFile], first_name: int) -> None:
        """Goes on, at the present time, from what another writer has committed."""
        self._snapshots, self._manifests, self._names, self._recent = metadata["snapshots"], manifests, first_name, True
        summary = self._snapshots[-1]["summary"]
        files, rows, size = (int(summary[f"total-{what}"]) for what in ("data-files", "records", "files-size"))
        self._totals = files, rows, size

    def _commit(self, operation: str) -> None:
        sequence = len(self._snapshots) + 1
        own, parent = snapshot_id(sequence), self._snapshots[-1]["snapshot-id"] if self._snapshots else None
        path = f"metadata/snap-{own}-1-{uuid.uuid5(uuid.NAMESPACE_OID, str(own))}.avro"
        with write_manifest_list(2, self._output(path), own, parent, sequence, "deflate") as writer:
            writer.add_manifests(self._manifests[::-1])
        self.tracked.add(path)
        self._describe(operation, f"{self.location}/{path}")

    def _describe(self, operation: str, manifest_list: str) -> None:
        sequence = len(self._snapshots) + 1
        files, rows, size = (total + more for total, more in zip(self._totals, self._change, strict=True))
        self._totals = files, rows, size
        added = dict(zip(("added-data-files", "added-records", "added-files-size"), self._change, strict=True))
        summary = {
            "operation": operation,
            "flink.operator-id": self._job,
            "flink.job-id": self._job,
            "flink.max-committed-checkpoint-id": sequence,
            **(added if operation == "append" else {}),
            "changed-partition-count": 1,
            "total-records": rows,
            "total-files-size": size,
            "total-data-files": files,
            "total-delete-files": 0,
            "total-position-deletes": 0,
            "total-equality-deletes": 0,
            "iceberg-version": "Apache Iceberg 1.10.0 (commit 0000000000000000000000000000000000000000)",
        }
        self._snapshots.append(
            {
                "sequence-number": sequence,
                "snapshot-id": snapshot_id(sequence),
                **({"parent-snapshot-id": self._snapshots[-1]["snapshot-id"]} if self._snapshots else {}),
                "timestamp-ms": int(time.time() * 1000) if self._recent else (LONG_AGO + 60 * sequence) * 1000,
                "summary": {key: str(value) for key, value in summary.items()},
                "manifest-list": manifest_list,
                "schema-id": 0,
            }
        )
