"""Features from forced decoding: how likely a translation model finds a pair's target.

Four things are measured for a pair, in nats:

- likelihood: the mean log-probability of the target's pieces;
- gain: the same, less each piece's log-frequency in the corpus, since rare words are no fault;
- uncopied gain: the gain on the pieces that the source lacks;
- end: the log-probability that the target ends where it does.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.quality.scoring_model import ScoringModel
from onmt_modular.formats.lines import Pair
from onmt_modular.text.pairs import unframed_pair

Floats = NDArray[np.float64]

# These names are the keys of classifier.json.
_MEASUREMENTS = ("likelihood", "gain", "uncopied_gain", "end")
MODEL_FEATURES = (*_MEASUREMENTS, "very_unlikely", "very_little_gain")

# The start of a long pair tells as much as the whole, and the surface features watch its end.
_MAX_SOURCE_PIECES = 96
_MAX_TARGET_PIECES = 32
# These limits keep one odd piece from deciding a pair.
_MIN_LOG_PROBABILITY = -8
_GAIN_RANGE = (-3, 6)
_EXTRA_UNCOPIED_PIECES = 2  # with no gain, so that a target that is nearly all copied gains little

# Pieces are counted in this many pairs. Each count is discounted, and an unseen piece gets as much.
_COUNTED_PAIRS = 2000
_COUNT_DISCOUNT = 0.5
_EXTRA_PIECES = 10_000  # added to the total, so that in a tiny corpus no piece seems common

# The median and spread of the first three measurements, for good pairs and a fair model. They count
# as a few pairs beside the corpus's own, which matters in a tiny corpus.
_PRIOR_MEDIAN = np.array([-1.6, 3.6, 3.2])
_PRIOR_SPREAD = np.array([0.7, 0.8, 0.8])
_PRIOR_PAIRS = 4
_QUARTILE_RANGE_IN_DEVIATIONS = 1.35  # for a normal distribution
_STANDARD_SCORE_RANGE = (-7, 2)
_VERY_LOW_DEVIATIONS = 2

# A pair's contrast is how much likelier its target is after its own source than after a decoy.
_CONTRAST_PAIRS = 8
_CLEAR_CONTRAST = 0.4  # the corpus's better pairs show more, unless they do not match
_CAPABLE_CONTRAST = 2.0  # a model shows more on its own translations, unless it is weak
_REQUIRED_CONTRAST_SHARE = 0.15  # of the contrast of the model's own translations
_SPARE_DECOY = "1 2 3"  # for a corpus with only one source
_OUT_OF_STEP = "Hardly any pair matches. Are the files out of step?"
_TOO_WEAK = "A model is too weak to tell matching pairs from others."


@dataclass
class ForcedDecoder:
    """A model, calibrated on a corpus's better pairs so that any model gives the same scale."""

    model: ScoringModel
    log_frequencies: dict[str, float]  # of target pieces in the corpus
    unseen_log_frequency: float
    decoys: list[str]  # two sources, so that each pair differs from one of them
    median: Floats = field(default_factory=_PRIOR_MEDIAN.copy)
    spread: Floats = field(default_factory=_PRIOR_SPREAD.copy)
    min_contrast: float | None = None  # if set, each pair must show this much
    note: str = ""  # a warning for the user

    @classmethod
    def fit(
        cls, model: ScoringModel, sample: Sequence[Pair], good: Sequence[Pair], is_small: bool
    ) -> "ForcedDecoder":
        """Count the pieces of `sample`, and calibrate on the pairs in `good`."""
        log_frequencies, unseen = _piece_log_frequencies(model, sample)
        sources = [model.oriented(pair)[0] for pair in good[:_CONTRAST_PAIRS]]
        decoys = [*dict.fromkeys(sources), _SPARE_DECOY][:2]
        decoder = cls(model, log_frequencies, unseen, decoys)
        decoder._calibrate(decoder.measure(good))
        do_match = decoder.contrasts(good[:_CONTRAST_PAIRS]).mean() > _CLEAR_CONTRAST
        if is_small or not do_match:
            # Even the better pairs may be bad ones, so the model's own translations set the scale.
            translated = zip(sources, model.translate(sources, beam=1), strict=True)
            own_pairs = [model.oriented(pair) for pair in translated]
            own_contrast = float(decoder.contrasts(own_pairs).mean())
            if own_contrast > _CAPABLE_CONTRAST:
                decoder.min_contrast = _REQUIRED_CONTRAST_SHARE * own_contrast
        if not do_match:
            decoder.note = _OUT_OF_STEP if decoder.min_contrast else _TOO_WEAK
        return decoder

    def measure(self, pairs: Sequence[Pair]) -> Floats:
        """Decode the pairs, and return their measurements: [pairs, 4]."""
        engine = self.model.engine()
        pipeline = engine.pipeline
        max_source = min(pipeline.max_positions // 2, _MAX_SOURCE_PIECES)
        max_target = min(pipeline.max_positions // 2, _MAX_TARGET_PIECES)
        pieces = [unframed_pair(pipeline, *self.model.oriented(pair)) for pair in pairs]
        shortened = [
            (pipeline.tokenizer.framed(source[:max_source]), target[:max_target])
            for source, target in pieces
        ]
        rows = [
            self._measurements(source, target, scores)
            for (source, target), scores in zip(pieces, engine.score(shortened), strict=True)
        ]
        return np.reshape(rows, (len(pairs), len(_MEASUREMENTS)))

    def features(self, pairs: Sequence[Pair]) -> Floats:
        """Return the features for the classifier: [pairs, MODEL_FEATURES]."""
        measurements = self.measure(pairs)
        means, end = measurements[:, :-1], measurements[:, -1:]
        standard = ((means - self.median) / self.spread).clip(*_STANDARD_SCORE_RANGE)
        very_low = np.minimum(standard[:, :2] + _VERY_LOW_DEVIATIONS, 0)
        return np.hstack([standard, end, very_low])

    def contrasts(self, pairs: Sequence[Pair]) -> Floats:
        """Return each pair's likelihood less that with a decoy for its source, in nats a piece.

        The pairs are decoded anew. In int8 a likelihood depends a little on its batch, so reusing
        those from `features` would change the scores, and needs a new version of them.
        """
        with_decoys = [self._with_decoy(pair) for pair in pairs]
        return self.measure(pairs)[:, 0] - self.measure(with_decoys)[:, 0]

    def _with_decoy(self, pair: Pair) -> Pair:
        """Return the pair with an unrelated text in place of the one that the model reads."""
        source, target = self.model.oriented(pair)
        decoy = self.decoys[1] if source == self.decoys[0] else self.decoys[0]
        return self.model.oriented((decoy, target))

    def _calibrate(self, good: Floats) -> None:
        low, median, high = np.quantile(good[:, :-1], [0.25, 0.5, 0.75], axis=0)
        trust = len(good) / (len(good) + _PRIOR_PAIRS)
        self.median = trust * median + (1 - trust) * _PRIOR_MEDIAN
        own_spread = trust * (high - low) / _QUARTILE_RANGE_IN_DEVIATIONS
        self.spread = own_spread + (1 - trust) * _PRIOR_SPREAD

    def _measurements(
        self, source: list[str], target: list[str], scores: list[float]
    ) -> list[float]:
        """Return one pair's measurements, from the scores of its pieces and of its end token."""
        *piece_scores, end_score = scores or [0.0]
        scored = target[: len(piece_scores)]
        priors = [self.log_frequencies.get(piece, self.unseen_log_frequency) for piece in scored]
        gains = np.subtract(piece_scores, priors).clip(*_GAIN_RANGE)
        uncopied_gains = gains[[piece not in source for piece in scored]]
        count = max(1, len(scored))
        return [
            np.maximum(piece_scores, _MIN_LOG_PROBABILITY).sum() / count,
            gains.sum() / count,
            uncopied_gains.sum() / (len(uncopied_gains) + _EXTRA_UNCOPIED_PIECES),
            max(end_score, _MIN_LOG_PROBABILITY) if scored == target else 0,
        ]


def _piece_log_frequencies(
    model: ScoringModel, sample: Sequence[Pair]
) -> tuple[dict[str, float], float]:
    """Return the log-frequency of each target piece, and that of an unseen one."""
    pipeline = model.engine().pipeline
    counts = Counter[str]()
    for pair in sample[:: 1 + len(sample) // _COUNTED_PAIRS]:
        _, target = unframed_pair(pipeline, *model.oriented(pair))
        counts.update(target)
    total = counts.total() + _EXTRA_PIECES
    seen = {piece: float(np.log((n - _COUNT_DISCOUNT) / total)) for piece, n in counts.items()}
    return seen, float(np.log(_COUNT_DISCOUNT / total))
