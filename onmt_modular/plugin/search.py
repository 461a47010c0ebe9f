"""OpenNMT-py's own beam search and sampling, as an engine."""

import sys
from collections.abc import Callable
from copy import copy
from typing import Any

import torch
from onmt.model_builder import build_decoder
from onmt.models import NMTModel
from onmt.opts import translate_opts
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils.misc import set_random_seed
from onmt.utils.parse import ArgumentParser
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.engines.batching import HYPOTHESES_PER_BATCH, sorted_batches
from onmt_modular.engines.protocol import Hypothesis, Progress
from onmt_modular.hardware import stop_heap_growth
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.workers import Workers
from onmt_modular.plugin.model import Loaded, as_stock_model
from onmt_modular.plugin.narrowing import NarrowedTranslator
from onmt_modular.text.pipeline import Pieces, TextPipeline
from onmt_modular.translation.lines import translate_lines

_TOKENS_PER_BATCH = 4096
_ROWS_TO_SETTLE = 16_000  # decoded positions, by when the heap holds what a batch needs


class Search:
    def __init__(self, loaded: Loaded, opt: Any, caps_memory: bool = False) -> None:
        """`caps_memory` is for a process that does nothing else."""
        self._vocabs, self._model, self._model_opt = loaded
        self.pipeline: TextPipeline = self._model_opt.pipeline
        self._device = self._model_opt.modular_model.device
        self._opt = opt = copy(opt)
        self._chosen = getattr(opt, "chosen", {})
        self._scorer = GNMTGlobalScorer.from_opt(opt)
        opt.replace_unk = False  # no output holds one
        set_random_seed(opt.seed, self._device.type == "cuda")
        opt.seed = -1  # or each batch would draw the same numbers
        # Samples must be drawn in one order, or a seed would not repeat them.
        samples = opt.random_sampling_topk not in (0, 1) or opt.random_sampling_topp
        self._rows, self._caps_memory = 0, caps_memory
        self._workers = Workers(side_by_side=self._device.type == "cpu" and not samples)

    def search(
        self, sources: list[Pieces], progress: Progress | None = None
    ) -> list[list[Hypothesis]]:
        results = self._workers.map(self._search, self._batches(sources))
        return [found for batch in results for found in batch]

    def _batches(self, sources: list[Pieces]) -> list[list[Pieces]]:
        size = self._opt.batch_size if "batch_size" in self._chosen else None
        if size and self._opt.batch_type == "sents":
            return sorted_batches(sources, sys.maxsize, size)
        if size:
            return sorted_batches(sources, size)
        sentences = HYPOTHESES_PER_BATCH[self._device.type] / self._opt.beam_size
        return sorted_batches(sources, _TOKENS_PER_BATCH, sentences, self._workers.count)

    def _search(self, sources: list[Pieces]) -> list[list[Hypothesis]]:
        tokenizer = self.pipeline.tokenizer
        ids = [torch.tensor(tokenizer.source.ids(source)) for source in sources]
        batch = {
            "src": pad_sequence(ids, batch_first=True)[:, :, None].to(self._device),
            "srclen": torch.tensor([len(source) for source in sources], device=self._device),
        }
        results = self._translator(sources[0]).translate_batch(batch, attn_debug=False)
        return [
            [
                Hypothesis([tokenizer.vocabulary[index] for index in found.tolist()], float(score))
                for found, score in zip(predictions, scores, strict=True)
            ]
            for predictions, scores in zip(results["predictions"], results["scores"], strict=True)
        ]

    def _before_step(self, decoder: object, inputs: tuple[torch.Tensor, ...]) -> None:
        self._workers.share_cores()
        self._rows += len(inputs[0])
        if self._caps_memory and self._rows > _ROWS_TO_SETTLE:
            self._caps_memory = False
            stop_heap_growth()

    def _translator(self, longest: Pieces) -> Translator:
        """One for each batch, since it and its decoder hold the state of a search."""
        opt, tokenizer = self._opt, self.pipeline.tokenizer
        model = NMTModel(self._model.encoder, build_decoder(self._model_opt, None))
        model.generator = self._model.generator
        model.decoder.register_forward_pre_hook(self._before_step)
        stock = NarrowedTranslator.from_opt(
            model, self._vocabs, opt, self._model_opt, global_scorer=self._scorer
        )
        # Stock looks these up under its own spellings.
        stock._tgt_eos_idx, stock._tgt_unk_idx = tokenizer.end_id, tokenizer.unknown_id
        stock.ban_unk_token = opt.ban_unk_token or not self.pipeline.spelling.reads_unknown
        stock.min_length = self._chosen.get("min_length", 1)  # as in CTranslate2
        stock.max_length_ratio = self._chosen.get("max_length_ratio", 0)
        limit = self._chosen.get("max_length") or self.pipeline.output_limit(longest)
        stock.max_length = min(limit, self.pipeline.max_positions - len(tokenizer.opening))
        return stock


def greedy_translation(
    model: ModularModel, pipeline: TextPipeline
) -> Callable[[list[str]], list[str]]:
    """For validation during training."""

    def translate(lines: list[str]) -> list[str]:
        parser = ArgumentParser()
        translate_opts(parser)
        opt = parser.parse_args(["-model", "", "-src", "", "-beam_size", "1"])
        search = Search(as_stock_model(model.eval(), pipeline), opt)
        return [n_best[0].text for n_best in translate_lines(lines, search)]

    return translate
