"""Four ways in which a crawled pair goes wrong, applied to good pairs."""

import random
from collections.abc import Sequence

CLEAN = "clean"
KINDS = ("shifted", "copied", "cut", "shuffled")


def spoil(
    pairs: Sequence[tuple[str, str]], share: float, seed: int = 0, spaced: bool = True
) -> list[tuple[str, str, str]]:
    """Source, target and kind. A target that is not `spaced` has characters for words."""
    chance = random.Random(seed)
    chosen = chance.sample(range(len(pairs)), round(share * len(pairs)))
    kinds = {line: KINDS[at % len(KINDS)] for at, line in enumerate(chosen)}
    result = []
    for line, (source, target) in enumerate(pairs):
        kind, space = kinds.get(line, CLEAN), " " * spaced
        words = target.split() if spaced else list(target)
        if kind == "shifted":
            target = pairs[(line + 1) % len(pairs)][1]
        elif kind == "copied":
            target = source
        elif kind == "cut":
            target = space.join(words[: max(1, len(words) // 2)])
        elif kind == "shuffled":
            target = space.join(chance.sample(words, len(words)))
        result.append((source, target, kind))
    return result
