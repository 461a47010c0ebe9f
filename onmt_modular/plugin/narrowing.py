"""OpenNMT-py's beam search, shown only the top-k pieces of each hypothesis.

Its search makes several passes over the scores of the whole vocabulary at every step. Only each
hypothesis's `beam_size` best pieces can enter the beam, so those alone give the same result.
"""

import math
from typing import Any

import torch
from onmt.translate import BeamSearch, Translator
from torch import Tensor

_SCORES_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 30}  # on a CPU, they should stay in cache
_GROUP_SIZE = 32  # top-k first looks at the maxima of groups of this many pieces
_END_COLUMN = 0
_UNKNOWN_COLUMN = 1


class NarrowedTranslator(Translator):
    """A `Translator` whose beam search sees a few columns. Its decoder must return logits."""

    # The end and unknown tokens, which the search addresses by id. None turns narrowing off.
    _fixed_ids: Tensor | None = None

    def _translate_batch_with_strategy(self, batch: Any, search: Any) -> Any:
        is_large = self._tgt_vocab_len > 2 * _GROUP_SIZE * self.beam_size
        if is_large and isinstance(search, BeamSearch) and not self.block_ngram_repeat:
            self._narrow(search, batch["src"].device)
        try:
            results = super()._translate_batch_with_strategy(batch, search)
            if isinstance(search, BeamSearch):  # Retries can use all that finished, not only n.
                results["scores"] = [[each[0] for each in found] for found in search.hypotheses]
                results["predictions"] = [
                    [each[1] for each in found] for found in search.hypotheses
                ]
            return results
        finally:
            vars(search).pop("advance", None)  # a reference cycle would keep the KV cache alive

    def _narrow(self, search: Any, device: torch.device) -> None:
        """Make the search choose among columns, and turn its choices back into ids."""
        self._fixed_ids = torch.tensor([search.eos, search.unk], device=device)
        search.eos = _END_COLUMN
        search.unk = _UNKNOWN_COLUMN
        advance = search.advance

        def advance_by_column(scores: Tensor, attention: None) -> None:
            advance(scores, attention)
            columns = search.topk_ids.view(-1)
            search.alive_seq[:, -1] = self._column_ids[search.select_indices, columns]

        search.advance = advance_by_column

    def _decode_and_generate(self, ids: Tensor, enc_out: Tensor, batch: Any, **named: Any) -> Any:
        if self._fixed_ids is None:
            return super()._decode_and_generate(ids, enc_out, batch, **named)
        output, _ = self.model.decoder(ids, enc_out, named["src_len"], named["step"])
        logits = output[:, 0]
        chunks = logits.split(max(1, _SCORES_AT_ONCE[ids.device.type] // logits.shape[1]))
        found = [_top_k(chunk.log_softmax(1), self.beam_size, self._fixed_ids) for chunk in chunks]
        scores, self._column_ids = map(torch.cat, zip(*found, strict=True))
        return scores, None


def _top_k(scores: Tensor, count: int, fixed_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores and ids of the fixed and the `count` best pieces: [rows, fixed + count].

    The best pieces lie in the groups with the best maxima, so only those groups are searched.
    """
    rows, size = scores.shape
    fixed_scores = scores[:, fixed_ids]
    scores.index_fill_(1, fixed_ids, -math.inf)
    all_ids = torch.arange(size, device=scores.device)
    groups = size // _GROUP_SIZE
    grouped = groups * _GROUP_SIZE
    maxima = scores[:, :grouped].unflatten(1, (_GROUP_SIZE, groups)).amax(1)
    members = maxima.topk(count).indices[:, :, None] + all_ids[:grouped:groups]
    candidates = torch.cat([members.flatten(1), all_ids[grouped:].expand(rows, -1)], 1)
    best_scores, columns = scores.gather(1, candidates).topk(count)
    ids = torch.cat([fixed_ids.expand(rows, -1), candidates.gather(1, columns)], 1)
    return torch.cat([fixed_scores, best_scores], 1), ids
