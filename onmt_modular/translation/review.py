"""A translated segment with all that a reviewer needs to know of it."""

from dataclasses import dataclass

from onmt_modular.text.checks import Problem


@dataclass(frozen=True)
class Review:
    """A row of the report."""

    source: str
    translation: str
    model: str  # the one that wrote it; two are joined by " + "
    score: float  # an estimate of its chrF, from 0 to 100
    problems: tuple[Problem, ...] = ()
    match: int | None = None  # the per cent of a translation memory's match

    @property
    def flags(self) -> list[str]:
        """What is wrong, such as `number: 10 is missing`. It is empty if all checks passed."""
        return [str(problem) for problem in self.problems]
