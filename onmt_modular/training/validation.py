"""Scores of the model on the `valid` corpus."""

import random
from collections.abc import Callable

from sacrebleu.metrics import TER
from sacrebleu.metrics.base import Metric

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import bleu
from onmt_modular.nn.batch import example_size
from onmt_modular.training.batches import BatchSize, Prepare
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.recipe import Recipe
from onmt_modular.training.trainer import Trainer


class Validation:
    def __init__(
        self,
        corpus: Corpus,
        prepare: Prepare,
        language: str,
        recipe: Recipe,
        translate: Callable[[list[str]], list[str]],
    ) -> None:
        self._pairs = [corpus[index] for index in range(len(corpus))]
        self._translate = translate
        random.seed(0)  # text to denoise gets the same noise in every run
        examples = prepare(corpus.files.name, self._pairs)
        if not examples:
            raise ModularError("No pair of the corpus 'valid' fits the backbone's vocabulary.")
        size = BatchSize(recipe.valid_batch_size, recipe.batch_type)
        self._batches = size.cut(sorted(examples, key=example_size))
        metrics: dict[str, Callable[[], Metric]] = {"BLEU": lambda: bleu(language), "TER": TER}
        wanted = {*recipe.valid_metrics, *recipe.early_stopping_criteria}
        self._metrics = {name: build() for name, build in metrics.items() if name in wanted}
        if self._metrics and corpus.files.language:
            raise ModularError(f"{min(self._metrics)} needs a corpus 'valid' with a `path_tgt`.")

    def scores(self, trainer: Trainer) -> dict[str, float]:
        scores = trainer.evaluate(self._batches).scores()
        if self._metrics:
            sources, references = map(list, zip(*self._pairs, strict=True))
            translations = self._translate(sources)
            for name, metric in self._metrics.items():
                scores[name] = metric.corpus_score(translations, [references]).score
        return scores
