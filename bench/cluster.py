"""icetender's Spark tasks against rewrite_data_files, on one standalone cluster. docs/spark.md has the method."""

from __future__ import annotations

import argparse
import bisect
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from bench import check, contenders, docs, results, spark
from bench.cases import CASES
from bench.places import BINARY, CACHE, TOOLS
from bench.results import Result, Usage
from bench.table import CATALOG, NAME, NAMESPACE, Table

_RESULTS, _HOME = CACHE / "cluster.jsonl", CACHE / "cluster"

# At the default target size the sort makes one file, and so is one task. With small files it is divided by key range.
_RANGES = replace(CASES["sort"], name="ranges", title="sort 18 M rows into files of 16 MiB", target=16 << 20)
_CASES = {case.name: (case, scale) for case, scale in ((CASES["medium"], 1), (CASES["sort"], 1), (_RANGES, 3))}

# The number of executors that each has.
_CONTENDERS = {"tasks": 2, "one-executor": 1, "procedure": 2}
_TASK_RUNS = 3


class Meter:
    """The CPU time of the whole machine, so that no short process and no work of the kernel's is missed."""

    def __init__(self) -> None:
        self._samples, self._stopped = [self._sample()], threading.Event()
        threading.Thread(target=self._watch).start()

    @staticmethod
    def _sample() -> tuple[float, float]:
        with open("/proc/stat") as stat:
            user, nice, system, _, _, hard, soft = map(int, stat.readline().split()[1:8])
        return time.time(), (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")

    def _watch(self) -> None:
        while not self._stopped.wait(0.02):
            self._samples.append(self._sample())

    def between(self, start: float, end: float) -> Usage:
        samples = [*self._samples, self._sample()]
        before, after = (samples[bisect.bisect(samples, (moment,))][1] for moment in (start, end))
        return Usage(end - start, after - before, 0)

    def close(self) -> None:
        self._stopped.set()


@contextmanager
def _cluster() -> Iterator[str]:
    """Yields the master of two workers, each of which is tied to one core."""
    shutil.rmtree(_HOME, ignore_errors=True)
    _HOME.mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    master = f"spark://127.0.0.1:{port}"
    with ExitStack() as daemons:

        def start(name: str, prefix: list[str], kind: str, ready: str, *arguments: str) -> None:
            log = _HOME / f"{name}.log"
            command = [*prefix, f"{TOOLS}/spark/home/bin/spark-class", f"org.apache.spark.deploy.{kind}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *arguments]
            with log.open("w") as out:
                daemon = daemons.enter_context(subprocess.Popen(command, stdout=out, stderr=out, env=_environment()))
            daemons.callback(daemon.terminate)
            while ready not in log.read_text():
                if daemon.poll() is not None:
                    raise RuntimeError(f"Spark did not start: see {log}")
                time.sleep(0.1)

        start("master", [], "master.Master", "ALIVE", "--port", port)
        for core in map(str, sorted(os.sched_getaffinity(0))[:2]):
            worker = "--cores", "1", "--memory", "3g", "--work-dir", f"{_HOME}/{core}", master
            start(core, ["taskset", "-c", core], "worker.Worker", "Successfully registered", *worker)
        yield master


def _environment() -> dict[str, str]:
    return spark.environment() | {"SPARK_LOCAL_DIRS": str(_HOME), "ICETENDER_SPARK_JARS": "none"}


def _settings(executors: int) -> dict[str, str]:
    return {
        "spark.cores.max": str(executors),
        "spark.executor.cores": "1",
        "spark.executor.memory": "3g",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.driver.extraClassPath": f"{TOOLS}/spark/jars/*",
        "spark.executor.extraClassPath": f"{TOOLS}/spark/jars/*",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }


def _tasks(table: Table, master: str, executors: int, meter: Meter) -> Usage:
    """Counts from when an executor has loaded its first task until the job has committed, and stops Spark."""
    config = json.loads(table.config.read_text())
    config["policies"][0]["engine"] = "spark"
    table.config.write_text(json.dumps(config))
    events = table.home / ".icetender/events"
    events.mkdir(parents=True)
    settings = _settings(executors) | {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(events)}
    command = [str(BINARY), "run", "--config", str(table.config), "--json", "--spark-master", master]
    command += ["--spark-submit", f"{TOOLS}/spark/home/bin/spark-submit"]
    command += [f"--spark-conf={key}={value}" for key, value in settings.items()]
    done = subprocess.run(command, capture_output=True, text=True, env=_environment())
    if done.returncode or json.loads(done.stdout)["runs"][0]["steps"][0]["outcome"] != "done":
        raise RuntimeError(f"icetender did not finish its work:\n{done.stdout}{done.stderr}")
    (log,) = events.glob("app-*")
    logged = [json.loads(line) for line in log.read_text().splitlines()]
    tasks = [event for event in logged if event["Event"] == "SparkListenerTaskEnd"]
    start = min(task["Task Info"]["Launch Time"] + task["Task Metrics"]["Executor Deserialize Time"] for task in tasks)
    (end,) = (event["Timestamp"] for event in logged if event["Event"] == "SparkListenerApplicationEnd")
    return meter.between(start / 1000, end / 1000)


def _procedure(table: Table, master: str, executors: int, meter: Meter) -> Usage:
    """Counts only the call, in a session whose executors have read some of the table already."""
    settings = _settings(executors) | {"spark.master": master, "spark.sql.shuffle.partitions": str(executors)}
    with closing(spark.Session(table, settings)) as session:
        session.execute(f"SELECT sum(l_partkey) FROM {CATALOG}.{NAMESPACE}.{NAME}")
        start = time.time()
        session.execute(spark.statement(table, executors))
        return meter.between(start, time.time())


def run(cases: list[str], chosen: list[str]) -> None:
    with _cluster() as master, closing(Meter()) as meter:
        for table, contender in ((Table(*_CASES[case]), contender) for case in cases for contender in chosen):
            measure, count = (_procedure, 1) if contender == "procedure" else (_tasks, _TASK_RUNS)
            runs = []
            for _ in range(count):
                table.refresh()
                digest = check.expected_digest(table)
                contenders.settle(table)
                runs.append(measure(table, master, _CONTENDERS[contender], meter))
            result = contenders.result_of(table, contender, runs, check.check_table(table, digest))
            results.save(_RESULTS, result)
            table.refresh()
            print(f"{result.case}, {contender}: {result.seconds:.2f} s, {result.cpu:.2f} CPU s", file=sys.stderr)


def _rows(measured: dict[tuple[str, str, float], Result]) -> Iterator[list[str]]:
    def figures(result: Result) -> str:
        return f"{result.seconds:.1f} s, {result.cpu:.1f} CPU s"

    yield [
        "work",
        "icetender's tasks",
        "`rewrite_data_files`",
        "share of its executors' time",
        "share of its CPU time",
        "icetender on one executor",
        "speed of two against one",
    ]
    for case, scale in _CASES.values():
        if all((case.name, contender, scale) in measured for contender in _CONTENDERS):
            two, one, procedure = (measured[case.name, contender, scale] for contender in _CONTENDERS)
            shares = f"{two.seconds / procedure.seconds:.1%}", f"{two.cpu / procedure.cpu:.1%}"
            speed = f"{one.seconds / two.seconds:.2f}×"
            yield [case.title, figures(two), figures(procedure), *shares, figures(one), speed]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cluster")
    parser.add_argument("command", choices=["run", "report"], help="measure; update docs/spark.md")
    parser.add_argument("--cases", nargs="+", choices=_CASES, default=list(_CASES))
    parser.add_argument("--contenders", nargs="+", choices=_CONTENDERS, default=list(_CONTENDERS))
    arguments = parser.parse_args()
    if arguments.command == "report":
        docs.fill("spark.md", {"cluster": docs.markdown(_rows(results.load(_RESULTS)))})
    else:
        run(arguments.cases, arguments.contenders)
        print(docs.markdown(_rows(results.load(_RESULTS))))


if __name__ == "__main__":
    main()
