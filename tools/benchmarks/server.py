"""Clients on loopback ask a server of their own for mixed modules, and check every reply."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import psutil
import requests

from onmt_modular.formats.lines import read_lines
from tools.common import served


@click.command(help=__doc__)
@click.argument("text", type=Path)
@click.option("--clients", default=32)
@click.option("--seconds", default=60)
def main(text: Path, clients: int, seconds: int) -> None:
    lines = list(read_lines(text))
    with served() as (address, process):
        models = [each["name"] for each in requests.get(f"{address}/api/models").json()["models"]]

        def ask(session: requests.Session, model: str, line: str, mark: str) -> tuple[float, bool]:
            """The seconds it took, and whether the reply is this request's."""
            started, body = time.perf_counter(), {"model": model, "text": [f"{line} {mark}"]}
            reply = session.post(f"{address}/api/translate", json=body, timeout=120)
            is_right = reply.ok and mark in reply.json()["translations"][0]
            is_right = is_right and (model.endswith("/auto") or reply.json()["models"] == [model])
            return time.perf_counter() - started, is_right

        def client(number: int) -> list[tuple[float, bool]]:
            generator, session = random.Random(number), requests.Session()
            results: list[tuple[float, bool]] = []
            while time.perf_counter() < end:
                mark = f"{{client{number}_{len(results)}}}"  # a placeholder always comes back
                results.append(
                    ask(session, generator.choice(models), generator.choice(lines), mark)
                )
            return results

        for model in models:  # loads each
            ask(requests.Session(), model, lines[0], "{first}")
        end, memory = time.perf_counter() + seconds, []
        with ThreadPoolExecutor(clients) as pool:
            running = pool.map(client, range(clients))
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(psutil.Process(process).memory_info().rss // 10**6)
            times, right = zip(*(result for own in running for result in own), strict=True)
    median, slow = np.quantile(times, [0.5, 0.99])
    print(f"{len(times)} requests to {len(models)} models, {right.count(False)} failed or mixed up")
    print(
        f"{len(times) / seconds:.1f} a second; median {median:.2f} s, 99th percentile {slow:.2f} s"
    )
    print(f"Resident memory in MB, at each sixth of the time: {memory}")


if __name__ == "__main__":
    main()
