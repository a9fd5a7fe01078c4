"""The Spark half of an icetender job.

    spark-submit driver.py RUN ATTEMPT RUNNER [ARGUMENT...]

It starts the Go runner, and carries out the rewrites that the runner sends over a pipe, one JSON object a line.
Each runs on a draft of the table that lives in memory. Nothing here commits to a catalog or builds SQL.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark.sql import SparkSession

PROTOCOL = 2
# The most rewrites that Spark is given at once.
THREADS = 64
# How long a table is kept before it is loaded again, for the storage credentials that may come with it.
RELOAD_SECONDS = 300


class Rewriter:
    """Runs Iceberg's Spark actions. Spark starts with the first, so a job that rewrites nothing has no executors."""

    def __init__(self) -> None:
        self.spark: Any = None
        self.catalogs: dict[str, Any] = {}
        self.tables: dict[str, tuple[float, Any]] = {}
        self.loading = threading.Lock()

    def carry_out(self, request: dict[str, Any]) -> dict[str, Any]:
        """Returns the draft's rows, or its manifest list after an action."""
        with self.loading:
            self.spark = self.spark or start_spark()
            table = self.table(request["catalog"], request["path"])
        # Iceberg's threads inherit their session from this one.
        self.spark._jvm.SparkSession.setActiveSession(self.spark._jsparkSession)
        draft = self.draft(table, request["draft"])
        if request["name"] == "count_rows":
            return {"rows": self.count(draft)}
        actions = self.spark._jvm.org.apache.iceberg.spark.actions.SparkActions.get(self.spark._jsparkSession)
        if request["name"] == "rewrite_manifests":
            action = actions.rewriteManifests(draft)
        elif request["strategy"] == "zorder":
            action = actions.rewriteDataFiles(draft).zOrder(self.strings(request["columns"]))
        elif request["strategy"] == "sort":
            action = actions.rewriteDataFiles(draft).sort()
        else:
            action = actions.rewriteDataFiles(draft).binPack()
        action.options(request.get("options", {})).execute()
        return {"manifestList": str(draft.currentSnapshot().manifestListLocation())}

    def count(self, draft: Any) -> int:
        """Reads one column, and those that the deletes need, in the driver's JVM and without Spark."""
        iceberg = self.spark._jvm.org.apache.iceberg
        first = iceberg.Schema([draft.schema().columns().get(0)])
        records = iceberg.data.IcebergGenerics.read(draft).project(first).build()
        try:
            return int(iceberg.relocated.com.google.common.collect.Streams.stream(records).count())
        finally:
            records.close()

    def draft(self, table: Any, metadata: str) -> Any:
        """A table with the runner's metadata and the real table's storage, in a transaction that never commits."""
        iceberg = self.spark._jvm.org.apache.iceberg
        operations = table.newTransaction().table().operations()
        operations.commit(operations.current(), iceberg.TableMetadataParser.fromJson(metadata))
        return iceberg.BaseTable(operations, table.name())

    def table(self, catalog: dict[str, Any], path: list[str]) -> Any:
        """Only its storage is used, so one load serves many rewrites."""
        key = json.dumps([catalog, path], sort_keys=True)
        if key not in self.tables or time.monotonic() - self.tables[key][0] > RELOAD_SECONDS:
            identifier = self.spark._jvm.org.apache.iceberg.catalog.TableIdentifier.of(self.strings(path))
            self.tables[key] = time.monotonic(), self.catalog(catalog).loadTable(identifier)
        return self.tables[key][1]

    def catalog(self, settings: dict[str, Any]) -> Any:
        # The properties stay out of Spark's configuration, which is copied to its event log and its UI.
        key = json.dumps(settings, sort_keys=True)
        if key not in self.catalogs:
            jvm = self.spark._jvm
            if "jdbcDriver" in settings:
                load_driver(jvm, settings["jdbcDriver"])
            for name, value in settings.get("system", {}).items():
                jvm.System.setProperty(name, value)
            self.catalogs[key] = jvm.org.apache.iceberg.CatalogUtil.buildIcebergCatalog(
                settings["name"], settings["properties"], self.spark._jsc.hadoopConfiguration()
            )
        return self.catalogs[key]

    def strings(self, values: list[str]) -> Any:
        array = self.spark.sparkContext._gateway.new_array(self.spark._jvm.String, len(values))
        array[:] = values
        return array

    def interrupt(self) -> None:
        if self.spark is not None:
            self.spark.sparkContext.cancelAllJobs()

    def close(self) -> None:
        if self.spark is not None:
            self.spark.stop()


def load_driver(jvm: Any, name: str) -> None:
    try:
        jvm.Class.forName(name, True, jvm.Thread.currentThread().getContextClassLoader())
    except Py4JJavaError:
        raise LookupError(
            f"Spark lacks the catalog's JDBC driver, {name}: add its jar to ICETENDER_SPARK_JARS"
        ) from None


def start_spark() -> Any:
    builder = (
        SparkSession.Builder()
        .appName("icetender")
        .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        .config("spark.sql.catalogImplementation", "in-memory")
        .config("spark.sql.caseSensitive", "true")
        .config("spark.sql.session.timeZone", "UTC")
        # Sorting samples rows as Java objects, and the older classes shift dates before 1582.
        .config("spark.sql.datetime.java8API.enabled", "true")
    )
    spark: Any = builder.getOrCreate()
    spark.sparkContext.setLogLevel("WARN")
    # On a disk, Hadoop would leave a checksum file beside each of the table's.
    spark._jvm.org.apache.hadoop.fs.FileSystem.getLocal(spark._jsc.hadoopConfiguration()).setWriteChecksum(False)
    return spark


def answer(rewriter: Rewriter, request: dict[str, Any]) -> dict[str, Any]:
    """Errors go to the runner and not to the log, since only the runner knows which secrets to mask."""
    try:
        return rewriter.carry_out(request)
    except Py4JJavaError as error:
        return describe(error)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}


def describe(error: Py4JJavaError) -> dict[str, str]:
    try:
        cause = error.java_exception
        while cause.getCause() is not None:
            cause = cause.getCause()
        return {"error": cause.toString(), "trace": str(error)}
    except Exception:
        return {"error": "Spark failed, and its JVM no longer answers"}


def serve(requests_in: int, replies_out: int) -> None:
    """Answers the runner until it closes its end of the pipe."""
    rewriter = Rewriter()
    with open(requests_in, encoding="utf-8") as requests, open(replies_out, "w", encoding="utf-8") as replies:
        replying = threading.Lock()

        def carry_out(request: dict[str, Any]) -> None:
            reply = {"id": request["id"], **answer(rewriter, request)}
            with replying:
                print(json.dumps(reply), file=replies, flush=True)

        workers = ThreadPoolExecutor(max_workers=THREADS)
        for line in requests:
            request = json.loads(line)
            if request.get("interrupt"):
                rewriter.interrupt()
            else:
                workers.submit(carry_out, request)
        rewriter.close()
        workers.shutdown(cancel_futures=True)


def main(run: str, attempt: str, *command: str) -> int:
    requests_in, requests_out = os.pipe()
    replies_in, replies_out = os.pipe()
    job = {"protocol": PROTOCOL, "run": run, "attempt": int(attempt), "requests": requests_out, "replies": replies_in}
    runner = subprocess.Popen(
        command, env={**os.environ, "ICETENDER_SPARK_JOB": json.dumps(job)}, pass_fds=(requests_out, replies_in)
    )
    os.close(requests_out)
    os.close(replies_in)
    serve(requests_in, replies_out)
    status = runner.wait()
    if status < 0:
        print(f"RunnerError: killed by signal {-status}; if for memory, raise spark.driver.memoryOverhead", flush=True)
    return 1 if status else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
