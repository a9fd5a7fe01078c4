"""The Spark contender: Iceberg's procedures in local mode, given every core."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from bench.cases import COMPACTION, EXPIRY, MANIFESTS, ORPHANS
from bench.places import CORES, ROOT, TOOLS
from bench.results import Usage
from bench.table import CATALOG, NAME, NAMESPACE, Table

_SETTINGS = {
    "spark.master": f"local[{CORES}]",
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.driver.extraClassPath": f"{TOOLS}/spark/jars/*",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalogImplementation": "in-memory",
    "spark.sql.shuffle.partitions": str(CORES),
}


def environment() -> dict[str, str]:
    return os.environ | {
        "SPARK_HOME": f"{TOOLS}/spark/home",
        "JAVA_HOME": f"{TOOLS}/spark/java",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }


def statement(table: Table, cores: int = CORES) -> str:
    # One file group is written by one task, so a small table would leave all cores but one idle.
    group = min(int(table.facts["bytes"] / cores * 1.03), 100 << 30)
    options = f"'max-file-group-size-bytes', '{group}', 'min-input-files', '2'"
    case, strategy = table.case, ""
    if case.order:
        # A sort has one group, and a task for each file that it writes.
        order, target = ", ".join(case.order), case.target or group
        strategy = f", strategy => 'sort', sort_order => '{order if case.strategy == 'sort' else f'zorder({order})'}'"
        options = f"'target-file-size-bytes', '{target}', 'rewrite-all', 'true'"
    procedure, arguments = {
        COMPACTION: ("rewrite_data_files", f"{strategy}, options => map({options})"),
        MANIFESTS: ("rewrite_manifests", ""),
        EXPIRY: ("expire_snapshots", ""),
        ORPHANS: ("remove_orphan_files", ""),
    }[table.case.work]
    return f"CALL {CATALOG}.system.{procedure}(table => '{NAMESPACE}.{NAME}'{arguments})"


class Session:
    """The first call is timed from the launch, as a whole job. Later calls find the session warm."""

    def __init__(self, table: Table, settings: dict[str, str] | None = None) -> None:
        self._table, self._settings = table, _SETTINGS | (settings or {})
        self._log = table.home / "spark.log"
        self._process: subprocess.Popen[str] | None = None

    def call(self) -> Usage:
        started, cpu = time.perf_counter(), self._usage()[0]
        self.execute(statement(self._table))
        seconds, (cpu_after, memory) = time.perf_counter() - started, self._usage()
        return Usage(seconds, cpu_after - cpu, memory)

    def execute(self, sql: str) -> None:
        process = self._process = self._process or self._launch()
        assert process.stdin and process.stdout
        print(sql, file=process.stdin, flush=True)
        if "finished\n" not in iter(process.stdout.readline, ""):
            raise RuntimeError(f"Spark failed: see {self._log}")

    def close(self) -> None:
        if self._process:
            self._process.communicate()

    def _launch(self) -> subprocess.Popen[str]:
        catalog = f"spark.sql.catalog.{CATALOG}"
        settings = self._settings | {
            catalog: "org.apache.iceberg.spark.SparkCatalog",
            f"{catalog}.type": "jdbc",
            f"{catalog}.uri": f"jdbc:sqlite:{self._table.catalog}",
            f"{catalog}.warehouse": self._table.warehouse,
            # Its check for the catalog's tables leaves SQLite locked.
            f"{catalog}.jdbc.init-catalog-tables": "false",
            f"{catalog}.cache-enabled": "false",
        }
        command = [sys.executable, f"{ROOT}/bench/spark_session.py", json.dumps(settings)]
        with self._log.open("w") as log:
            pipe = subprocess.PIPE
            return subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=environment(), cwd=self._table.home
            )

    def _usage(self) -> tuple[float, int]:
        """The JVM's CPU seconds so far, and its peak memory. Its Python driver is not counted."""
        if not self._process:
            return 0, 0
        driver = self._process.pid
        proc = Path("/proc", Path(f"/proc/{driver}/task/{driver}/children").read_text().split()[0])
        ticks = (proc / "stat").read_text().rpartition(")")[2].split()[11:15]
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(status["VmHWM"].split()[0]) * 1024
