"""Start the commands that are benchmarked, and measure their time and memory."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import click
import psutil

from tools import ROOT

Command = list[Any]
Environment = dict[str, str]

SCRIPTS = Path(sysconfig.get_path("scripts"))  # of the environment that runs the benchmark
ONMT_MODULAR = SCRIPTS / "onmt_modular"
ONMT_TRAIN = SCRIPTS / "onmt_train"
ONMT_TRANSLATE = SCRIPTS / "onmt_translate"
KEPT = ROOT / "runs/benchmarks"  # what one benchmark leaves for later ones
THIS_TREE = os.environ | {"PYTHONPATH": str(ROOT)}
_SECONDS_BETWEEN_SAMPLES = 0.25
_SECONDS_BETWEEN_PEAK_READINGS = 0.05  # a rise in a process's last moments is missed


class Measurement(NamedTuple):
    seconds: float
    megabytes: int  # at the peak


def _released_environment(_: object, __: object, tree: Path | None) -> Environment | None:
    if tree is None:
        return None
    if not (tree / "onmt_modular").is_dir():  # the installed package would run in its place
        raise click.BadParameter(f"{tree} holds no onmt_modular.")
    cache = KEPT / "released-cache"
    return os.environ | {"PYTHONPATH": str(tree.resolve()), "ONMT_MODULAR_CACHE": str(cache)}


data_argument = click.argument(
    "data", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
# A command receives the environment in which that tree runs.
released_option = click.option(
    "--released",
    type=Path,
    metavar="TREE",
    callback=_released_environment,
    help="A checkout of an earlier release, as `git worktree add` makes one.",
)


def peer_command(name: str) -> Command:
    """Return the command that runs a module of `peers`."""
    return [sys.executable, "-m", f"tools.benchmarks.peers.{name}"]


def peak_resident_bytes(process_id: int) -> int:
    """Return the high-water mark that Linux keeps. Reading it does not disturb the process."""
    with suppress(OSError):  # it has ended
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def _family_bytes(process_id: int) -> int:
    """Return the memory of a process and its children now, counting shared pages once.

    Linux walks their page tables for this, which can slow them down.
    """
    with suppress(psutil.Error):  # a process may end while it is being sampled
        process = psutil.Process(process_id)
        family = [process, *process.children(recursive=True)]
        return sum(each.memory_full_info().pss for each in family)
    return 0


def measure_with_log(
    command: Command, environment: Environment | None = None, has_children: bool = False
) -> tuple[Measurement, str]:
    """Run a command, and return its wall-clock time and peak memory, and its standard error."""
    os.sync()  # otherwise the command would wait for earlier writes
    words = [str(word) for word in command]
    read_bytes = _family_bytes if has_children else peak_resident_bytes
    interval = _SECONDS_BETWEEN_SAMPLES if has_children else _SECONDS_BETWEEN_PEAK_READINGS
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as errors, ThreadPoolExecutor(1) as waiter:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        finished = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while wait([finished], interval).not_done:
            peak_bytes = max(peak_bytes, read_bytes(process.pid))
        errors.seek(0)
        log = errors.read()
    status, ended = finished.result()
    if status:
        sys.exit(f"{log}Failed: {' '.join(words)}")
    return Measurement(ended - started, peak_bytes // 2**20), log


def measure(command: Command, has_children: bool = True) -> Measurement:
    """Run a command, and return its wall-clock time and peak memory. This needs Linux."""
    return measure_with_log(command, THIS_TREE, has_children)[0]


@contextmanager
def running_server(arguments: Command, environment: Environment) -> Iterator[tuple[str, int]]:
    """Run `serve` on loopback, and yield the server's address and process id."""
    command: Command = [ONMT_MODULAR, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stdout
        try:
            if not (announcement := server.stdout.readline()):
                sys.exit("The server did not start.")
            yield announcement.split()[-1], server.pid
        finally:
            server.terminate()
