"""OpenNMT-py's own beam search and sampling, as an `Engine`."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import torch
from onmt.models import NMTModel
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils.misc import set_random_seed
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.engines.batching import HYPOTHESES_PER_BATCH, sorted_batches
from onmt_modular.engines.protocol import AttentionWeights, Hypothesis, Progress
from onmt_modular.engines.torch_search.attention import forced_attention
from onmt_modular.nn.workers import Workers
from onmt_modular.plugin.building import TextModel
from onmt_modular.plugin.model import ModularDecoder, ModularEncoder, model_options
from onmt_modular.plugin.narrowing import NarrowedTranslator
from onmt_modular.text.pipeline import Pieces

_TOKENS_PER_BATCH = 4096


class Search:
    """Translates batches with OpenNMT-py's `Translator`, one batch on each core."""

    prunes = False

    def __init__(self, text_model: TextModel, opt: Any) -> None:
        """`opt` holds `onmt_translate`'s options, and `opt.chosen` those that the user set."""
        self.text_model = text_model
        self.pipeline = text_model.pipeline
        self.on_step: Callable[[int], None] | None = None  # is told each step's hypothesis count
        self._vocabs = text_model.vocabs
        self._device = text_model.model.device
        self._chosen = getattr(opt, "chosen", {})
        self._scorer = GNMTGlobalScorer.from_opt(opt)
        set_random_seed(opt.seed, self._device.type == "cuda")
        self._opt = copy(opt)
        self._opt.seed = -1  # or each batch's translator would draw the same numbers
        self._opt.replace_unk = False  # the text pipeline leaves no unknown token in the output
        # Samples must be drawn in one order, or a seed would not repeat them.
        samples = opt.random_sampling_topk not in (0, 1) or opt.random_sampling_topp
        self._workers = Workers(parallel=self._device.type == "cpu" and not samples)

    def search(
        self, sources: list[Pieces], progress: Progress | None = None, is_retry: bool = False
    ) -> list[list[Hypothesis]]:
        results = self._workers.map(self._search_batch, self._batches(sources))
        return [found for batch in results for found in batch]

    def attention(
        self, pairs: Sequence[tuple[Pieces, Sequence[str]]]
    ) -> Iterator[AttentionWeights]:
        return forced_attention(self.text_model.model, self.pipeline.tokenizer, pairs)

    def without_module(self) -> "Search | None":
        """Return the same search on the bare backbone, if that translates, sharing its weights."""
        if self.text_model.bare_pipeline is None:
            return None
        bare = copy(self)
        bare.pipeline = self.text_model.bare_pipeline()
        bare.text_model = TextModel(self.text_model.model.with_module({}), bare.pipeline)
        return bare

    def _batches(self, sources: list[Pieces]) -> list[list[Pieces]]:
        if "batch_size" not in self._chosen:
            sentences = HYPOTHESES_PER_BATCH[self._device.type] / self._opt.beam_size
            return sorted_batches(sources, _TOKENS_PER_BATCH, sentences, self._workers.count)
        if self._opt.batch_type == "sents":
            return sorted_batches(sources, sys.maxsize, self._opt.batch_size)
        return sorted_batches(sources, self._opt.batch_size)

    def _search_batch(self, sources: list[Pieces]) -> list[list[Hypothesis]]:
        tokenizer = self.pipeline.tokenizer
        ids = [torch.tensor(tokenizer.source.ids(source)) for source in sources]
        batch = {
            "src": pad_sequence(ids, batch_first=True)[:, :, None].to(self._device),
            "srclen": torch.tensor([len(source) for source in sources], device=self._device),
        }

        def pieces_of(found: Tensor) -> list[str]:
            return [
                tokenizer.vocabulary[index] for index in found.tolist() if index != tokenizer.end_id
            ]

        results = self._translator(sources[0]).translate_batch(batch, attn_debug=False)
        return [
            [
                Hypothesis(pieces_of(found), float(score))
                for found, score in zip(predictions, scores, strict=True)
            ]
            for predictions, scores in zip(results["predictions"], results["scores"], strict=True)
        ]

    def _before_step(self, decoder: object, inputs: tuple[Tensor, ...]) -> None:
        self._workers.share_cores()
        if on_step := self.on_step:
            on_step(len(inputs[0]))

    def _translator(self, longest: Pieces) -> Translator:
        """Return a translator for one batch, since it and its decoder hold a search's state."""
        tokenizer = self.pipeline.tokenizer
        model = NMTModel(_SearchEncoder(self.text_model), _SearchDecoder(self.text_model))
        model.generator = torch.nn.Identity()
        model.decoder.register_forward_pre_hook(self._before_step)
        model_opt = model_options(self.text_model)
        stock = NarrowedTranslator.from_opt(
            model, self._vocabs, self._opt, model_opt, global_scorer=self._scorer
        )
        # OpenNMT-py looks these up under its own spellings.
        stock._tgt_eos_idx = tokenizer.end_id
        stock._tgt_unk_idx = tokenizer.unknown_id
        stock.ban_unk_token = self._opt.ban_unk_token or not self.pipeline.reads_unknown
        stock.min_length = self._chosen.get("min_length", 1)  # as in CTranslate2
        stock.max_length_ratio = self._chosen.get("max_length_ratio", 0)
        limit = self._chosen.get("max_length") or self.pipeline.output_limit(longest)
        stock.max_length = min(limit, self.pipeline.max_positions - len(tokenizer.opening))
        return stock


class _SearchEncoder(ModularEncoder):
    """Returns its states as the final state, which the search does not copy for every beam."""

    def forward(self, src: Tensor, src_len: Tensor) -> Any:
        states, _, _ = super().forward(src, src_len)
        return src_len[:, None], states, src_len


class _SearchDecoder(ModularDecoder):
    """Includes the output layer, which then runs once for each sentence at the first step."""

    def __init__(self, text_model: TextModel) -> None:
        super().__init__(text_model)
        tokenizer = text_model.pipeline.tokenizer
        banned = tokenizer.target.ids(tokenizer.settings.banned)
        self._banned = torch.tensor(banned, dtype=torch.long, device=text_model.model.device)

    def init_state(self, src: Tensor, enc_out: Tensor, enc_final_hs: Tensor) -> None:
        super().init_state(src, enc_final_hs, None)

    def _step_output(self, states: Tensor) -> Tensor:
        logits: Tensor = self.text_model.model.output(states)
        return logits.float().index_fill_(-1, self._banned, -math.inf)
