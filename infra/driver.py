"""The Spark half of an icetender job.

    spark-submit driver.py RUN ATTEMPT RUNNER [ARGUMENT...]

It starts the Go runner, and carries out what the runner sends over a pipe, one JSON object a line. That is mostly
tasks, each of which starts the runner's executable on an executor. Iceberg's own procedures do the rest, on a draft
of the table that lives in memory. Nothing here commits to a catalog or builds SQL.
"""

from __future__ import annotations

import base64
import errno
import fcntl
import json
import os
import platform
import random
import struct
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext
from pyspark.sql import SparkSession

PROTOCOL = 3
# More than the requests that the runner has open at once.
THREADS = 4096
# How long a table is kept before it is loaded again, for the storage credentials that may come with it.
RELOAD_SECONDS = 300

# What a task gets of an executor's memory overhead unless the user sets that, and what the JVM keeps of it.
TASK_MIB, JVM_MIB = 1280, 384
# A frame's key and length, and the key of the last. The package spark/task describes them.
HEAD, HEAD_BYTES, LAST = ">iI", 8, -1


def attempt(setup: dict[str, Any], task: bytes, parcels: Iterable[bytes] = ()) -> Iterator[tuple[int, bytes]]:
    """Runs on an executor, and yields the frames of one process. That stops when its input closes, however we end."""
    process = start_task(setup)
    try:
        with suppress(BrokenPipeError):  # its exit status says more
            for bodies in (setup["access"], task), parcels:
                for body in bodies:
                    process.stdin.writelines([struct.pack(HEAD, 0, len(body)), body])
            process.stdin.write(struct.pack(HEAD, LAST, 0))
            process.stdin.flush()
        while len(head := process.stdout.read(HEAD_BYTES)) == HEAD_BYTES:
            key, size = struct.unpack(HEAD, head)
            if len(body := process.stdout.read(size)) < size:
                break
            yield key, body
            if key == LAST:
                return
    finally:
        process.stdout.close()
        with suppress(BrokenPipeError):
            process.stdin.close()
        status = process.wait()
    advice = "; if it was killed for memory, raise spark.executor.memoryOverhead" if status < 0 else ""
    raise RuntimeError(f"icetender's task ended with status {status} and no report{advice}")


def start_task(setup: dict[str, Any]) -> Any:
    context: Any = TaskContext.get()
    scratch = random.choice(os.environ.get("SPARK_LOCAL_DIRS", "").split(","))
    share = json.dumps({"memory": setup["memory"], "cores": context.cpus(), "scratch": scratch})
    environment = {**os.environ, "ICETENDER_SPARK_TASK": share, "GOMAXPROCS": str(context.cpus())}
    executable = SparkFiles.get(setup["executable"]) if setup["shipped"] else setup["executable"]
    try:
        process: Any = subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        raise RuntimeError(
            f"icetender's executable does not run on the executors, which are {platform.system()} on "
            f"{platform.machine()}; set spark.icetender.executable to the path of a build for those"
        ) from None
    # On Linux, a pipe can hold a whole parcel, so the two processes take turns less often.
    with suppress(OSError, AttributeError):
        for pipe in process.stdin, process.stdout:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
    return process


class Tasks:
    """Has the executors run the native engine."""

    def __init__(self, context: Any, executable: str) -> None:
        self.context, self.conf = context, context.getConf()
        other = self.conf.get("spark.icetender.executable")
        # A relative path is in an archive that every executor has unpacked.
        shipped = bool(other) or os.path.isabs(executable) and not is_local(self.conf)
        if shipped:
            context.addFile(os.path.abspath(other or executable))
            executable = os.path.basename(other or executable)
        memory = TASK_MIB
        if overhead := self.conf.get("spark.executor.memoryOverhead"):
            slots = context.defaultParallelism if is_local(self.conf) else slots_of(self.conf)
            memory = (mebibytes(overhead) - JVM_MIB) // slots
        self.setup = {"executable": executable, "shipped": shipped, "memory": memory << 20}

    def width(self) -> int:
        """Counts the executors that have been asked for, as well as those that are there."""
        counts = ["spark.executor.instances"]
        if self.conf.get("spark.dynamicAllocation.enabled", "").lower() == "true":
            counts.append("spark.dynamicAllocation.maxExecutors")
        executors = 0 if is_local(self.conf) else max(int(self.conf.get(key, "0")) for key in counts)
        present = int(self.context.defaultParallelism) // int(self.conf.get("spark.task.cpus", "1"))
        # Some clusters spell "no limit" as the largest integer.
        return max(1, present, executors * slots_of(self.conf) if executors < 10_000 else 0)

    def run(self, stage: dict[str, Any]) -> list[str]:
        # Secrets travel in the tasks' function. Spark would write the tasks' data, or a broadcast, to disks.
        setup = {**self.setup, "access": base64.b64decode(stage["access"])}
        tasks = [base64.b64decode(task) for task in stage["tasks"]]
        self.context.setJobDescription(stage["title"])
        frames = self.context.parallelize(tasks, len(tasks)).flatMap(lambda task: attempt(setup, task))
        reports = self.shuffle(setup, frames, stage) if "ranges" in stage else frames.values().collect()
        return [base64.b64encode(report).decode() for report in reports]

    def shuffle(self, setup: dict[str, Any], frames: Any, stage: dict[str, Any]) -> Any:
        """The first tasks' reports go through a partition of their own, after those of the ranges."""
        ranges, task = stage["ranges"], self.context.broadcast(base64.b64decode(stage["collect"]))

        def collect(index: int, received: Iterable[tuple[int, bytes]]) -> Iterable[bytes]:
            bodies = (body for _, body in received)
            return bodies if index == ranges else [report for _, report in attempt(setup, task.value, bodies)]

        shuffled = frames.partitionBy(ranges + 1, lambda key: ranges if key == LAST else key)
        try:
            return shuffled.mapPartitionsWithIndex(collect).collect()
        finally:
            # The next sort counts on the disk space. Failing to free it is no reason to lose this one.
            with suppress(Py4JJavaError):
                shuffled.cleanShuffleDependencies()
                task.destroy()


def is_local(conf: Any) -> bool:
    return str(conf.get("spark.master", "local")).partition("[")[0] == "local"


def slots_of(conf: Any) -> int:
    """How many tasks one executor runs at once."""
    return max(1, int(conf.get("spark.executor.cores", "1")) // int(conf.get("spark.task.cpus", "1")))


def mebibytes(size: str) -> int:
    jvm: Any = SparkContext._jvm
    return int(jvm.org.apache.spark.network.util.JavaUtils.byteStringAsMb(size))


class Rewriter:
    """Carries out requests. Spark starts with the first, so a job that rewrites nothing has no executors."""

    def __init__(self, executable: str) -> None:
        self.executable = executable
        self.spark: Any = None
        self.tasks: Tasks | None = None
        self.catalogs: dict[str, Any] = {}
        self.tables: dict[str, tuple[float, Any]] = {}
        self.loading = threading.Lock()

    def carry_out(self, request: dict[str, Any]) -> dict[str, Any]:
        with self.loading:
            self.spark = self.spark or start_spark()
            if request["name"] in ("width", "run_tasks"):
                tasks = self.tasks = self.tasks or Tasks(self.spark.sparkContext, self.executable)
        if request["name"] == "width":
            return {"width": tasks.width()}
        if request["name"] == "run_tasks":
            return {"reports": tasks.run(request["stage"])}
        return self.procedure(request)

    def procedure(self, request: dict[str, Any]) -> dict[str, Any]:
        """Returns the draft's rows, or its manifest list after one of Iceberg's actions."""
        with self.loading:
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


def with_room_for_tasks() -> SparkConf:
    """The submitted settings. Tasks run outside the JVM, and YARN and Kubernetes kill what outgrows its overhead."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    if not is_local(conf):
        factor = float(conf.get("spark.executor.memoryOverheadFactor", "0.1"))
        jvm = max(JVM_MIB, int(factor * mebibytes(conf.get("spark.executor.memory", "1g"))))
        conf.setIfMissing("spark.executor.memoryOverhead", f"{jvm + TASK_MIB * slots_of(conf)}m")
    return conf


def start_spark() -> Any:
    builder = (
        SparkSession.Builder()
        .config(conf=with_room_for_tasks())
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
        text = cause.toString()
        if cause.getClass().getSimpleName() == "PythonException":
            text = text.strip().rpartition("\n")[2]
        return {"error": text, "trace": str(error)}
    except Exception:
        return {"error": "Spark failed, and its JVM no longer answers"}


def serve(requests_in: int, replies_out: int, executable: str) -> None:
    """Answers the runner until it closes its end of the pipe."""
    rewriter = Rewriter(executable)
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
    serve(requests_in, replies_out, command[0])
    status = runner.wait()
    if status < 0:
        print(f"RunnerError: killed by signal {-status}; if for memory, raise spark.driver.memoryOverhead", flush=True)
    return 1 if status else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
