"""The default quality score: surface features settle the clear pairs, and models see the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.processes import local_pool
from onmt_modular.filtering.quality.classifier import (
    Features,
    classify,
    is_doubtful,
    stored_coefficients,
)
from onmt_modular.filtering.quality.forced_decoding import MODEL_FEATURES, ForcedDecoder
from onmt_modular.filtering.quality.scoring_model import ScoringModel
from onmt_modular.filtering.quality.surface_features import SurfaceFeatures
from onmt_modular.filtering.scores import Reason, Scores, pack_scores
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import Languages

_SMALL_CORPUS = 500  # pairs
# A model is calibrated on a few pairs, spread over the better part of some candidates.
_CALIBRATION_CANDIDATES = 400
_BETTER_PERCENT = 60
_CALIBRATION_PAIRS = 48


@dataclass(frozen=True)
class Cascade:
    """The scorer, fitted to one corpus."""

    surface: SurfaceFeatures
    decoders: list[ForcedDecoder]  # one for each direction
    # A corpus that is small, or hardly ever right, teaches the surface features too little.
    distrusts_surface: bool

    @classmethod
    def fit(
        cls,
        sample: Sequence[Pair],
        models: Sequence[ScoringModel],
        languages: Languages,
        workers: int,
    ) -> "Cascade":
        surface = SurfaceFeatures(sample, languages)
        good = _calibration_pairs(sample, surface)
        is_small = len(sample) < _SMALL_CORPUS
        calibrate = partial(ForcedDecoder.fit, sample=sample, good=good, is_small=is_small)
        with local_pool(calibrate, workers, may_spawn=False) as submit:
            jobs = [submit(model) for model in models]
            decoders = [job.result() for job in jobs]
        return cls(surface, decoders, is_small or any(each.min_contrast for each in decoders))

    def scores(self, pairs: Sequence[Pair]) -> Scores:
        """Return the log odds that each pair is good, and its likeliest fault."""
        features = [self.surface.of(pair) for pair in pairs]
        scores, reasons = classify(features, stored_coefficients("cheap"))
        by_model = is_doubtful(scores, self.distrusts_surface)
        if doubtful := np.flatnonzero(by_model).tolist():
            from_models = self.model_features([pairs[at] for at in doubtful])
            both = [
                {**features[at], **more} for at, more in zip(doubtful, from_models, strict=True)
            ]
            looks_bad = scores[doubtful] < 0  # then the surface says best what is wrong
            scores[doubtful], faults = classify(both, stored_coefficients("full"))
            reasons[doubtful] = np.where(looks_bad, reasons[doubtful], faults)
        for decoder in self.decoders:
            _mark_mismatches(decoder, pairs, scores, reasons)
        return pack_scores(scores, reasons, by_model)

    def model_features(self, pairs: Sequence[Pair]) -> list[Features]:
        """Return each pair's features from forced decoding, averaged over the directions."""
        means = np.mean([decoder.features(pairs) for decoder in self.decoders], 0)
        return [dict(zip(MODEL_FEATURES, row, strict=True)) for row in means]


def _calibration_pairs(sample: Sequence[Pair], surface: SurfaceFeatures) -> list[Pair]:
    """Return some pairs that are probably good, by their surface features."""
    candidates = sample[:: 1 + len(sample) // _CALIBRATION_CANDIDATES]
    scores, _ = classify([surface.of(pair) for pair in candidates], stored_coefficients("cheap"))
    better = np.argsort(-scores, kind="stable")[: 1 + len(scores) * _BETTER_PERCENT // 100]
    return [candidates[at] for at in better[:: math.ceil(len(better) / _CALIBRATION_PAIRS)]]


def _mark_mismatches(
    decoder: ForcedDecoder,
    pairs: Sequence[Pair],
    scores: NDArray[np.float64],
    reasons: NDArray[np.uint8],
) -> None:
    """Lower, in place, the scores of pairs whose target is hardly likelier for its own source."""
    # A small corpus teaches too little to tell a garbled target from an unrelated one.
    suspects = np.flatnonzero((scores >= 0) | (reasons == Reason.GARBLED))
    if not decoder.min_contrast or not len(suspects):
        return
    margins = decoder.contrasts([pairs[at] for at in suspects.tolist()]) - decoder.min_contrast
    failed = suspects[margins < 0]
    scores[failed] = np.minimum(scores[failed], margins[margins < 0])
    reasons[failed] = Reason.MISMATCH
