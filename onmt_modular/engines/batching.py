"""Group sentences of like length into batches."""

import math

from onmt_modular.text.pipeline import Pieces

# On a CPU, the logits of a batch's hypotheses should stay in the cache.
HYPOTHESES_PER_BATCH = {"cpu": 256, "cuda": 4096}


def sorted_batches(
    sources: list[Pieces], tokens: int, sentences: float = math.inf, workers: int = 1
) -> list[list[Pieces]]:
    """Cut sources, longest first, into batches of at most `tokens` with their padding.

    A small input is cut finer, so that every worker gets a share.
    """
    share, filled = sum(map(len, sources)) / workers, 0
    batches: list[list[Pieces]] = []
    for source in sources:
        last = batches[-1] if batches else []
        is_full = not last or len(last) >= min(sentences, tokens // len(last[0]))
        if is_full or filled >= share:
            batches.append([])
            filled = 0
        batches[-1].append(source)
        filled += len(source)
    return batches
