"""The pass over the logits that cross-entropy and its gradient need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.simd import LANES, broadcast, kernel, load, store
from onmt_modular.nn.kernels.threads import Team, shared_items


@kernel
def exponentiate(
    team: Team,
    logits: NDArray[Any],
    columns: int,
    labels: NDArray[np.int64],
    exponentials: NDArray[Any],
    label_logits: NDArray[np.float32],
    others: NDArray[np.float32],
) -> None:
    """Shift each row so that its highest logit is 0, and write e to all but the label's logit.

    Also write the label's shifted logit, and the sum of the others' exponentials. The matrices are
    float32 or bfloat16, their width is a multiple of LANES, and after `columns` it is padding. An
    item is a row.
    """
    width = logits.shape[1]
    own = np.empty(width, np.float32)
    for row in shared_items(team):
        start, highest, total = row * width, broadcast(-np.inf), broadcast(0)
        for at in range(0, width, LANES):
            store(own, at, load(logits, start + at))
        for at in range(columns, width):
            own[at] = -np.inf
        for at in range(0, width, LANES):
            highest = simd.maximum(load(own, at), highest)
        shift = simd.lane_maximum(highest)
        label_logits[row] = own[labels[row]] - shift
        own[labels[row]] = -np.inf
        for at in range(0, width, LANES):
            values = simd.exp(load(own, at) - broadcast(shift))
            store(exponentials, start + at, values)
            total = total + values
        others[row] = simd.lane_sum(total)
