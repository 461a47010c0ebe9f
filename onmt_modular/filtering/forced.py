"""The dear signals: how readily a model writes the one side, given the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.judge import Judge
from onmt_modular.formats.lines import Pair

Numbers = NDArray[np.float64]

SIGNALS = ("likelihood", "gain", "uncopied_gain", "end", "very_unlikely", "very_little_gain")

# The start of a long pair tells as much as the whole; the cheap signals watch its end.
_TARGET_PIECES, _SOURCE_PIECES = 32, 96
_COUNTED_PAIRS = 2000
_TRIED_PAIRS, _CLEAR_CONTRAST, _CAPABLE_CONTRAST, _CONTRAST_SHARE = 8, 0.4, 2.0, 0.15
_OUT_OF_STEP = "Hardly any pair matches. Are the files out of step?"
_TOO_WEAK = "A model is too weak to tell matching pairs from others."
# For good pairs and a fair model. They count as a few pairs, which matters in a tiny corpus.
_USUAL, _SPREAD, _PRIOR_PAIRS = np.array([-1.6, 3.6, 3.2]), np.array([0.7, 0.8, 0.8]), 4


@dataclass
class ForcedDecoding:
    judge: Judge
    piece_chances: dict[str, float]  # in the corpus, as logarithms
    unseen_chance: float
    decoys: list[str]
    usual: Numbers = field(default_factory=_USUAL.copy)
    spread: Numbers = field(default_factory=_SPREAD.copy)
    least_contrast: float | None = None  # if set, each pair must show it
    note: str = ""

    @classmethod
    def fit(
        cls, judge: Judge, sample: Sequence[Pair], good: Sequence[Pair], is_small: bool
    ) -> "ForcedDecoding":
        """Signals are measured against `good` pairs, so that any model gives the same scale."""
        pipeline, counted = judge.model().pipeline, sample[:: 1 + len(sample) // _COUNTED_PAIRS]
        counts = Counter(
            p for pair in counted for p in pipeline.unframed_pair(*judge.facing(pair))[1]
        )
        total = counts.total() + 10_000
        chances = {piece: float(np.log((count - 0.5) / total)) for piece, count in counts.items()}
        sources = [judge.facing(pair)[0] for pair in good[:_TRIED_PAIRS]]
        decoys = [*dict.fromkeys(sources), "1 2 3"][:2]
        model = cls(judge, chances, float(np.log(0.5 / total)), decoys)
        low, middle, high = np.quantile(model.raw(good)[:, :-1], [0.25, 0.5, 0.75], axis=0)
        trust = len(good) / (len(good) + _PRIOR_PAIRS)
        model.usual = trust * middle + (1 - trust) * _USUAL
        model.spread = trust * (high - low) / 1.35 + (1 - trust) * _SPREAD
        is_heeded = model.contrasts(good[:_TRIED_PAIRS]).mean() > _CLEAR_CONTRAST
        if is_small or not is_heeded:  # then the best pairs may be bad ones too
            translations = judge.translate(sources, beam=1)
            own = model.contrasts(list(map(judge.facing, zip(sources, translations, strict=True))))
            if own.mean() > _CAPABLE_CONTRAST:
                model.least_contrast = _CONTRAST_SHARE * float(own.mean())
            if not is_heeded:
                model.note = _OUT_OF_STEP if model.least_contrast else _TOO_WEAK
        return model

    def signals(self, pairs: Sequence[Pair]) -> Numbers:
        """[pairs, SIGNALS]"""
        found = self.raw(pairs)
        scaled = ((found[:, :-1] - self.usual) / self.spread).clip(-7, 2)
        return np.hstack([scaled, found[:, -1:], np.minimum(scaled[:, :2] + 2, 0)])

    def contrasts(self, pairs: Sequence[Pair]) -> Numbers:
        """Nats per piece by which a text is likelier after its own source than after another."""
        first, second = self.decoys
        facing = map(self.judge.facing, pairs)
        mixed = [self.judge.facing((second if s == first else first, t)) for s, t in facing]
        return self.raw(pairs)[:, 0] - self.raw(mixed)[:, 0]

    def raw(self, pairs: Sequence[Pair]) -> Numbers:
        """[pairs, the first four SIGNALS]"""
        model = self.judge.model()
        pipeline, room = model.pipeline, model.pipeline.max_positions // 2
        pieces = [pipeline.unframed_pair(*self.judge.facing(pair)) for pair in pairs]
        shortened = [
            (
                pipeline.tokenizer.framed(s[: min(room, _SOURCE_PIECES)]),
                t[: min(room, _TARGET_PIECES)],
            )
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
