"""Greedy search on the torch model, for validation during training."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.engines.batching import HYPOTHESES_PER_BATCH, sorted_batches
from onmt_modular.engines.protocol import AttentionWeights, Hypothesis, Progress
from onmt_modular.engines.torch_attention import forced_attention
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.workers import Workers
from onmt_modular.text.pipeline import Pieces, TextPipeline

_TOKENS_PER_BATCH = 4096


class GreedyEngine:
    """An `Engine` that writes the likeliest piece at each step. Its hypotheses have no score."""

    def __init__(self, model: ModularModel, pipeline: TextPipeline) -> None:
        self._model, self.pipeline = model, pipeline
        self._workers = Workers(parallel=model.device.type == "cpu")
        tokenizer = pipeline.tokenizer
        banned = list(tokenizer.target.ids(tokenizer.settings.banned))
        if not pipeline.reads_unknown:
            banned.append(tokenizer.unknown_id)
        self._banned = torch.tensor(banned, dtype=torch.long, device=model.device)

    def search(
        self, sources: list[Pieces], progress: Progress | None = None
    ) -> list[list[Hypothesis]]:
        self._model.eval()
        most_sentences = HYPOTHESES_PER_BATCH[self._model.device.type]
        batches = sorted_batches(sources, _TOKENS_PER_BATCH, most_sentences, self._workers.count)
        results = self._workers.map(self._search_batch, batches)
        if progress:
            progress(1.0)
        return [[hypothesis] for batch in results for hypothesis in batch]

    def attention(
        self, pairs: Sequence[tuple[Pieces, Sequence[str]]]
    ) -> Iterator[AttentionWeights]:
        return forced_attention(self._model, self.pipeline.tokenizer, pairs)

    @torch.no_grad()
    def _search_batch(self, sources: list[Pieces]) -> list[Hypothesis]:
        model, tokenizer = self._model, self.pipeline.tokenizer
        cache = self._encode(sources)
        unfinished = torch.arange(len(sources), device=model.device)
        for forced in tokenizer.opening:
            states = model.decode_step(torch.full_like(unfinished, forced), cache)
        written: list[list[str]] = [[] for _ in sources]
        limit = self.pipeline.output_limit(sources[0])  # the first source is the longest
        for step in range(limit):
            self._workers.share_cores()
            ids = self._likeliest(states, may_end=step > 0)
            goes_on = ids != tokenizer.end_id
            if not goes_on.any():
                break
            if not goes_on.all():
                unfinished, ids = unfinished[goes_on], ids[goes_on]
                cache.select(itemgetter(goes_on))
            for sentence, piece in zip(unfinished.tolist(), ids.tolist(), strict=True):
                written[sentence].append(tokenizer.vocabulary[piece])
            if step + 1 < limit:
                states = model.decode_step(ids, cache)
        return [Hypothesis(pieces) for pieces in written]

    def _encode(self, sources: list[Pieces]) -> KVCache:
        """Run Enc and Trans, and return the decoder's empty KV cache for their output."""
        model = self._model
        ids = [self.pipeline.tokenizer.source.ids(source) for source in sources]
        layout = model.layout(ids)
        states = model.transfer(model.encode(ids, layout), layout)
        padded = pad_sequence(list(layout.split(states)), batch_first=True)
        lengths = torch.tensor([len(source) for source in ids], device=model.device)
        return model.start_decoding(padded, lengths)

    def _likeliest(self, states: Tensor, may_end: bool) -> Tensor:
        """[sentences, width] -> the id of each sentence's next piece"""
        logits: Tensor = self._model.output(states).float()
        logits.index_fill_(-1, self._banned, -math.inf)
        if not may_end:  # as in CTranslate2, a translation is never empty
            logits[:, self.pipeline.tokenizer.end_id] = -math.inf
        return logits.max(-1).indices
