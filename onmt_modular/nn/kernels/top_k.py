"""The likeliest pieces of each row, from logits that come a block of the vocabulary at a time.

An int8 output layer's logits are thus never written to memory. The kernels add to a `Ranking`, or
to one of its shards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels import int8, simd
from onmt_modular.nn.kernels.cached_attention import PAIR, add_scores, prepare_query
from onmt_modular.nn.kernels.simd import LANES, broadcast, inlined, kernel, load, load_first
from onmt_modular.nn.kernels.threads import Team, shared_items

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
# The rows, pieces and amounts of what is added to single logits.
Bonuses = tuple[NDArray[np.int64], NDArray[np.int64], Floats]

_BLOCK_COLUMNS = 256  # a block's logits stay in the second-level cache
# Threads share out shards. Their size is fixed, so that the number of threads changes no sum.
_SHARD_COLUMNS = 64 * _BLOCK_COLUMNS
_NEGLIGIBLE = 20.0  # a block this far below a row's best logit adds nothing to its softmax


class Ranking(NamedTuple):
    """What is known of each row's logits so far. Each shard of the vocabulary has its own."""

    logits: Floats  # [shards, rows, k], the highest, in falling order
    ids: NDArray[np.int64]  # [shards, rows, k]
    sums: Floats  # [shards, rows, LANES], which add up to the sum of e^(logit - highest logit)

    @classmethod
    def empty(cls, pieces: int, rows: int, k: int) -> "Ranking":
        shape = -(-pieces // _SHARD_COLUMNS), rows
        logits, ids = np.full((*shape, k), -np.inf, np.float32), np.zeros((*shape, k), np.int64)
        return cls(logits, ids, np.zeros((*shape, LANES), np.float32))

    def first_shard(self) -> tuple[NDArray[Any], ...]:
        return self.logits[0], self.ids[0], self.sums[0]

    def best(self) -> "Best":
        """Return each row's k best pieces, of all shards."""
        logits, ids = np.hstack(list(self.logits)), np.hstack(list(self.ids))
        top = logits.max(1)
        shares = self.sums.sum(2) * np.exp(self.logits[:, :, 0] - top)
        total = shares.cumsum(0)[-1]  # `sum` would add in another order for a single row
        return Best(logits, ids, top[:, None], total[:, None]).first(self.logits.shape[2])


class Best(NamedTuple):
    """Some of each row's pieces, with the denominator of its softmax."""

    logits: Floats  # [rows, k]
    ids: NDArray[np.int64]
    shift: Floats  # [rows, 1]
    total: Floats  # [rows, 1], the sum of e^(logit - shift) over all pieces

    def first(self, k: int) -> "Best":
        """Keep the k highest, in falling order."""
        rows = np.arange(len(self.ids))[:, None]
        columns = np.argsort(-self.logits, kind="stable")[:, :k]
        return self._replace(logits=self.logits[rows, columns], ids=self.ids[rows, columns])

    def with_logits(self, logits: Floats) -> "Best":
        """Give these pieces other logits, and correct the total for them."""
        logits = np.where(np.isfinite(self.logits), logits, self.logits)
        others = np.maximum(self.total - np.exp(self.logits - self.shift).sum(1, keepdims=True), 0)
        shift = np.maximum(logits.max(1, keepdims=True), self.shift - _NEGLIGIBLE)
        total = others * np.exp(self.shift - shift) + np.exp(logits - shift).sum(1, keepdims=True)
        return Best(logits, self.ids, shift, total).first(logits.shape[1])

    def log_probabilities(self) -> Floats:
        result: Floats = self.logits - self.shift - np.log(self.total)
        return result


@kernel
def add_logits(logits: Floats, ids: Ids, bonuses: Bonuses, *ranking: Any) -> None:
    """Take in logits of [rows, pieces], whose `ids` rise. The bonuses change them in place."""
    for row, piece, amount in zip(*bonuses):  # noqa: B905  # numba has no `strict`
        _add_bonus(logits, row, ids, piece, amount)
    for row in range(len(logits)):
        for at in range(0, len(ids), _BLOCK_COLUMNS):
            _take(logits, row * logits.shape[1] + at, ids[at : at + _BLOCK_COLUMNS], ranking, row)


@kernel
def add_product(
    team: Team, states: Floats, matrix: Any, ids: Ids, bonuses: Bonuses, *ranking: Any
) -> None:
    """Take in the states' product with a packed int8 matrix, whose columns have rising `ids`.

    An item is a shard, and `ranking` has them all.
    """
    for shard in shared_items(team):
        own = ranking[0][shard], ranking[1][shard], ranking[2][shard]
        levels, scales = int8.quantize_activations(states, matrix[-1], False)
        logits = simd.aligned_matrix(len(levels), _BLOCK_COLUMNS, np.float32)
        first = shard * _SHARD_COLUMNS
        for at in range(first, min(first + _SHARD_COLUMNS, len(ids)), _BLOCK_COLUMNS):
            block = ids[at : at + _BLOCK_COLUMNS]
            end = -(-(at + len(block)) // int8.PANEL)
            int8.multiply(levels, scales, matrix, at // int8.PANEL, end, logits, 0)
            for row, piece, amount in zip(*bonuses):  # noqa: B905
                if block[0] <= piece <= block[-1]:
                    _add_bonus(logits, row, block, piece, amount)
            for row in range(len(states)):
                _take(logits, row * _BLOCK_COLUMNS, block, own, row)


@kernel
def add_listed(
    states: Floats,
    weight: NDArray[Any],
    bias: Floats,
    ids: Ids,
    spans: NDArray[np.int64],
    bonuses: Bonuses,
    *ranking: Any,
) -> None:
    """Take in the logits of each row's own pieces: the rising `ids` in its span of [rows, 2]."""
    width = states.shape[1]
    state = simd.aligned_matrix(1, -(-width // PAIR) * PAIR, np.float32)
    longest = 0
    for row in range(len(spans)):  # with `max()`, loading the kernel would import SciPy
        longest = max(longest, spans[row, 1] - spans[row, 0])
    logits = np.zeros((len(states), longest + LANES), np.float32)
    for row, piece, amount in zip(*bonuses):  # noqa: B905
        _add_bonus(logits, row, ids[spans[row, 0] : spans[row, 1]], piece, amount)
    for row in range(len(states)):
        own = ids[spans[row, 0] : spans[row, 1]]
        _add_listed_logits(states, row, weight, bias, own, state, logits)
        _take(logits, row * logits.shape[1], own, ranking, row)


@kernel
def exact_logits(
    states: Floats, weight: NDArray[Any], bias: Floats, ids: Ids, bonuses: Bonuses
) -> Floats:
    """Return the logits of the pieces in `ids`, [rows, k], from weights that are not int8."""
    (rows, width), count = states.shape, ids.shape[1]
    state = simd.aligned_matrix(1, -(-width // PAIR) * PAIR, np.float32)
    logits = np.zeros((rows, count + LANES), np.float32)
    for row in range(rows):
        _add_listed_logits(states, row, weight, bias, ids[row], state, logits)
    for row, piece, amount in zip(*bonuses):  # noqa: B905
        for column in range(count):
            if ids[row, column] == piece:
                logits[row, column] += amount
    return logits[:, :count]


@inlined
def _add_listed_logits(
    states: Floats, row: int, weight: Any, bias: Floats, ids: Ids, scratch: Floats, logits: Floats
) -> None:
    prepare_query(states, row, states.shape[1], 1.0, scratch)
    for column in range(len(ids) if len(bias) else 0):
        logits[row, column] += bias[ids[column]]
    add_scores(scratch, weight, ids, len(ids), 0, logits[row : row + 1])


@inlined
def _add_bonus(logits: Floats, row: int, ids: Ids, piece: int, amount: float) -> None:
    low, high = 0, len(ids)
    while low < high:  # np.searchsorted takes a second longer to compile
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ids[middle] < piece else (low, middle)
    if low < len(ids) and ids[low] == piece:
        logits[row, low] += amount


@inlined
def _take(logits: Floats, start: int, ids: Ids, ranking: Any, row: int) -> None:
    """Take the logits of these `ids`, which lie from the offset `start`, into a row's ranking."""
    best, best_ids, sums = ranking
    count, last = len(ids), best.shape[1] - 1
    highest = broadcast(-np.inf)
    for at in range(0, count, LANES):
        highest = simd.maximum(load_first(logits, start + at, count - at, -np.inf), highest)
    top, earlier_top = simd.lane_maximum(highest), best[row, 0]
    if top > best[row, last]:
        for at in range(0, count, LANES):
            values = load_first(logits, start + at, count - at, -np.inf)
            if simd.lane_maximum(values) <= best[row, last]:
                continue
            for column in range(at, min(at + LANES, count)):
                logit, rank = logits.flat[start + column], last
                if logit > best[row, last]:
                    while rank and logit > best[row, rank - 1]:
                        best[row, rank] = best[row, rank - 1]
                        best_ids[row, rank] = best_ids[row, rank - 1]
                        rank -= 1
                    best[row, rank], best_ids[row, rank] = logit, ids[column]
    if top > best[row, 0] - _NEGLIGIBLE:
        total, shift = load(sums, row * LANES), broadcast(best[row, 0])
        total = total * simd.exp(broadcast(earlier_top) - shift)
        for at in range(0, count, LANES):
            total += simd.exp(load_first(logits, start + at, count - at, -np.inf) - shift)
        simd.store(sums, row * LANES, total)
