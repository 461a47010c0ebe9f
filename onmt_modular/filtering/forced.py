"""The dear signals: how readily a model writes the one side, given the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.judge import Judge
from onmt_modular.text.lines import Pair

Numbers = NDArray[np.float64]

SIGNALS = ("likelihood", "gain", "uncopied_gain", "end")

# The start of a long pair tells as much as the whole; the cheap signals watch its end.
_TARGET_PIECES, _SOURCE_PIECES = 32, 96
_COUNTED_PAIRS = 2000
# For good pairs and a fair model. They count as a few pairs, which matters in a tiny corpus.
_USUAL, _SPREAD, _PRIOR_PAIRS = np.array([-1.6, 3.6, 3.2]), np.array([0.7, 0.8, 0.8]), 4


@dataclass(frozen=True)
class ForcedDecoding:
    judge: Judge
    piece_chances: dict[str, float]  # in the corpus, as logarithms
    unseen_chance: float
    usual: Numbers
    spread: Numbers

    @classmethod
    def fit(cls, judge: Judge, sample: Sequence[Pair], good: Sequence[Pair]) -> "ForcedDecoding":
        """Signals are measured against `good` pairs, so that any model gives the same scale."""
        codec, counted = judge.model().codec, sample[:: 1 + len(sample) // _COUNTED_PAIRS]
        counts = Counter(p for pair in counted for p in codec.unframed_pair(*judge.facing(pair))[1])
        total = counts.total() + 10_000
        chances = {piece: float(np.log((count - 0.5) / total)) for piece, count in counts.items()}
        plain = cls(judge, chances, float(np.log(0.5 / total)), _USUAL, _SPREAD)
        found = plain.raw(good)[:, :-1]
        trust = len(good) / (len(good) + _PRIOR_PAIRS)
        usual = trust * np.median(found, 0) + (1 - trust) * _USUAL
        return replace(plain, usual=usual, spread=trust * found.std(0) + (1 - trust) * _SPREAD)

    def signals(self, pairs: Sequence[Pair]) -> Numbers:
        """[pairs, SIGNALS]"""
        found = self.raw(pairs)
        found[:, :-1] = ((found[:, :-1] - self.usual) / self.spread).clip(-6, 2)
        return found

    def raw(self, pairs: Sequence[Pair]) -> Numbers:
        model = self.judge.model()
        codec, room = model.codec, model.codec.max_positions // 2
        pieces = [codec.unframed_pair(*self.judge.facing(pair)) for pair in pairs]
        shortened = [
            (codec.tokenizer.framed(s[: min(room, _SOURCE_PIECES)]), t[: min(room, _TARGET_PIECES)])
            for s, t in pieces
        ]
        rows = []
        for (source, target), scores in zip(pieces, model.score(shortened), strict=True):
            *scores, end = scores or [0.0]
            read = target[: len(scores)]
            chances = [self.piece_chances.get(piece, self.unseen_chance) for piece in read]
            # Over the piece's own frequency: rare words are not faults.
            gains = np.subtract(scores, chances).clip(-3, 6)
            uncopied = gains[[piece not in source for piece in read]]
            count = max(1, len(read))
            means = (np.maximum(scores, -8).sum() / count, gains.sum() / count)
            end = max(end, -8) if read == target else 0
            rows.append([*means, uncopied.sum() / (len(uncopied) + 2), end])
        return np.reshape(rows, (len(pairs), len(SIGNALS)))
