"""Build the pool for yaml_configs/decremental/en-zh-law.yaml: 27% law, and 10% corrupted.

DATA is data/en-zh, and the config expects runs/law-pool as OUTPUT.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import click

from onmt_modular.formats.lines import line_writer, read_pairs
from tools.data.corruption import corrupt

OTHERS = ("it", "news", "conversation", "medical", "games")
LAW_SHARE = 0.27
CORRUPTED_SHARE = 0.1
VALID_PAIRS = 250


def build_law_pool(data: Path, output: Path) -> None:
    """Write the pool's sides, each pair's corruption and domain, and a clean valid set of law."""

    def read(domain: str, split: str = "train") -> list[tuple[str, str]]:
        folder = data / domain
        return list(read_pairs(folder / f"{split}.en.gz", folder / f"{split}.zh.gz"))

    def write(name: str, sides: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> None:
        for side, lines in zip(sides, zip(*rows, strict=True), strict=True):
            with line_writer(output / f"{name}.{side}") as writer:
                writer.write(lines)

    generator = random.Random(0)
    domains = {name: read(name) for name in OTHERS}
    count = round(sum(map(len, domains.values())) * LAW_SHARE / (1 - LAW_SHARE))
    domains["law"] = generator.sample(read("law"), count)
    rows = [
        (*row, name)
        for name, pairs in domains.items()
        for row in corrupt(pairs, CORRUPTED_SHARE, spaced=False)
    ]
    generator.shuffle(rows)
    write("pool", ("en", "zh", "kind", "domain"), rows)
    write("valid", ("en", "zh"), generator.sample(read("law", "valid"), VALID_PAIRS))


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("output", type=Path)
def main(data: Path, output: Path) -> None:
    build_law_pool(data, output)


if __name__ == "__main__":
    main()
