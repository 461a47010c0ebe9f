"""The quality filter: find the models, check the languages, and score with the chosen method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.filtering.corpus import Shard, ShardedCorpus
from onmt_modular.filtering.language import foreign_share, main_language
from onmt_modular.filtering.options import CASCADE, LEVENSHTEIN, QualityOptions
from onmt_modular.filtering.quality.cascade import Cascade
from onmt_modular.filtering.quality.classifier import COEFFICIENTS_FILE, THRESHOLD
from onmt_modular.filtering.quality.levenshtein import PAPERS_SHARE, levenshtein_scores
from onmt_modular.filtering.quality.scoring_model import ModelFolder, unload_models
from onmt_modular.filtering.report import FilterResult
from onmt_modular.filtering.run import FittedFilter, run_filter
from onmt_modular.filtering.scores import SCORE_ROW, Scores
from onmt_modular.filtering.selection import KeepRule
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import Languages, Paths, pair_files
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.text.languages import base_language
from onmt_modular.text.normalizing import clean

_SCORES_VERSION = 2  # raise it when scores change, so that stored ones are not mixed with new ones
_SAMPLE_PAIRS = 30_000
_SAMPLE_BYTES = 16 << 20
_LANGUAGE_CHECK_PAIRS = 500
# The files are taken for swapped if both have more than this share of foreign text, and this many
# times as much as they would have the other way round.
_SWAPPED_FOREIGN_SHARE = 0.3
_SWAPPED_FACTOR = 2


@QualityOptions.as_keywords_of
def filter_quality(
    source: Paths, target: Paths | None, output: StrPath, **keywords: Any
) -> FilterResult:
    """Keep the pairs that `forward` or `backward` takes for translations, in the folder `output`.

    The keywords are `QualityOptions`.
    """
    options = QualityOptions(**keywords)
    if options.device != "cpu":  # one process keeps the GPU busy, and CUDA does not survive a fork
        options = replace(options, workers=1)
    method = QualityFilter(options)
    try:
        return run_filter(method, pair_files(source, target, method.languages), output, options)
    finally:
        unload_models()  # with one worker, they are in the caller's own process


class QualityFilter:
    """Scores a pair with translation models, in one direction or in both."""

    title = "Quality filter"
    shard_pairs = (32, 4096)
    inputs: Sequence[StrPath] = ()

    def __init__(self, options: QualityOptions) -> None:
        self._options = options
        self._folders = [
            ModelFolder.find(model, is_backward, options.zoos)
            for model, is_backward in ((options.forward, False), (options.backward, True))
            if model
        ]
        if not self._folders:
            raise ModularError("Name a model as `forward`, as `backward`, or both.")
        claims = [(options.src_lang, options.tgt_lang)]
        claims += [folder.languages() for folder in self._folders]
        self.languages: Languages = (
            _agreed_language("source", [source for source, _ in claims]),
            _agreed_language("target", [target for _, target in claims]),
        )
        self.settings: dict[str, object] = {
            "Method": options.method,
            "Forward": options.forward,
            "Backward": options.backward,
        }
        variant = file_sha256(COEFFICIENTS_FILE) if options.method == CASCADE else options.beam
        models = [(folder.is_backward, folder.sha256) for folder in self._folders]
        self.identity: object = [options.method, _SCORES_VERSION, variant, models, self.languages]

    def fit(self, corpus: ShardedCorpus, workers: int) -> FittedFilter:
        runs = corpus.sample(_SAMPLE_PAIRS, _SAMPLE_BYTES)
        sample = _distinct_usable(_cleaned_pairs(corpus.gather(runs)))
        if not sample:
            raise ModularError("The corpus holds no pair with text on both sides.")
        languages = _checked_languages(self.languages, sample)
        models = [folder.scoring_model(languages, self._options.device) for folder in self._folders]
        if self._options.method == LEVENSHTEIN:
            score = partial(levenshtein_scores, models, self._options.beam)
            return FittedFilter(partial(_score_shard, score), KeepRule(keep=PAPERS_SHARE))
        cascade = Cascade.fit(sample, models, languages, workers)
        notes = sorted({decoder.note for decoder in cascade.decoders if decoder.note})
        rule = KeepRule(threshold=THRESHOLD)
        return FittedFilter(partial(_score_shard, cascade.scores), rule, notes)


def _cleaned_pairs(shard: Shard) -> list[Pair]:
    sources, targets = (map(clean, side.decoded()) for side in shard)
    return list(zip(sources, targets, strict=True))


def _distinct_usable(pairs: Sequence[Pair]) -> list[Pair]:
    return list(dict.fromkeys(pair for pair in pairs if all(pair)))


def _score_shard(score: Callable[[Sequence[Pair]], Scores], shard: Shard) -> Scores:
    """Score each distinct pair once. Unusable pairs get any score, since they are marked later."""
    pairs = _cleaned_pairs(shard)
    distinct = _distinct_usable(pairs)
    if not distinct:
        return np.zeros(len(pairs), SCORE_ROW)
    places = {pair: place for place, pair in enumerate(distinct)}
    return score(distinct)[[places.get(pair, 0) for pair in pairs]]


def _agreed_language(side: str, claims: Sequence[str | None]) -> str | None:
    """Return the language that the user and the models give for a side, if any of them does."""
    codes = [code for code in claims if code]
    languages = sorted(set(map(base_language, codes)))
    if len(languages) > 1:
        raise ModularError(
            f"The {side} cannot be both {' and '.join(languages)}. The forward model translates "
            "source to target, and the backward one target to source."
        )
    return codes[0] if codes else None


def _checked_languages(stated: Languages, sample: Sequence[Pair]) -> Languages:
    """Refuse swapped files, and detect each language that nobody has stated."""
    sources, targets = zip(*sample[:: 1 + len(sample) // _LANGUAGE_CHECK_PAIRS], strict=True)
    source_language, target_language = stated
    as_given = min(_mean_foreign(sources, source_language), _mean_foreign(targets, target_language))
    swapped = max(_mean_foreign(sources, target_language), _mean_foreign(targets, source_language))
    if as_given > max(_SWAPPED_FOREIGN_SHARE, _SWAPPED_FACTOR * swapped):
        raise ModularError(
            f"The model wants {source_language} as the source and {target_language} as the target, "
            "but the files are the other way round. Swap them, or swap `forward` and `backward`."
        )
    return source_language or main_language(sources), target_language or main_language(targets)


def _mean_foreign(texts: Sequence[str], language: str | None) -> float:
    return float(np.mean([foreign_share(text, language) for text in texts]))
