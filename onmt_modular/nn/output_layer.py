"""The output layer as a search uses it: each hypothesis's likeliest next pieces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.kernels import top_k
from onmt_modular.nn.kernels.cached_attention import PAIR, SPARE_ROWS
from onmt_modular.nn.kernels.simd import as_array
from onmt_modular.nn.kernels.threads import run_on_threads
from onmt_modular.nn.parts import Linear
from onmt_modular.nn.prepacked import Int8Product

Ids = NDArray[np.int32]
Likeliest = tuple[Tensor, Tensor]  # log-probabilities and ids, both [hypotheses, k]


class LogitBonuses(NamedTuple):
    """Amounts that are added to single logits before the softmax. -inf forbids a piece."""

    rows: Tensor
    pieces: Tensor
    amounts: Tensor

    @classmethod
    def none(cls, device: torch.device) -> "LogitBonuses":
        indices = torch.zeros(0, dtype=torch.long, device=device)
        return cls(indices, indices, indices.float())


@dataclass(eq=False)
class CommonPieces:
    """Pieces that many sentences may use, with their own matrix: all, or part of a shortlist."""

    ids: Ids  # rising
    output: Linear

    def rank(self, states: top_k.Floats, k: int, bonuses: top_k.Bonuses) -> top_k.Ranking:
        ranking = top_k.Ranking.empty(len(self.ids), len(states), k)
        arguments = (states, tuple(self._product.matrix), self.ids, bonuses, *ranking)
        run_on_threads(top_k.add_product, len(ranking.ids), *arguments)
        return ranking

    @cached_property
    def _product(self) -> Int8Product:
        whole, bias = self.output.product, self.output.bias
        if len(self.ids) == len(self.output.weight) and isinstance(whole, Int8Product):
            return whole
        return Int8Product(self.output.weight[self.ids], None if bias is None else bias[self.ids])


@dataclass(frozen=True)
class AllowedPieces:
    """The shortlist of one sentence."""

    common: CommonPieces
    own: Ids  # rising, and none of them common


class Shortlists:
    """The shortlists of a batch's sentences, in the forms that the output layer reads."""

    def __init__(self, allowed: Sequence[AllowedPieces]) -> None:
        self._allowed = allowed
        self.commons = list(dict.fromkeys(each.common for each in allowed))
        self.common_of = np.array([self.commons.index(each.common) for each in allowed])
        self.own = np.concatenate([each.own for each in allowed])
        bounds = np.cumsum([0, *(len(each.own) for each in allowed)])
        self.spans = np.stack([bounds[:-1], bounds[1:]], 1)  # of each sentence, in `own`

    @cached_property
    def is_forbidden(self) -> Tensor:
        """[sentences, vocabulary]"""
        weight = self.commons[0].output.weight
        mask = np.ones((len(self._allowed), len(weight)), bool)
        for row, each in zip(mask, self._allowed, strict=True):
            row[each.common.ids] = row[each.own] = False
        return torch.from_numpy(mask).to(weight.device)


class OutputLayer:
    """Finds the k likeliest pieces. On a CPU in int8, it computes only the logits it needs."""

    def __init__(self, output: Linear) -> None:
        self._output = output
        self.is_fused = output.weight.is_cpu

    def shortlists(self, allowed: Sequence[AllowedPieces | None]) -> Shortlists:
        """Combine the shortlists of a batch's sentences. One with None may use every piece."""
        return Shortlists([each or self._everything for each in allowed])

    @np.errstate(all="ignore")  # A damaged model's NaN is reported by its search.
    def likeliest(
        self,
        states: Tensor,
        k: int,
        bonuses: LogitBonuses,
        shortlists: Shortlists | None = None,
        sentence_of: Tensor | None = None,
    ) -> Likeliest:
        """`states` is [hypotheses, width]. With `shortlists`, each has that of its sentence."""
        product = self._output.product
        if not (self.is_fused and isinstance(product, Int8Product)):
            logits = product(states).float()
            if shortlists:
                logits.masked_fill_(shortlists.is_forbidden[sentence_of], -math.inf)
            return likeliest_of(logits, k, bonuses, self.is_fused)
        rows, listed = as_array(states), _for_kernels(bonuses)
        if shortlists is None:
            ranking = self._everything.common.rank(rows, k, listed)
        else:
            assert sentence_of is not None
            ranking = self._rank_shortlisted(rows, k, listed, shortlists, sentence_of.numpy())
        # Most of int8's error is this layer's, and it matters only for the best pieces.
        best = ranking.best()
        ids = best.ids.astype(np.int32)
        exact = top_k.exact_logits(rows, self._rows, self._biases, ids, listed)
        return _as_tensors(best.with_logits(exact))

    def _rank_shortlisted(
        self,
        states: top_k.Floats,
        k: int,
        bonuses: top_k.Bonuses,
        shortlists: Shortlists,
        sentence_of: NDArray[np.int64],
    ) -> top_k.Ranking:
        most_pieces = max(len(common.ids) for common in shortlists.commons)
        ranking = top_k.Ranking.empty(most_pieces, len(states), k)
        for index, common in enumerate(shortlists.commons):
            is_own = shortlists.common_of[sentence_of] == index
            rows, pieces, amounts = (part[is_own[bonuses[0]]] for part in bonuses)
            own = common.rank(states[is_own], k, (is_own.cumsum()[rows] - 1, pieces, amounts))
            place = slice(len(own.ids)), is_own
            ranking.logits[place], ranking.ids[place], ranking.sums[place] = own
        spans = shortlists.spans[sentence_of]
        shard = ranking.first_shard()
        top_k.add_listed(states, self._rows, self._biases, shortlists.own, spans, bonuses, *shard)
        return ranking

    @cached_property
    def _everything(self) -> AllowedPieces:
        ids = np.arange(len(self._output.weight), dtype=np.int32)
        return AllowedPieces(CommonPieces(ids, self._output), ids[:0])

    @cached_property
    def _biases(self) -> top_k.Floats:
        bias = self._output.bias
        return np.empty(0, np.float32) if bias is None else as_array(bias)

    @cached_property
    def _rows(self) -> NDArray[np.uint16]:
        weight = self._output.weight.bfloat16()
        if weight.shape[1] % PAIR:  # The kernel reads whole vectors, also of the last row.
            weight = functional.pad(weight, (0, 0, 0, SPARE_ROWS))
        return as_array(weight)


def likeliest_of(logits: Tensor, k: int, bonuses: LogitBonuses, is_fused: bool) -> Likeliest:
    """Return the k likeliest pieces of each row of logits, which the bonuses change in place."""
    if not is_fused:
        logits.index_put_((bonuses.rows, bonuses.pieces), bonuses.amounts, accumulate=True)
        best = logits.log_softmax(1).topk(k)
        return best.values, best.indices
    ranking = top_k.Ranking.empty(1, len(logits), k)
    ids = np.arange(logits.shape[1], dtype=np.int32)
    top_k.add_logits(as_array(logits), ids, _for_kernels(bonuses), *ranking.first_shard())
    return _as_tensors(ranking.best())


def _for_kernels(bonuses: LogitBonuses) -> top_k.Bonuses:
    rows, pieces, amounts = (part.numpy() for part in bonuses)
    matters = amounts != 0
    return rows[matters], pieces[matters], amounts[matters]


def _as_tensors(best: top_k.Best) -> Likeliest:
    return torch.from_numpy(best.log_probabilities()), torch.from_numpy(best.ids)
