"""The bonuses of a batch's sentences, and which of them apply to each hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from onmt_modular.engines.torch_search.beams import Beams
from onmt_modular.engines.torch_search.request import ANY, CONTEXT, Request
from onmt_modular.nn.output_layer import LogitBonuses


@dataclass(frozen=True)
class BonusTable:
    """One row for each bonus."""

    sentences: Tensor
    conditions: Tensor  # [bonuses, 1 + CONTEXT]: the step and the latest pieces, or ANY
    pieces: Tensor
    amounts: Tensor

    @classmethod
    def of(cls, requests: Sequence[Request], first: int, device: torch.device) -> "BonusTable":
        """`first` is the place in the batch of the first of these sentences."""
        rows = [
            [sentence, bonus.piece, bonus.step, *[ANY] * (CONTEXT - len(bonus.after)), *bonus.after]
            for sentence, request in enumerate(requests, first)
            for bonus in request.bonuses
        ]
        table = torch.tensor(rows, dtype=torch.long, device=device).view(-1, 3 + CONTEXT)
        amounts = [bonus.amount for request in requests for bonus in request.bonuses]
        return cls(table[:, 0], table[:, 2:], table[:, 1], torch.tensor(amounts, device=device))

    def __add__(self, other: "BonusTable") -> "BonusTable":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return BonusTable(*(torch.cat(pair) for pair in pairs))

    def of_remaining(self, remains: Tensor) -> "BonusTable":
        """Drop the bonuses of the sentences that leave the batch. `remains` is [sentences]."""
        kept = remains[self.sentences].nonzero()[:, 0]
        sentences = (remains.cumsum(0) - 1)[self.sentences[kept]]
        return BonusTable(sentences, self.conditions[kept], self.pieces[kept], self.amounts[kept])

    def applying(self, beams: Beams, row_of: Tensor) -> LogitBonuses:
        """`row_of` is [sentences, width], each hypothesis's row of the logits."""
        width = row_of.shape[1]
        states = torch.cat([beams.steps[:, None].expand(-1, width, -1), beams.recent], 2)
        conditions, states = self.conditions[:, None], states.index_select(0, self.sentences)
        is_met = ((states == conditions) | (conditions == ANY)).all(2)
        applies = is_met & beams.scores.index_select(0, self.sentences).isfinite()
        return LogitBonuses(
            row_of.index_select(0, self.sentences).flatten(),
            self.pieces[:, None].expand(-1, width).flatten(),
            self.amounts[:, None].where(applies, 0).flatten(),
        )
