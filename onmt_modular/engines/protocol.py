"""What every engine provides. Nothing above this layer knows how a search is done."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from onmt_modular.text.pipeline import Pieces, TextPipeline

Progress = Callable[[float], object]  # is told how much more is done
AttentionWeights = Sequence[Sequence[float]]  # [target pieces, source pieces]
NO_SHORTLIST = "`fast` needs a shortlist. Publishing with `zoo add` makes one."


@dataclass(frozen=True)
class Hypothesis:
    pieces: Sequence[str]  # without the start and end tokens, or a forced language tag
    score: float = 0.0  # the mean log-probability of its pieces


class Engine(Protocol):
    """One model, ready to translate with its search settings."""

    pipeline: TextPipeline
    prunes: bool  # whether a retry of the same source can find more hypotheses

    def search(
        self, sources: list[Pieces], progress: Progress | None = None, is_retry: bool = False
    ) -> Sequence[Sequence[Hypothesis]]:
        """Return each source's hypotheses, best first.

        Sources are distinct and come longest first. `progress` is told shares of the whole work.
        """

    def attention(
        self, pairs: Sequence[tuple[Pieces, Sequence[str]]]
    ) -> Iterable[AttentionWeights]:
        """Yield, for each source and its translation, how much each piece aligns with each other.

        Sources come longest first, and no translation is empty.
        """
