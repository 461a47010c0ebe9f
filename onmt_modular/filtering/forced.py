"""The dear signals: how readily a model writes the one side, given the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.judge import Judge
from onmt_modular.text.lines import Pair

Numbers = NDArray[np.float64]

SIGNALS = ("likelihood", "gain", "uncopied_gain", "end", "very_unlikely", "very_little_gain")

# The start of a long pair tells as much as the whole; the cheap signals watch its end.
_TARGET_PIECES, _SOURCE_PIECES = 32, 96
_COUNTED_PAIRS = 2000
_MIXED_PAIRS, _CLEAR_LOSS = 12, 0.3
# For good pairs and a fair model. They count as a few pairs, which matters in a tiny corpus.
_USUAL, _SPREAD, _PRIOR_PAIRS = np.array([-1.6, 3.6, 3.2]), np.array([0.7, 0.8, 0.8]), 4


@dataclass(frozen=True)
class ForcedDecoding:
    judge: Judge
    piece_chances: dict[str, float]  # in the corpus, as logarithms
    unseen_chance: float
    usual: Numbers
    spread: Numbers
    note: str = ""

    @classmethod
    def fit(cls, judge: Judge, sample: Sequence[Pair], good: Sequence[Pair]) -> "ForcedDecoding":
        """Signals are measured against `good` pairs, so that any model gives the same scale."""
        codec, counted = judge.model().codec, sample[:: 1 + len(sample) // _COUNTED_PAIRS]
        counts = Counter(p for pair in counted for p in codec.unframed_pair(*judge.facing(pair))[1])
        total = counts.total() + 10_000
        chances = {piece: float(np.log((count - 0.5) / total)) for piece, count in counts.items()}
        plain = cls(judge, chances, float(np.log(0.5 / total)), _USUAL, _SPREAD)
        found = plain.raw(good)
        if len(good) >= _MIXED_PAIRS and plain._loss_if_mixed(good, found) < _CLEAR_LOSS:
            # If the model heeds the source in its own translations, the fault is the corpus's.
            sources = [judge.facing(pair)[0] for pair in good[:_MIXED_PAIRS]]
            translations = judge.model().translate(sources, 1, None)
            own = list(map(judge.facing, zip(sources, translations, strict=True)))
            if plain._loss_if_mixed(own, best := plain.raw(own)) > 4 * _CLEAR_LOSS:
                note = "Hardly any pair matches. Are the files out of step?"
                return replace(plain, usual=np.median(best[:, :-1], 0), note=note)
            plain = replace(plain, note="A model is too weak to tell matching pairs from others.")
        low, middle, high = np.quantile(found[:, :-1], [0.25, 0.5, 0.75], axis=0)
        trust = len(good) / (len(good) + _PRIOR_PAIRS)
        usual = trust * middle + (1 - trust) * _USUAL
        return replace(
            plain, usual=usual, spread=trust * (high - low) / 1.35 + (1 - trust) * _SPREAD
        )

    def signals(self, pairs: Sequence[Pair]) -> Numbers:
        """[pairs, SIGNALS]"""
        found = self.raw(pairs)
        scaled = ((found[:, :-1] - self.usual) / self.spread).clip(-7, 2)
        return np.hstack([scaled, found[:, -1:], np.minimum(scaled[:, :2] + 2, 0)])

    def _loss_if_mixed(self, pairs: Sequence[Pair], found: Numbers) -> float:
        """Nats per piece by which texts get less likely when they follow another pair's source."""
        reads, writes = zip(*map(self.judge.facing, pairs[:_MIXED_PAIRS]), strict=True)
        mixed = zip(reads[_MIXED_PAIRS // 2 :] + reads[: _MIXED_PAIRS // 2], writes, strict=True)
        after = self.raw(list(map(self.judge.facing, mixed)))
        return float(np.mean(found[:_MIXED_PAIRS, 0] - after[:, 0]))

    def raw(self, pairs: Sequence[Pair]) -> Numbers:
        """[pairs, the first four SIGNALS]"""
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
        return np.reshape(rows, (len(pairs), 4))
