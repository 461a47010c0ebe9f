"""Start the commands that are benchmarked, and measure their time and memory."""

import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

Command = list[Any]

SCRIPTS = Path(sysconfig.get_path("scripts"))  # of the environment that runs the benchmark
ONMT_MODULAR = SCRIPTS / "onmt_modular"
ONMT_TRAIN = SCRIPTS / "onmt_train"
ONMT_TRANSLATE = SCRIPTS / "onmt_translate"
_SECONDS_BETWEEN_SAMPLES = 0.25


class Measurement(NamedTuple):
    seconds: float
    megabytes: int  # the peak of the process with its children, counting shared pages once


def peer_command(name: str) -> Command:
    """Return the command that runs a module of `peers`."""
    return [sys.executable, "-m", f"tools.benchmarks.peers.{name}"]


def measure(command: Command, environment: dict[str, str] | None = None) -> Measurement:
    """Run a command, and return its wall-clock time and peak memory. This needs Linux."""
    os.sync()  # otherwise the command would wait for earlier writes
    words = [str(word) for word in command]
    peak_bytes = 0
    started = time.perf_counter()
    process = psutil.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    )
    with ThreadPoolExecutor(1) as waiter:
        finished = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while wait([finished], _SECONDS_BETWEEN_SAMPLES).not_done:
            with suppress(psutil.Error):  # a process may end while it is being sampled
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_full_info().pss for each in family))
    status, ended = finished.result()
    if status:
        sys.exit(f"Failed: {' '.join(words)}")
    return Measurement(ended - started, peak_bytes // 2**20)


@contextmanager
def running_server(*models: str) -> Iterator[tuple[str, int]]:
    """Serve the models on loopback, and yield the server's address and process id."""
    command: Command = [ONMT_MODULAR, "serve", *models, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()
