"""What `build_translator` returns for our models: a `Translator` that reads and writes plain text.

`onmt_translate`, `InferenceEnginePY` and `onmt_server` all translate through it.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import chain
from typing import Any

from onmt import model_builder
from onmt.opts import translate_opts
from onmt.translate import GNMTGlobalScorer, Translator

from onmt_modular.errors import ModularError
from onmt_modular.export.composing import model_files
from onmt_modular.formats.lines import read_lines, read_pairs
from onmt_modular.limits import check_lengths
from onmt_modular.plugin.building import options_set, stock_defaults
from onmt_modular.plugin.gold_scores import GoldScore, gold_scores
from onmt_modular.plugin.options import chosen_options
from onmt_modular.plugin.search import Search
from onmt_modular.storage import refuse_clashes
from onmt_modular.training.transforms import TOKENIZE
from onmt_modular.translation.lines import Translation, translate_lines

Results = tuple[list[list[float]], list[list[str]]]  # each line's n best scores, and their texts
Texts = tuple[Sequence[str], Sequence[str] | None]  # sources, and their targets if there are any

_ACCEPTED = set(
    """
    models backbone src tgt output encoding precision gpu gpu_ranks seed batch_size batch_type
    beam_size n_best with_score ratio length_penalty alpha min_length max_length max_length_ratio
    ban_unk_token replace_unk random_sampling_topk random_sampling_topp random_sampling_temp
    block_ngram_repeat ignore_when_blocking verbose report_time log_file log_file_level profile
    no_checks no_split
    """.split()  # noqa: SIM905
)
_IMPLIED = {"transforms": [TOKENIZE], "world_size": 1, "data_type": "text"}


class TextTranslator(Translator):
    """Translates plain text through our pipeline. `translate_batch` still takes ids."""

    opt: Any
    search: Search
    out_file: Any

    @classmethod
    def build(cls, opt: Any, **named: Any) -> "TextTranslator":
        """Load `opt`'s model. `named` are `build_translator`'s other arguments."""
        opt = checked_options(opt)
        vocabs, model, model_opt = model_builder.load_test_model(opt)
        scorer = GNMTGlobalScorer.from_opt(opt)
        self: TextTranslator = cls.from_opt(model, vocabs, opt, model_opt, scorer, **named)
        self.opt = opt
        self.search = Search(model.encoder.text_model, opt)
        return self

    def translate(self, lines: Sequence[str]) -> list[list[Translation]]:
        """Return the n best translations of each line."""
        _check_lines(lines)
        return translate_lines(
            lines,
            self.search,
            self.n_best,
            fallback=self.search.without_module,
            checks=not getattr(self.opt, "no_checks", False),
            split=not getattr(self.opt, "no_split", False),
        )

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[GoldScore]:
        """Return the log-probability of each target, given its source."""
        _check_lines(sources)
        _check_lines(targets)
        if len(sources) != len(targets):
            raise ModularError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
        return gold_scores(self.search.text_model, list(zip(sources, targets, strict=True)))

    def output_lines(self, n_best: Iterable[Translation]) -> list[str]:
        """Return one line's translations as they are written to the output."""
        if self.with_score:
            return [f"{each.text}\t{each.score}" for each in n_best]
        return [each.text for each in n_best]

    def report_gold(self, scores: Sequence[float]) -> None:
        """Log OpenNMT-py's GOLD SCORE line."""
        known = [score for score in scores if not math.isnan(score)]
        self._log(self._report_score("GOLD", sum(known), len(known)))

    def _translate(self, infer_iter: Any, *unused: Any, **also_unused: Any) -> Results:
        """Translate the text behind OpenNMT-py's batches, and append it to the output."""
        sources, targets = self._texts_of(infer_iter)
        results = self.translate(sources)
        if targets is not None and self.report_score:
            self.report_gold([gold.score for gold in self.score(sources, targets)])
        if self.out_file is None:  # opened only now, so that a failure leaves it as it was
            refuse_overwriting(self.opt)
            self.out_file = open(self.opt.output, "w", encoding="utf-8", newline="\n")  # noqa: SIM115
        for n_best in results:
            self.out_file.write("".join(f"{line}\n" for line in self.output_lines(n_best)))
        self.out_file.flush()
        return as_stock_results(results)

    def _score(self, infer_iter: Any) -> list[GoldScore]:
        sources, targets = self._texts_of(infer_iter)
        if targets is None:
            raise ModularError("There is nothing to score. Give the translations as `tgt`.")
        return self.score(sources, targets)

    def _texts_of(self, infer_iter: Any) -> Texts:
        """Return the text behind an iterator, since batching drops and reorders lines."""
        if hasattr(infer_iter, "corpora"):  # from `build_dynamic_dataset_iter`
            (corpus,) = infer_iter.corpora.values()
            if isinstance(corpus.src, list):
                return corpus.src, corpus.tgt if isinstance(corpus.tgt, list) else None
            return self.read_files(corpus.src, corpus.tgt)
        batches = [batch for batch, _ in infer_iter]
        if not all("src_text" in batch for batch in batches):
            raise ModularError(
                "This model translates plain text. Make the batches with `textbatch_to_tensor` or "
                "`build_dynamic_dataset_iter`, or pass ids to `translate_batch`."
            )
        sources = [line for batch in batches for line in batch["src_text"]]
        if not all("tgt_text" in batch for batch in batches):
            return sources, None
        return sources, [line for batch in batches for line in batch["tgt_text"]]

    def read_files(self, source: str, target: str | None) -> Texts:
        """Return the lines of a source file, and of the target file if there is one."""
        if not target:
            return list(read_lines(source, self.opt.encoding)), None
        pairs = list(read_pairs(source, target, self.opt.encoding))
        return [line for line, _ in pairs], [line for _, line in pairs]


def checked_options(opt: Any) -> Any:
    """Return a copy of the options, once each one that the user set is known to apply."""
    opt = copy(opt)
    opt.chosen = options_set(opt, stock_defaults(translate_opts))
    opt.chosen.pop("config", None)
    opt.encoding = getattr(opt, "encoding", None) or "utf-8"
    chosen_options(opt, _ACCEPTED, _IMPLIED)
    if len(opt.models) > 1:
        raise ModularError("Modules do not ensemble. Average them with onmt_average_models.")
    if not 1 <= opt.n_best <= opt.beam_size or opt.batch_size < 1:
        raise ModularError("`n_best` must be from 1 to `beam_size`, and `batch_size` from 1.")
    return opt


def as_stock_results(results: Sequence[Sequence[Translation]]) -> Results:
    scores = [[translation.score for translation in n_best] for n_best in results]
    return scores, [[translation.text for translation in n_best] for n_best in results]


def refuse_overwriting(opt: Any) -> None:
    """Refuse an output or a log file that is one of the inputs, or a file of the model."""
    needed = model_files(opt.models[0], backbone=opt.backbone)
    inputs = chain([opt.src, opt.tgt, getattr(opt, "config", None)], needed)
    refuse_clashes([opt.output, opt.log_file], inputs)


def _check_lines(lines: Sequence[str]) -> None:
    if isinstance(lines, str):
        raise ModularError("Give a list of lines, not one string.")
    check_lengths(lines)
