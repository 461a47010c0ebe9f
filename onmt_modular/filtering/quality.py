"""Phase II: keep the pairs whose sides translate each other."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.filtering.cascade import Cascade
from onmt_modular.filtering.judge import JudgeFolder, unload_models
from onmt_modular.filtering.language import foreign_share, main_language
from onmt_modular.filtering.report import FilterResult
from onmt_modular.filtering.round_trip import PAPERS_SHARE, similarities
from onmt_modular.filtering.run import Fitted, run_filter
from onmt_modular.filtering.scores import ROW, Scores
from onmt_modular.filtering.selection import Rule
from onmt_modular.filtering.spool import Shard, Spool, decoded_pairs
from onmt_modular.filtering.verdict import THRESHOLD, WEIGHTS_FILE
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import Paths, pair_files
from onmt_modular.hardware import available_cores
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.text.languages import base_language
from onmt_modular.text.normalizing import clean

METHODS = ("cascade", "levenshtein")

_METHOD = 2  # raised whenever scores change, so that stored ones are not mixed with new ones
_SAMPLE_PAIRS, _SAMPLE_BYTES = 30_000, 16 << 20
_SIDES = ("source", "target")


def filter_quality(
    source: Paths,
    target: Paths | None,
    output: StrPath,
    *,
    forward: StrPath | None = None,
    backward: StrPath | None = None,
    method: str = METHODS[0],
    keep: int | float | None = None,
    threshold: float | None = None,
    beam: int = 1,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    device: str = "cpu",
    zoos: Sequence[StrPath] = (),
    workers: int | None = None,
    **execution: Any,
) -> FilterResult:
    """`execution` takes `encoding`, `cluster` and `progress`."""
    rule = Rule(keep, threshold)
    if method not in METHODS or beam < 1:
        raise ModularError(f"`method` takes {' or '.join(METHODS)}, and `beam` is at least 1.")
    if device != "cpu":  # CUDA does not survive a fork
        workers = 1
    models = {"Forward": forward, "Backward": backward}
    chosen = _QualityFilter(models, method, beam, (src_lang, tgt_lang), device, zoos, workers)
    files = pair_files(source, target, (chosen.languages[0], chosen.languages[1]))
    try:
        return run_filter(chosen, *files, output, rule, workers=workers, **execution)
    finally:
        unload_models()  # with one worker, they are in the caller's own process


class _QualityFilter:
    title = "Quality filter"
    shard_pairs = (32, 4096)
    inputs: Sequence[StrPath] = ()

    def __init__(
        self,
        models: dict[str, StrPath | None],
        method: str,
        beam: int,
        languages: Sequence[str | None],
        device: str,
        zoos: Sequence[StrPath],
        workers: int | None,
    ) -> None:
        self._folders = [
            JudgeFolder.of(model, way == "Backward", zoos) for way, model in models.items() if model
        ]
        if not self._folders:
            raise ModularError("Name a model as `forward`, as `backward`, or both.")
        self._method, self._beam, self._device, self._workers = method, beam, device, workers
        self.languages = _agreed([languages, *filter(None, (f.languages() for f in self._folders))])
        self.settings: dict[str, object] = {"Method": method, **models}
        variant = file_sha256(WEIGHTS_FILE) if method == "cascade" else beam
        judges = [(folder.is_backward, folder.sha256) for folder in self._folders]
        self.identity: object = [method, _METHOD, variant, judges, self.languages]

    def fit(self, spool: Spool) -> Fitted:
        runs = spool.sample(_SAMPLE_PAIRS, _SAMPLE_BYTES)
        pairs = _cleaned((spool.sides[0].gather(runs), spool.sides[1].gather(runs)))
        sample = list(dict.fromkeys(filter(all, pairs)))
        if not sample:
            raise ModularError("The corpus holds no pair with text on both sides.")
        languages = _checked_languages(self.languages, sample)
        judges = [folder.judge(languages, self._device) for folder in self._folders]
        if self._method == "levenshtein":
            score = partial(similarities, judges, self._beam)
            return Fitted(partial(_score, score), Rule(keep=PAPERS_SHARE))
        cascade = Cascade.fit(sample, judges, languages, self._workers or available_cores())
        notes = sorted({model.note for model in cascade.models} - {""})
        return Fitted(partial(_score, cascade), Rule(threshold=THRESHOLD), notes)


def _cleaned(shard: Shard) -> list[Pair]:
    return [(clean(source), clean(target)) for source, target in decoded_pairs(shard)]


def _score(score: Callable[[Sequence[Pair]], Scores], shard: Shard) -> Scores:
    pairs = _cleaned(shard)
    places = {pair: at for at, pair in enumerate(dict.fromkeys(filter(all, pairs)))}
    found = score(list(places)) if places else np.zeros(1, ROW)
    return found[[places.get(pair, 0) for pair in pairs]]  # unusable pairs are marked later


def _agreed(claims: Sequence[Sequence[str | None]]) -> list[str | None]:
    """Each side's language, from the user and from the models."""
    agreed = []
    for side, codes in zip(_SIDES, zip(*claims, strict=True), strict=True):
        if len(names := sorted({base_language(code) for code in codes if code})) > 1:
            raise ModularError(
                f"The {side} cannot be both {' and '.join(names)}. The forward model translates "
                "source to target, and the backward one target to source."
            )
        agreed.append(next(filter(None, codes), None))
    return agreed


def _checked_languages(stated: Sequence[str | None], sample: Sequence[Pair]) -> list[str | None]:
    sides = list(zip(*sample[:: 1 + len(sample) // 500], strict=True))

    def foreign(languages: Sequence[str | None]) -> list[float]:
        return [
            float(np.mean([foreign_share(t, code) for t in s]))
            for s, code in zip(sides, languages, strict=True)
        ]

    if min(foreign(stated)) > max(0.3, 2 * max(foreign(stated[::-1]))):
        raise ModularError(
            f"The model wants {stated[0]} as the source and {stated[1]} as the target, but the "
            "files are the other way round. Swap them, or swap `forward` and `backward`."
        )
    return [code or main_language(side) for code, side in zip(stated, sides, strict=True)]
