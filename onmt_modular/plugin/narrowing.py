"""OpenNMT-py's beam search, shown only the top-k pieces of each hypothesis.

Its search makes several passes over the scores of the whole vocabulary at every step. Only each
hypothesis's `beam_size` best pieces can enter the beam, so those alone give the same result.
"""

import math
from typing import Any

import torch
from onmt.translate import BeamSearch, Translator
from torch import Tensor

from onmt_modular.nn.output_layer import LogitBonuses, likeliest_of

_FEWEST_PIECES_PER_BEAM = 64  # a smaller vocabulary is searched whole
_END_COLUMN = 0
_UNKNOWN_COLUMN = 1


class NarrowedTranslator(Translator):
    """A `Translator` whose beam search sees a few columns. Its decoder must return logits."""

    # The end and unknown tokens, which the search addresses by id. None turns narrowing off.
    _fixed_ids: Tensor | None = None

    def _translate_batch_with_strategy(self, batch: Any, search: Any) -> Any:
        is_large = self._tgt_vocab_len > _FEWEST_PIECES_PER_BEAM * self.beam_size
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
        no_bonuses = LogitBonuses.none(ids.device)
        count = self.beam_size + len(self._fixed_ids)
        scores, pieces = likeliest_of(output[:, 0], count, no_bonuses, is_fused=ids.is_cpu)
        is_fixed = pieces[:, None] == self._fixed_ids[:, None]  # [rows, fixed, count]
        fixed_scores = scores[:, None].where(is_fixed, -math.inf).amax(2)
        self._column_ids = torch.cat([self._fixed_ids.expand(len(pieces), -1), pieces], 1)
        return torch.cat([fixed_scores, scores.masked_fill(is_fixed.any(1), -math.inf)], 1), None
