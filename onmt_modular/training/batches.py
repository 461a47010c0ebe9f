"""An endless, shuffled stream of batches that is a pure function of its seed and position.

Corpora are mixed by weight, and each is shuffled anew for every pass. The stream is cut into
buckets, which are transformed and tokenised together and then cut into batches. The processes
share a bucket's tokenising, all get the same stream, and each takes its own batches of it. So a
position means the same on any number of processes.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.training.corpus import Corpus

# Turns a corpus's pairs into examples. It may drop some, and may use the global random state.
Prepare = Callable[[str, list[Pair]], list[Example]]


@dataclass(frozen=True)
class BatchSize:
    """The most that a batch may hold. Tokens are those of each pair's longer side."""

    size: int
    unit: Literal["tokens", "sents"]

    def cut(self, examples: Sequence[Example]) -> list[list[Example]]:
        """Cut examples, in order, into batches of like size, with no small one at the end."""
        costs = [example_size(example) if self.unit == "tokens" else 1 for example in examples]
        remaining = sum(costs)
        batches: list[list[Example]] = []
        filled = goal = 0
        for example, cost in zip(examples, costs, strict=True):
            if filled >= goal or filled + cost > self.size:
                batches.append([])
                batches_left = math.ceil(remaining / self.size)
                goal = math.ceil(remaining / batches_left)
                filled = 0
            batches[-1].append(example)
            filled += cost
            remaining -= cost
        return batches


@dataclass(frozen=True)
class Position:
    """The next batch of a stream: its bucket, and its number within that."""

    bucket: int = 0
    batch: int = 0


class BatchStream:
    """Draws batches from the corpora, starting at `position`."""

    def __init__(
        self,
        corpora: Sequence[Corpus],
        prepare: Prepare,
        batch_size: BatchSize,
        bucket_size: int,
        seed: int,
        position: Position = Position(),
    ) -> None:
        self.position = position
        self._corpora, self._prepare, self._batch_size = corpora, prepare, batch_size
        self._seed = seed
        self._pairs = sum(map(len, corpora))
        # Buckets divide an epoch evenly, so that none holds the end of one and the next's start.
        self._buckets_per_epoch = math.ceil(self._pairs / bucket_size)
        self._weights = np.array([corpus.files.weight for corpus in corpora])
        # For each corpus, its current pass and the order of its pairs in that pass.
        self._orders: dict[int, tuple[int, NDArray[np.int64]]] = {}
        self._batches = self._generate()
        self._cached_bucket: tuple[int, list[Example]] = (-1, [])

    @property
    def epoch(self) -> int:
        """The epoch, counted from 0. One is as many pairs as the corpora hold together."""
        return self.position.bucket // self._buckets_per_epoch

    def take(self, per_rank: int, rank: int = 0, world_size: int = 1) -> list[list[Example]]:
        """Return this global rank's share of the next `per_rank * world_size` batches."""
        return list(islice(self._batches, per_rank * world_size))[rank::world_size]

    def bucket(self, number: int) -> list[Example]:
        """Return a bucket's examples, transformed and shuffled."""
        if self._cached_bucket[0] != number:
            self._cached_bucket = number, self._prepared(number)
        return self._cached_bucket[1]

    def _prepared(self, number: int) -> list[Example]:
        start, end = self._drawn_before(number), self._drawn_before(number + 1)
        shuffler = random.Random(f"{self._seed} {number}")
        # Transforms draw from the global random states.
        random.seed(shuffler.random())
        np.random.seed(shuffler.getrandbits(32))
        examples: list[Example] = []
        for corpus_number, corpus in enumerate(self._corpora):
            pairs = [
                corpus[self._index(corpus_number, draw)]
                for draw in range(start[corpus_number], end[corpus_number])
            ]
            examples += self._prepare(corpus.files.name, pairs)
        shuffler.shuffle(examples)
        return examples

    def _generate(self) -> Iterator[list[Example]]:
        first = self.position
        empty_buckets = 0  # in a row
        for number in count(first.bucket):
            batches = self._batch_size.cut(self.bucket(number))
            empty_buckets = 0 if batches else empty_buckets + 1
            if empty_buckets > self._buckets_per_epoch:
                raise ModularError("No training pair is left: every one was filtered out.")
            for index in range(first.batch if number == first.bucket else 0, len(batches)):
                self.position = Position(number, index + 1)
                yield batches[index]

    def _drawn_before(self, bucket: int) -> list[int]:
        """Return how many pairs each corpus has given to earlier buckets.

        The corpora take turns, and in each round a corpus gives as many pairs as its weight.
        """
        total = bucket * self._pairs // self._buckets_per_epoch
        rounds, rest = divmod(total, int(self._weights.sum()))
        turn_starts = np.cumsum(self._weights) - self._weights
        drawn = rounds * self._weights + np.clip(rest - turn_starts, 0, self._weights)
        return [int(number) for number in drawn]

    def _index(self, corpus_number: int, draw: int) -> int:
        """Return the number of the pair that a corpus gives at its `draw`th draw."""
        size = len(self._corpora[corpus_number])
        pass_number, offset = divmod(draw, size)
        if corpus_number not in self._orders or self._orders[corpus_number][0] != pass_number:
            generator = np.random.default_rng([self._seed, corpus_number, pass_number])
            self._orders[corpus_number] = (pass_number, generator.permutation(size))
        return int(self._orders[corpus_number][1][offset])
