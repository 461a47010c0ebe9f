"""Load a server on loopback with clients that ask for mixed models, and check every reply.

The models are those of the zoos, and each is asked once, alone, before the load begins. With
--modules they are that many distinct modules on t5-small in a temporary zoo, each en-de/law with
noise on its weights. Half of those are first asked alone, and half when all are asked at once.
Each request is one valid line of `it`. Memory is resident, in millions of bytes.
"""

import random
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import psutil
import requests
from safetensors.numpy import load_file, save_file

from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.editing import new_version
from onmt_modular.zoo.entry import DESCRIPTION, WEIGHTS
from tools.benchmarks.processes import (
    THIS_TREE,
    Command,
    Environment,
    data_argument,
    peak_resident_bytes,
    released_option,
    running_server,
)
from tools.benchmarks.texts import distinct_pairs

MEMORY_SAMPLES = 6
ORIGINAL = "en-de/law"
NOISE = 0.01  # of each weight; the copies must still translate, and so stop, as a real module does
TIMEOUT_SECONDS = 300


class Reply(NamedTuple):
    seconds: float
    is_right: bool  # whether it belongs to its request


def write_modules(zoo: Path, count: int) -> list[str]:
    """Publish modules that each have weights of their own, and return their names."""
    entry = ZooCatalog().find(ORIGINAL)
    arrays, generator = load_file(entry.fetch(WEIGHTS)), np.random.default_rng(0)

    def noisy(array: np.ndarray) -> np.ndarray:
        factors = 1 + NOISE * generator.standard_normal(array.shape, np.float32)
        return (array * factors).astype(array.dtype)

    names = [f"en-de/copy-{number}" for number in range(count)]
    for name in names:
        with new_version(zoo, name, "module", f"{ORIGINAL} with noise") as folder:
            shutil.copyfile(entry.fetch(DESCRIPTION), folder / DESCRIPTION)
            save_file({key: noisy(array) for key, array in arrays.items()}, folder / WEIGHTS)
    return names


class Client:
    """One connection, whose requests each hold a placeholder of their own, which must come back."""

    def __init__(self, address: str, number: int) -> None:
        self.address, self.number = address, number
        self.session, self.asked = requests.Session(), 0

    def ask(self, model: str, line: str) -> Reply:
        self.asked += 1
        mark = f"{{client{self.number}_{self.asked}}}"
        body = {"model": model, "text": [f"{line} {mark}"]}
        started = time.perf_counter()
        reply = self.session.post(
            f"{self.address}/api/translate", json=body, timeout=TIMEOUT_SECONDS
        )
        is_right = reply.ok and mark in reply.json()["translations"][0]
        is_right = is_right and (model.endswith("/auto") or reply.json()["models"] == [model])
        return Reply(time.perf_counter() - started, is_right)

    def keep_asking(self, models: Sequence[str], lines: Sequence[str], end: float) -> list[Reply]:
        """Begin with a model of its own, and go on with random ones until `end`."""
        generator = random.Random(self.number)
        replies = [self.ask(models[self.number % len(models)], generator.choice(lines))]
        while time.perf_counter() < end:
            replies.append(self.ask(generator.choice(models), generator.choice(lines)))
        return replies


def report(label: str, replies: Sequence[Reply]) -> None:
    if replies:
        times, right = zip(*replies, strict=True)
        median, slow, worst = np.quantile(times, [0.5, 0.99, 1])
        print(
            f"{label}: {len(times)}, of which {right.count(False)} failed or were mixed up; "
            f"median {median:.3f} s, 99th percentile {slow:.3f} s, worst {worst:.3f} s",
            flush=True,
        )


def load_test(
    address: str, process: int, modules: list[str], lines: list[str], clients: int, seconds: int
) -> None:
    offered = [each["name"] for each in requests.get(f"{address}/api/models").json()["models"]]
    models, alone = (modules, modules[: len(modules) // 2]) if modules else (offered, offered)
    lone, typical = Client(address, clients), sorted(lines, key=len)[len(lines) // 2]
    report("The very first request, which loads the backbone", [lone.ask(ORIGINAL, typical)])
    alone = [model for model in alone if model != ORIGINAL]
    report("First requests to a model, alone", [lone.ask(model, typical) for model in alone])
    report("The same again", [lone.ask(model, typical) for model in alone])

    started, memory = time.perf_counter(), []
    with ThreadPoolExecutor(clients) as pool:
        running = pool.map(
            lambda number: Client(address, number).keep_asking(models, lines, started + seconds),
            range(clients),
        )
        for _ in range(MEMORY_SAMPLES):
            time.sleep(seconds / MEMORY_SAMPLES)
            memory.append(psutil.Process(process).memory_info().rss // 10**6)
        by_client = list(running)
    replies = [reply for own in by_client for reply in own]
    speed = len(replies) / (time.perf_counter() - started)
    cold = [own[0] for own in by_client[len(alone) : len(modules)]]
    report("First requests to a model, all at once", cold)
    report(f"Requests of {clients} clients to {len(models)} models, {speed:.1f} a second", replies)
    print(f"MB at the peak: {peak_resident_bytes(process) // 10**6}; at even intervals: {memory}")


@click.command(help=__doc__)
@data_argument
@click.option("--modules", default=0, help="How many to make. By default the zoos are served.")
@click.option("--clients", default=32, show_default=True, help="At least one for each module.")
@click.option("--seconds", default=30, show_default=True)
@released_option
def main(
    data: Path, modules: int, clients: int, seconds: int, released: Environment | None
) -> None:
    lines = [line for line, _ in distinct_pairs(data / "de-en/it", "valid")]
    with tempfile.TemporaryDirectory() as zoo:
        names = write_modules(Path(zoo), modules)
        arguments: Command = ["--zoo", zoo] if names else []
        for tree, environment in {"This tree": THIS_TREE, "The release": released}.items():
            if environment:
                print(f"\n{tree}", flush=True)
                with running_server(arguments, environment) as (address, process):
                    load_test(address, process, names, lines, max(clients, modules), seconds)


if __name__ == "__main__":
    main()
