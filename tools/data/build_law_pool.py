"""The pool for yaml_configs/decremental/en-zh-law.yaml: 27% law, and 10% of all pairs spoilt.

Usage: python -m tools.data.build_law_pool data/en-zh runs/law-pool
"""

import random
import sys
from pathlib import Path

from onmt_modular.formats.lines import line_writer, read_pairs
from tools.data.corruption import spoil

OTHERS = ("it", "news", "conversation", "medical", "games")
LAW_SHARE, SPOILT_SHARE, VALID_PAIRS = 0.27, 0.1, 250


def main(data: Path, output: Path) -> None:
    def read(domain: str, split: str = "train") -> list[tuple[str, str]]:
        return list(read_pairs(*(data / domain / f"{split}.{side}.gz" for side in ("en", "zh"))))

    def write(name: str, sides: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
        for side, lines in zip(sides, zip(*rows, strict=True), strict=True):
            with line_writer(output / f"{name}.{side}") as writer:
                writer.write(lines)

    chance, domains = random.Random(0), {name: read(name) for name in OTHERS}
    count = round(sum(map(len, domains.values())) * LAW_SHARE / (1 - LAW_SHARE))
    domains["law"] = chance.sample(read("law"), count)
    rows = [
        (*row, name)
        for name, pairs in domains.items()
        for row in spoil(pairs, SPOILT_SHARE, spaced=False)
    ]
    chance.shuffle(rows)
    write("pool", ("en", "zh", "kind", "domain"), rows)
    write("valid", ("en", "zh"), chance.sample(read("law", "valid"), VALID_PAIRS))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
