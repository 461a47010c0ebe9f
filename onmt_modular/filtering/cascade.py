"""The default quality score: cheap signals settle the clear pairs, and models see the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from onmt_modular.filtering.forced import SIGNALS, ForcedDecoding
from onmt_modular.filtering.judge import Judge
from onmt_modular.filtering.processes import local_processes
from onmt_modular.filtering.scores import Scores, rows
from onmt_modular.filtering.surface import Surface
from onmt_modular.filtering.verdict import Signals, is_doubtful, stored_weights, verdicts
from onmt_modular.text.lines import Pair

_SMALL_CORPUS = 500
_CANDIDATES, _GOOD_PAIRS, _MIXED_PAIRS = 400, 48, 12


@dataclass(frozen=True)
class Cascade:
    surface: Surface
    models: list[ForcedDecoding]
    corpus_is_small: bool
    tells_pairs_apart: bool  # whether the models prefer the best pairs to mixed-up ones

    @classmethod
    def fit(
        cls,
        sample: Sequence[Pair],
        judges: Sequence[Judge],
        languages: Sequence[str | None],
        workers: int,
    ) -> "Cascade":
        surface, candidates = Surface(sample, languages), sample[:: 1 + len(sample) // _CANDIDATES]
        scores, _ = verdicts(list(map(surface.signals, candidates)), stored_weights("cheap"))
        better = np.argsort(-scores, kind="stable")[: 1 + len(scores) * 6 // 10]
        good = [candidates[at] for at in better[:: -(-len(better) // _GOOD_PAIRS)]]
        mixed = [(a[0], b[1]) for a, b in pairwise(good[: _MIXED_PAIRS + 1])]

        def calibrate(which: int) -> tuple[ForcedDecoding, bool]:
            model = ForcedDecoding.fit(judges[which], sample, good)
            gains = model.signals(mixed)[:, SIGNALS.index("gain")]
            return model, len(mixed) < _MIXED_PAIRS or bool(gains.mean() < -0.7)

        with local_processes(calibrate, workers) as submit:
            found = [job.result() for job in list(map(submit, range(len(judges))))]
        models, discerning = zip(*found, strict=True)
        return cls(surface, list(models), len(sample) < _SMALL_CORPUS, all(discerning))

    def __call__(self, pairs: Sequence[Pair]) -> Scores:
        signals = list(map(self.surface.signals, pairs))
        scores, reasons = verdicts(signals, stored_weights("cheap"))
        doubtful = is_doubtful(scores, self.corpus_is_small)
        if asked := np.flatnonzero(doubtful).tolist():
            dear = self.model_signals([pairs[at] for at in asked])
            both = [{**signals[at], **own} for at, own in zip(asked, dear, strict=True)]
            scores[asked], reasons[asked] = verdicts(both, stored_weights("full"))
        return rows(scores, reasons, doubtful)

    def model_signals(self, pairs: Sequence[Pair]) -> list[Signals]:
        means = np.mean([model.signals(pairs) for model in self.models], 0)
        return [dict(zip(SIGNALS, row, strict=True)) for row in means]
