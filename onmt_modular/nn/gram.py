"""MoNMT's Gram-matrix loss, which draws Trans's output towards Enc's reading of the target."""

import torch
from torch import Tensor

from onmt_modular.nn.layout import Layout


def gram_loss(source: tuple[Layout, Tensor], target: tuple[Layout, Tensor]) -> Tensor:
    """The sum over sentences of |A'A - B'B|^2 / (4 Ls Lt d^2), for A [Ls, d] and B [Lt, d].

    It is computed as |AA'|^2 - 2 |AB'|^2 + |BB'|^2, whose matrices are L by L and not d by d.
    Both layouts hold the same sentences in the same groups.
    """
    losses = []
    for (a, source_lengths), (b, target_lengths) in zip(
        _groups(*source), _groups(*target), strict=True
    ):
        squares = [(x @ y.mT).square().sum((1, 2)) for x, y in ((a, a), (a, b), (b, b))]
        scale = 4.0 * source_lengths * target_lengths * a.shape[2] ** 2
        losses.append((squares[0] - 2 * squares[1] + squares[2]) / scale)
    return torch.cat(losses).sum()


def _groups(layout: Layout, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
    """[sentences, longest, width] with zeros for padding, and the lengths."""
    pairs = zip(layout.padded(rows.float()), layout.groups, strict=True)
    return [(padded * group.is_real[..., None], group.is_real.sum(1)) for padded, group in pairs]
