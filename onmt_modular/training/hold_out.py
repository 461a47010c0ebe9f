"""Set pairs aside for validation, with no near-duplicate of them left to train on."""

import logging
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from rapidfuzz import fuzz, process

from onmt_modular.formats.lines import Pair
from onmt_modular.hardware import available_cores
from onmt_modular.text.words import words
from onmt_modular.training.corpus import VALID, Corpus, CorpusFiles

logger = logging.getLogger("onmt")

FEWEST_PAIRS_TO_JUDGE = 100  # with fewer, a tenth says too little, and more cannot be spared
_HELD_OUT_SHARE = 0.1
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 16, 200
_CANDIDATES_PER_PAIR = 2
_NEAR_DUPLICATE_PERCENT = 80  # of two sources' characters in common, in order
_COMPARED_CHARACTERS = 256  # the comparison takes quadratic time
_MOST_NEAR_DUPLICATES = 10  # a pair with more is not worth the training text that it would cost
_PAIRS_AT_ONCE = 16384
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class Split:
    """The numbers of the held-out pairs, and of all that training must leave out."""

    held_out: list[int]
    excluded: set[int]


def held_out_size(pairs: int) -> int:
    """Return how many of so many pairs to hold out by default."""
    if pairs < FEWEST_PAIRS_TO_JUDGE:
        return 0
    return max(_FEWEST_HELD_OUT, min(_MOST_HELD_OUT, int(pairs * _HELD_OUT_SHARE)))


def split(corpora: Sequence[Corpus], size: int) -> Split:
    """Choose up to `size` pairs, numbered through all corpora, or none if too few are distinct.

    A small corpus, such as a list of corrections, loses no pair.
    """
    starts = np.cumsum([0, *map(len, corpora)])
    is_spared = np.array([len(corpus) < FEWEST_PAIRS_TO_JUDGE for corpus in corpora])

    def corpus_of(number: int) -> int:
        return int(starts.searchsorted(number, "right")) - 1

    total = int(starts[-1])
    drawn = random.Random(0).sample(range(total), min(total, size * _CANDIDATES_PER_PAIR))
    candidates = [corpora[corpus_of(at)][at - starts[corpus_of(at)]] for at in drawn]
    groups = _near_duplicates(candidates, chain.from_iterable(corpora))
    held_out: list[int] = []
    excluded: set[int] = set()
    for number, group in sorted(zip(drawn, groups, strict=True), key=lambda each: len(each[1])):
        is_dear = len(group) > 1 + _MOST_NEAR_DUPLICATES or 2 * len(excluded | group) > total
        if not (is_dear or number in excluded or any(is_spared[corpus_of(at)] for at in group)):
            held_out.append(number)
            excluded |= group
            if len(held_out) == size:
                break
    if 2 * len(held_out) < min(size, _FEWEST_HELD_OUT):
        return Split([], set())
    return Split(sorted(held_out), excluded)


def with_held_out(corpora: Sequence[Corpus], size: int) -> list[Corpus]:
    """Return the corpora without about `size` pairs, and then those as the corpus `valid`."""
    chosen = split(corpora, size)
    if not chosen.held_out:
        return list(corpora)
    held_out: list[Pair] = []
    result, start = [], 0
    for corpus in corpora:
        own = range(start, start + len(corpus))
        held_out += [corpus[number - start] for number in chosen.held_out if number in own]
        result.append(corpus.without(number - start for number in chosen.excluded if number in own))
        start = own.stop
    logger.info(
        f"Held out {len(held_out):,} pairs as 'valid', and left out "
        f"{len(chosen.excluded) - len(held_out):,} near-duplicates of them."
    )
    return [*result, Corpus(CorpusFiles(VALID, "", ""), held_out)]


def _near_duplicates(candidates: Sequence[Pair], pairs: Iterable[Pair]) -> list[set[int]]:
    """Return for each candidate the numbers of the pairs with a like source or the same target.

    A candidate's search ends once it has too many.
    """
    sources, targets = ([_plain(text) for text in side] for side in zip(*candidates, strict=True))
    groups: list[set[int]] = [set() for _ in candidates]
    remaining, start = iter(pairs), 0
    while block := list(islice(remaining, _PAIRS_AT_ONCE)):
        searching = [
            at for at, group in enumerate(groups) if len(group) <= 1 + _MOST_NEAR_DUPLICATES
        ]
        likeness = process.cdist(
            [sources[at] for at in searching],
            [_plain(source) for source, _ in block],
            scorer=fuzz.ratio,
            score_cutoff=_NEAR_DUPLICATE_PERCENT,
            dtype=np.uint8,
            workers=available_cores(),
        )
        target_hashes = np.array([hash(_plain(target)) for _, target in block])
        for at, row in zip(searching, likeness, strict=True):
            is_near = (row > 0) | (target_hashes == hash(targets[at]))
            groups[at].update((start + np.flatnonzero(is_near)).tolist())
        start += len(block)
    return groups


def _plain(text: str) -> str:
    """Return the start of a text without case, punctuation, or the values of its numbers."""
    return _NUMBER.sub("0", " ".join(words(text[:_COMPARED_CHARACTERS].casefold())))
