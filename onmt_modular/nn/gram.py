"""MoNMT's Gram-matrix loss, which draws Trans's output towards Enc's encoding of the target.

    A = Trans(Enc(x))    [Ls, d]
    B = Enc(y)           [Lt, d]
    loss = |A'A - B'B|^2 / (4 Ls Lt d^2)

The Gram matrices A'A and B'B are [d, d] whatever the lengths, so no word alignment is needed.
"""

import torch
from torch import Tensor

from onmt_modular.nn.layout import Layout


def gram_loss(source: tuple[Layout, Tensor], target: tuple[Layout, Tensor]) -> Tensor:
    """Return the loss, summed over sentences. Each side is a layout and its [rows, d] states.

    The square is computed as |AA'|^2 - 2 |AB'|^2 + |BB'|^2, whose matrices are L by L and not
    d by d. Both layouts must hold the same sentences in the same groups.
    """
    losses = []
    groups = zip(_padded_groups(*source), _padded_groups(*target), strict=True)
    for (a, source_lengths), (b, target_lengths) in groups:
        aa, ab, bb = _squared_norm(a @ a.mT), _squared_norm(a @ b.mT), _squared_norm(b @ b.mT)
        scale = 4.0 * source_lengths * target_lengths * a.shape[2] ** 2
        losses.append((aa - 2 * ab + bb) / scale)
    return torch.cat(losses).sum()


def _squared_norm(matrices: Tensor) -> Tensor:
    return matrices.square().sum((1, 2))


def _padded_groups(layout: Layout, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return each group's states, [sentences, longest, d] with zeros for padding, and lengths."""
    pairs = zip(layout.padded(rows.float()), layout.groups, strict=True)
    return [(padded * group.is_real[..., None], group.is_real.sum(1)) for padded, group in pairs]
