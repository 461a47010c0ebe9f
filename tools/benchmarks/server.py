"""Load a server on loopback with clients that ask for mixed models, and check every reply."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import psutil
import requests

from onmt_modular.formats.lines import read_lines
from tools.benchmarks.processes import running_server

MEMORY_SAMPLES = 6


@click.command(help=__doc__)
@click.argument("text", type=Path)
@click.option("--clients", default=32)
@click.option("--seconds", default=60)
def main(text: Path, clients: int, seconds: int) -> None:
    lines = list(read_lines(text))
    with running_server() as (address, process):
        models = [each["name"] for each in requests.get(f"{address}/api/models").json()["models"]]

        def ask(session: requests.Session, model: str, line: str, mark: str) -> tuple[float, bool]:
            """Return the seconds that a request took, and whether the reply belongs to it."""
            body = {"model": model, "text": [f"{line} {mark}"]}
            started = time.perf_counter()
            reply = session.post(f"{address}/api/translate", json=body, timeout=120)
            is_right = reply.ok and mark in reply.json()["translations"][0]
            is_right = is_right and (model.endswith("/auto") or reply.json()["models"] == [model])
            return time.perf_counter() - started, is_right

        def client(number: int) -> list[tuple[float, bool]]:
            generator = random.Random(number)
            session = requests.Session()
            results: list[tuple[float, bool]] = []
            while time.perf_counter() < end:
                mark = f"{{client{number}_{len(results)}}}"  # a placeholder always comes back
                results.append(
                    ask(session, generator.choice(models), generator.choice(lines), mark)
                )
            return results

        for model in models:  # loads each
            ask(requests.Session(), model, lines[0], "{first}")
        end = time.perf_counter() + seconds
        memory = []
        with ThreadPoolExecutor(clients) as pool:
            running = pool.map(client, range(clients))
            for _ in range(MEMORY_SAMPLES):
                time.sleep(seconds / MEMORY_SAMPLES)
                memory.append(psutil.Process(process).memory_info().rss // 10**6)
            times, right = zip(*(result for own in running for result in own), strict=True)
    median, slow = np.quantile(times, [0.5, 0.99])
    print(f"{len(times)} requests to {len(models)} models, {right.count(False)} failed or mixed up")
    print(
        f"{len(times) / seconds:.1f} a second; median {median:.2f} s, 99th percentile {slow:.2f} s"
    )
    print(f"Resident memory in MB, at even intervals: {memory}")


if __name__ == "__main__":
    main()
