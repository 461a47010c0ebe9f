"""The default quality score: cheap signals settle the clear pairs, and models see the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from onmt_modular.filtering.forced import SIGNALS, ForcedDecoding
from onmt_modular.filtering.judge import Judge
from onmt_modular.filtering.processes import local_processes
from onmt_modular.filtering.scores import Reason, Scores, rows
from onmt_modular.filtering.surface import Surface
from onmt_modular.filtering.verdict import Signals, is_doubtful, stored_weights, verdicts
from onmt_modular.formats.lines import Pair

_SMALL_CORPUS = 500
_CANDIDATES, _GOOD_PAIRS = 400, 48


@dataclass(frozen=True)
class Cascade:
    surface: Surface
    models: list[ForcedDecoding]
    trusts_no_pair: bool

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
        is_small = len(sample) < _SMALL_CORPUS
        calibrate = partial(ForcedDecoding.fit, sample=sample, good=good, is_small=is_small)
        with local_processes(lambda which: calibrate(judges[which]), workers) as submit:
            models = [job.result() for job in list(map(submit, range(len(judges))))]
        return cls(surface, models, is_small or any(model.least_contrast for model in models))

    def __call__(self, pairs: Sequence[Pair]) -> Scores:
        signals = list(map(self.surface.signals, pairs))
        scores, reasons = verdicts(signals, stored_weights("cheap"))
        doubtful = is_doubtful(scores, self.trusts_no_pair)
        if asked := np.flatnonzero(doubtful).tolist():
            dear = self.model_signals([pairs[at] for at in asked])
            both = [{**signals[at], **own} for at, own in zip(asked, dear, strict=True)]
            looks_bad = scores[asked] < 0  # then the surface says best what is wrong
            scores[asked], faults = verdicts(both, stored_weights("full"))
            reasons[asked] = np.where(looks_bad, reasons[asked], faults)
        for model in self.models:
            # A small corpus teaches too little to tell a garbled target from an unrelated one.
            unsure = np.flatnonzero((scores >= 0) | (reasons == Reason.GARBLED)).tolist()
            if model.least_contrast and unsure:
                margins = model.contrasts([pairs[at] for at in unsure]) - model.least_contrast
                failed = np.compress(margins < 0, unsure)
                scores[failed] = np.minimum(scores[failed], margins[margins < 0])
                reasons[failed] = Reason.MISMATCH
        return rows(scores, reasons, doubtful)

    def model_signals(self, pairs: Sequence[Pair]) -> list[Signals]:
        means = np.mean([model.signals(pairs) for model in self.models], 0)
        return [dict(zip(SIGNALS, row, strict=True)) for row in means]
