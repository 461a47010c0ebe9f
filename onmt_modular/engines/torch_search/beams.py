"""Beam search for many sentences at once, each at a step of its own.

Without pruning it is CTranslate2's: a hypothesis ends if its end token is among the `width` best
continuations, a sentence ends with `width` such hypotheses, and their mean log-probability ranks
them. Pruning drops a hypothesis that falls a margin behind the best one, ended or not, and the
worse of two that end in the same two pieces.

The shapes are fixed, with a score of -inf in a free place, so a step never waits for a GPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onmt_modular.engines.torch_search.request import CONTEXT, Found, Request

# A bonus of this size forces a piece, for not even a search without pruning keeps the others.
FORCING_BONUS = 1e4
_WIDEST_MARGIN = FORCING_BONUS / 2
_NO_PIECE = -2
_MERGED_PIECES = 2


@dataclass
class Beams:
    """The state of the search. Every tensor has a row for each sentence."""

    scores: Tensor  # [sentences, width], the sums of log-probabilities, with the best first
    recent: Tensor  # [sentences, width, CONTEXT], the latest pieces
    steps: Tensor  # [sentences, 1], as are those below
    limits: Tensor
    end_ids: Tensor
    margins: Tensor
    ended: Tensor  # how many hypotheses have
    best_mean: Tensor  # of those

    @classmethod
    def start(cls, requests: Sequence[Request], width: int, device: torch.device) -> "Beams":
        def column(values: Sequence[float], dtype: torch.dtype = torch.long) -> Tensor:
            return torch.tensor(values, dtype=dtype, device=device)[:, None]

        scores = torch.full((len(requests), width), -math.inf, device=device)
        scores[:, 0] = 0
        recent = torch.full((*scores.shape, CONTEXT), _NO_PIECE, device=device)
        recent[:, :, -1] = column([each.start_id for each in requests])
        return cls(
            scores,
            recent,
            steps=column([0] * len(requests)),
            limits=column([each.limit for each in requests]),
            end_ids=column([each.end_id for each in requests]),
            margins=column([min(each.margin, _WIDEST_MARGIN) for each in requests], torch.float32),
            ended=column([0] * len(requests)),
            best_mean=column([-math.inf] * len(requests), torch.float32),
        )

    def __add__(self, other: "Beams") -> "Beams":
        pairs = zip(self._tensors(), other._tensors(), strict=True)
        return Beams(*(torch.cat(pair) for pair in pairs))

    def __getitem__(self, sentences: Tensor) -> "Beams":
        return Beams(*(tensor.index_select(0, sentences) for tensor in self._tensors()))

    def advance(self, log_probabilities: Tensor, pieces: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step, given [sentences, width, width + 1] likeliest next pieces.

        Return each new hypothesis's parent, and the step's trace for `hypotheses_of`.
        """
        _, width, choices = pieces.shape
        self.steps = self.steps + 1
        # A NaN ends its own sentence, and must not reach one whose free place has borrowed its row.
        totals = (self.scores[:, :, None] + log_probabilities).nan_to_num(
            -math.inf, neginf=-math.inf
        )
        is_end = pieces == self.end_ids[:, :, None]
        end_scores = totals.where(is_end, -math.inf).amax(2)  # by parent
        scores, chosen = totals.masked_fill(is_end, -math.inf).flatten(1).topk(width)
        parents, pieces = chosen // choices, pieces.flatten(1).gather(1, chosen)
        earlier = self.recent[:, :, 1:].gather(1, parents[:, :, None].expand(-1, -1, CONTEXT - 1))
        self.recent = torch.cat([earlier, pieces[:, :, None]], 2)

        best = torch.cat([scores, end_scores], 1).topk(width).values
        lowest = torch.maximum(best[:, :1], self.best_mean * self.steps) - self.margins
        end_means = end_scores.where(end_scores >= torch.maximum(best[:, -1:], lowest), -math.inf)
        end_means /= self.steps
        self.ended = self.ended + (end_means > -math.inf).sum(1, keepdim=True)
        self.best_mean = torch.maximum(self.best_mean, end_means.amax(1, keepdim=True))

        ends = self.recent[:, :, -_MERGED_PIECES:]
        has_better_twin = (ends[:, :, None] == ends[:, None]).all(3).tril(-1).any(2)
        is_merged = has_better_twin & (self.margins < _WIDEST_MARGIN)
        scores = scores.where((scores >= lowest) & ~is_merged, -math.inf)
        is_at_limit = self.steps >= self.limits
        cut_means = (scores / self.steps).where(is_at_limit, -math.inf)
        self.scores = scores.masked_fill(is_at_limit | (self.ended >= width), -math.inf)
        return parents, torch.stack([parents.float(), pieces.float(), end_means, cut_means], 1)

    def _tensors(self) -> list[Tensor]:
        return [getattr(self, each.name) for each in fields(self)]


def hypotheses_of(trace: Sequence[NDArray[np.float32]]) -> list[Found]:
    """Return a sentence's best hypotheses, by following its steps' parents back from their ends."""
    steps = np.array(trace)
    parents, pieces = steps[:, :2].astype(int).swapaxes(0, 1).tolist()
    means = steps[:, 2:]  # [steps, ended or cut, width]
    found = []
    for index in np.argsort(-means, axis=None, kind="stable")[: means.shape[2]].tolist():
        step, is_cut, place = map(int, np.unravel_index(index, means.shape))
        if not (mean := float(means[step, is_cut, place])) > -math.inf:
            break
        ids = []
        for earlier in reversed(range(step + is_cut)):
            ids.append(pieces[earlier][place])
            place = parents[earlier][place]
        found.append(Found(ids[::-1], mean))
    return found
