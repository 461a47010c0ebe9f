"""The steps of `adapt`: read, clean, hold out, train, compare with the start, and publish.

A run's folder is named by a hash of what it was given. Its config is written last of its plan, so
a second call that finds the config goes straight to training, which resumes.
"""

import hashlib
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from onmt_modular.evaluation.scores import TestSet
from onmt_modular.formats.lines import Pair, line_writer
from onmt_modular.recipes.adapt.cleaning import Cleaned, clean_memory
from onmt_modular.recipes.adapt.origin import Origin
from onmt_modular.recipes.adapt.release import release
from onmt_modular.recipes.adapt.request import Request
from onmt_modular.recipes.adapt.result import (
    RESULT,
    START,
    AdaptResult,
    changes_of,
    has_gained,
    scores_of,
    telling_examples,
)
from onmt_modular.recipes.adapt.schedule import Pace
from onmt_modular.recipes.train import train
from onmt_modular.storage import atomic_write
from onmt_modular.training.amount import Amount
from onmt_modular.training.corpus import VALID, Corpus, for_training
from onmt_modular.training.hold_out import FEWEST_PAIRS_TO_JUDGE, held_out_size, with_held_out
from onmt_modular.training.language_check import check_languages
from onmt_modular.training.safe_defaults import FEWEST_STEPS, steps_needed
from onmt_modular.training.start import start_fresh, start_from
from onmt_modular.translation.translator import Translator
from onmt_modular.weights.stored.checkpoint import Checkpoint

logger = logging.getLogger("onmt")

_CLEANING_SHARE = 0.2  # of the time at most, which cleans more than the rest can train on
_SAVE_EVERY = 50  # steps, which is all that a kill costs
_NEW_DIRECTION_FACTOR = 10  # on the steps, since a backbone learns a direction slowly
# Corrections are to be learnt by heart, so they get a rate of their own and ever more steps.
_CORRECTION_OPTIONS = {"learning_rate": 0.001, "anchor_weight": 30}
_CORRECTION_STEPS = (30, 60, 120)
_HASH_DIGITS = 10
_CONFIG_HEADER = "# Repeat this with `onmt_train -config`, after setting another save_model.\n"


class Adaptation:
    """One call of `adapt`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._deadline = time.monotonic() + 60 * request.minutes
        self._translation_seconds = 0.0  # of the latest call of `_translate`
        self._corpus = Corpus(request.files)
        check_languages(self._corpus, request.direction.source, request.direction.target)
        self._origin = Origin.of(request)
        module = self._origin.module
        self._pipeline = self._origin.backbone.pipeline(module.direction, module.spelling)
        facts = (self._corpus.sha256, self._origin.identity(), module.direction)
        digest = hashlib.sha256(repr((facts, request.minutes, request.steps)).encode()).hexdigest()
        self._folder = request.work / digest[:_HASH_DIGITS]

    def run(self) -> AdaptResult:
        if self._request.from_model and (corrections := self._corrections()):
            return self._correct(corrections)
        config = self._folder / "train.yaml"
        if config.exists():
            before = None
        else:
            cleaned = clean_memory(
                self._corpus, self._pipeline, _CLEANING_SHARE * self._time_left()
            )
            logger.info(cleaned)
            corpora = self._split(cleaned)
            if len(corpora) < 2:
                return AdaptResult(self._too_few(len(cleaned.pairs)))
            before = self._plan(config, corpora, cleaned)
        return self._train_and_judge(config, before)

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _split(self, cleaned: Cleaned) -> list[Corpus]:
        """Return the pairs to train on and the held-out ones, as far as there are any."""
        size = held_out_size(len(cleaned.pairs))
        return with_held_out([Corpus(self._request.files, cleaned.pairs)], size) if size else []

    def _too_few(self, pairs: int) -> str:
        start = self._request.from_model or f"{self._request.direction.short_name}/base"
        return (
            f"{pairs:,} pairs are too few, or too alike, to show a gain: that takes "
            f"{FEWEST_PAIRS_TO_JUDGE} distinct ones. With `--from {start}`, a memory of fewer is "
            "learnt as corrections."
        )

    def _plan(self, config: Path, corpora: list[Corpus], cleaned: Cleaned) -> list[str]:
        """Write the text and the config. Return the start's translations of the held-out text."""
        data = {corpus.files.name: self._write(corpus.files.name, corpus) for corpus in corpora}
        before = self._translate(None, [source for source, _ in corpora[-1]])
        steps = self._request.steps or self._fitted_steps(corpora, cleaned)
        self._write_config(config, data, train_steps=steps, valid_steps=steps)
        return before

    def _fitted_steps(self, corpora: list[Corpus], cleaned: Cleaned) -> int:
        """Return the steps that the data needs, or as many as there is time for."""
        if self._origin.module.trans:
            start = start_from(Checkpoint(self._origin.module), {}, corpora)
        else:
            start = start_fresh(self._origin.config(self._folder), corpora)
        amount = Amount.of(for_training(corpora), self._pipeline)
        needed = steps_needed(start.options, amount)
        if not self._origin.translates:
            needed *= _NEW_DIRECTION_FACTOR
        pace = Pace.measure(start, cleaned.examples, amount.tokens)
        seconds = self._time_left() - self._translation_seconds
        steps_per_epoch = amount.tokens / start.options.batch_size
        fitting = pace.steps_within(seconds, steps_per_epoch, cleaned.encoding_seconds)
        if fitting < FEWEST_STEPS:
            logger.warning(
                f"Even {FEWEST_STEPS} steps will take longer than the time that is left."
            )
        elif fitting < needed:
            logger.info(f"There is time for {fitting:,} steps. The data could use {needed:,}.")
        return max(FEWEST_STEPS, min(needed, fitting))

    def _train_and_judge(self, config: Path, before: list[str] | None) -> AdaptResult:
        checkpoint = train(config).last
        held_out = self._test_set(VALID)
        before = before or self._translate(None, held_out.sources)
        changes = changes_of(held_out, before, self._translate(checkpoint, held_out.sources))
        scores = scores_of(changes, self._request.direction.target)
        bleu = [scores.get(model, scores.tests[0]) for model in (START, RESULT)]
        verdict = (
            f"On {len(changes)} held-out pairs, BLEU went from {bleu[0].score:.1f} with "
            f"{self._origin.label} to {bleu[1].score:.1f} (p = {bleu[1].p_value:.3f})."
        )
        result = AdaptResult(verdict, None, checkpoint, config, scores, telling_examples(changes))
        if not has_gained(scores):
            return replace(result, verdict=f"{verdict} Nothing was gained.")
        return replace(result, published=release(self._request, checkpoint, verdict, None))

    def _corrections(self) -> list[Pair]:
        """Return the last target of each source, or nothing if there are enough pairs to judge."""
        targets: dict[str, str] = {}
        for source, target in self._corpus:
            targets[source] = target
            if len(targets) >= FEWEST_PAIRS_TO_JUDGE:
                return []
        return list(targets.items())

    def _correct(self, pairs: list[Pair]) -> AdaptResult:
        """Train for as few steps as make the corrections come out as given."""
        data = {"corrections": self._write("corrections", pairs)}
        test = self._test_set("corrections")
        before = self._translate(None, test.sources)
        wrong = [c for c in changes_of(test, before, before) if not c.is_as_given]
        known = len(pairs) - len(wrong)
        best = AdaptResult("", examples=wrong)
        for steps in [self._request.steps] if self._request.steps else _CORRECTION_STEPS:
            if not best.examples or (best.checkpoint and self._time_left() < 0):
                break
            config = self._folder / f"corrections-{steps}.yaml"
            self._write_config(config, data, train_steps=steps, **_CORRECTION_OPTIONS)
            checkpoint = train(config).last
            changes = changes_of(test, before, self._translate(checkpoint, test.sources))
            wrong = [change for change in changes if not change.is_as_given]
            if len(wrong) < len(best.examples):
                best = AdaptResult("", None, checkpoint, config, None, wrong)
            elif best.checkpoint:
                break
        verdict = (
            f"{len(pairs) - len(best.examples)} of {len(pairs)} corrections come out as given; "
            f"with {self._origin.label}, {known} did."
        )
        if best.checkpoint is None:
            return replace(best, verdict=f"{verdict} Nothing was gained.")
        published = release(self._request, best.checkpoint, verdict, self._origin.entry)
        return replace(best, verdict=verdict, published=published)

    def _translate(self, checkpoint: Path | None, sources: Sequence[str]) -> list[str]:
        """Translate with checks and retries, with a checkpoint or else with the start."""
        # One engine for both sides of the comparison, and no second copy of the backbone in torch.
        translator = Translator(checkpoint or self._origin.save(self._folder), engine="ct2")
        started = time.monotonic()
        translations = translator.translate(sources)
        self._translation_seconds = time.monotonic() - started
        return translations

    def _paths(self, corpus: str) -> dict[str, str]:
        return {f"path_{side}": f"{self._folder / corpus}.{side}" for side in ("src", "tgt")}

    def _test_set(self, corpus: str) -> TestSet:
        source, target = self._paths(corpus).values()
        return TestSet.read(corpus, source, target)

    def _write(self, corpus: str, pairs: Corpus | list[Pair]) -> dict[str, str]:
        """Write a corpus into the run's folder, and return its entry for a config."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for side, path in enumerate(self._paths(corpus).values()):
            with line_writer(path) as writer:
                writer.write(pair[side] for pair in pairs)
        return self._paths(corpus)

    def _write_config(self, path: Path, data: dict[str, Any], **options: Any) -> None:
        config = {
            **self._origin.config(self._folder),
            "data": data,
            "save_model": os.fspath(path.with_suffix("")),
            **options,
            "save_checkpoint_steps": _SAVE_EVERY,
            "keep_checkpoint": 1,
            "skip_language_check": True,  # it has been done, on the whole memory
        }
        with atomic_write(path) as draft:
            text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            draft.write_text(_CONFIG_HEADER + text, encoding="utf-8")
