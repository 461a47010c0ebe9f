"""What the search needs to know of one sentence, and what it finds."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.output_layer import AllowedPieces

CONTEXT = 3  # pieces that a hypothesis remembers, for bonuses and for merging
ANY = -1


class Bonus(NamedTuple):
    """An amount that is added to a piece's logit, at one step or after certain pieces."""

    piece: int
    amount: float
    step: int = ANY
    after: Sequence[int] = ()  # at most `CONTEXT` pieces


class Found(NamedTuple):
    ids: list[int]  # without the start and end tokens
    score: float  # the mean log-probability of its pieces and its end token


@dataclass(frozen=True, eq=False)
class Request:
    model: ModularModel  # with the sentence's own Trans
    source: list[int]
    start_id: int
    end_id: int
    limit: int  # of steps
    margin: float  # in nats behind the best hypothesis; with inf, none is pruned or merged
    bonuses: Sequence[Bonus]
    allowed: AllowedPieces | None = None
    result: Future[list[Found]] = field(default_factory=Future)  # best first
