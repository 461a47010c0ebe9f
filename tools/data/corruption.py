"""Corrupt good pairs in four ways in which crawled pairs go wrong."""

import random
from collections.abc import Sequence

CLEAN = "clean"
KINDS = ("shifted", "copied", "cut", "shuffled")


def corrupt(
    pairs: Sequence[tuple[str, str]], share: float, seed: int = 0, spaced: bool = True
) -> list[tuple[str, str, str]]:
    """Corrupt a share of the targets, and return each source, target and kind of corruption.

    If the target language is not `spaced`, its characters count as words.
    """
    generator = random.Random(seed)
    chosen = generator.sample(range(len(pairs)), round(share * len(pairs)))
    kinds = {line: KINDS[rank % len(KINDS)] for rank, line in enumerate(chosen)}
    space = " " if spaced else ""
    result = []
    for line, (source, target) in enumerate(pairs):
        kind = kinds.get(line, CLEAN)
        words = target.split() if spaced else list(target)
        if kind == "shifted":
            target = pairs[(line + 1) % len(pairs)][1]
        elif kind == "copied":
            target = source
        elif kind == "cut":
            target = space.join(words[: max(1, len(words) // 2)])
        elif kind == "shuffled":
            target = space.join(generator.sample(words, len(words)))
        result.append((source, target, kind))
    return result
