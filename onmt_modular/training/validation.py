"""Score the model on the `valid` corpus."""

import random

from sacrebleu.metrics import TER
from sacrebleu.metrics.base import Metric

from onmt_modular.engines.protocol import Engine
from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import bleu
from onmt_modular.nn.batch import example_size
from onmt_modular.training.batches import BatchSize, Prepare
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.history import Scores
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.processes import from_first_process
from onmt_modular.training.trainer import Trainer
from onmt_modular.translation.lines import translate_lines


class Validation:
    """Perplexity and accuracy and, if the options ask for them, BLEU and TER."""

    def __init__(
        self,
        corpus: Corpus,
        prepare: Prepare,
        target_language: str,
        options: TrainingOptions,
        engine: Engine,
    ) -> None:
        """`engine` translates with the model that is being trained."""
        self._pairs = list(corpus)
        self._engine = engine
        random.seed(0)  # text to denoise gets the same noise in every run
        examples = prepare(corpus.files.name, self._pairs)
        if not examples:
            raise ModularError("No pair of the corpus 'valid' fits the backbone's vocabulary.")
        size = BatchSize(options.valid_batch_size, options.batch_type)
        self._batches = size.cut(sorted(examples, key=example_size))

        wanted = {*options.valid_metrics, *options.early_stopping_criteria}
        self._metrics: dict[str, Metric] = {}
        if "BLEU" in wanted:
            self._metrics["BLEU"] = bleu(target_language)
        if "TER" in wanted:
            self._metrics["TER"] = TER()
        if self._metrics and corpus.files.language:
            raise ModularError(f"{min(self._metrics)} needs a corpus 'valid' with a `path_tgt`.")

    def scores(self, trainer: Trainer, only: str | None = None) -> Scores:
        """Return the first process's scores. If `only` one is needed, others may be missing.

        All go by these, or one process might stop early while the others wait for it.
        """
        scores = trainer.evaluate(self._batches).scores()
        if self._metrics and (only is None or only in self._metrics):
            sources = [source for source, _ in self._pairs]
            references = [target for _, target in self._pairs]
            # Without retries, so that the score shows what the model itself has learnt.
            found = translate_lines(sources, self._engine, checks=False)
            translations = [best.text for (best,) in found]
            for name, metric in self._metrics.items():
                scores[name] = metric.corpus_score(translations, [references]).score
        return from_first_process(scores)
