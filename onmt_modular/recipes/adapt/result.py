"""What `adapt` returns: the comparison of a module with its start, and where it went."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sacrebleu import sentence_chrf

from onmt_modular.evaluation.scores import METRICS, EvaluationReport, TestSet, compare
from onmt_modular.text.normalizing import clean

START, RESULT = "start", "adapted"
_LEAST_GAIN = 0.5  # in the mean of BLEU and chrF; less is not worth a new version
_BETTER_SHOWN, _WORSE_SHOWN = 3, 1
_BEAM = 4  # the translator's default


@dataclass(frozen=True)
class Change:
    """A source with its reference, as the start and the adapted module translate it."""

    source: str
    before: str
    after: str
    reference: str

    @property
    def is_as_given(self) -> bool:
        return clean(self.after) == clean(self.reference)

    def gain(self) -> float:
        before, after = (
            sentence_chrf(text, [self.reference]) for text in (self.before, self.after)
        )
        return float(after.score - before.score)

    def __str__(self) -> str:
        return "\n".join(f"{label:>10}  {text}" for label, text in vars(self).items())


def changes_of(test: TestSet, before: Sequence[str], after: Sequence[str]) -> list[Change]:
    return [Change(*row) for row in zip(test.sources, before, after, test.references, strict=True)]


def scores_of(changes: Sequence[Change], language: str) -> EvaluationReport:
    test = TestSet("held out", [c.source for c in changes], [c.reference for c in changes])
    outputs = {START: [c.before for c in changes], RESULT: [c.after for c in changes]}
    return EvaluationReport(compare(outputs, test, language), _BEAM)


def has_gained(scores: EvaluationReport) -> bool:
    (test,) = scores.tests
    gains = [scores.get(RESULT, test, m).score - scores.get(START, test, m).score for m in METRICS]
    return sum(gains) / len(gains) >= _LEAST_GAIN


def telling_examples(changes: Sequence[Change]) -> list[Change]:
    """Return the lines that gained most, and the one that lost most."""
    ranked = sorted(changes, key=Change.gain, reverse=True)
    better = [each for each in ranked[:_BETTER_SHOWN] if each.gain() > 0]
    return better + [each for each in ranked[-_WORSE_SHOWN:] if each.gain() < 0]


@dataclass(frozen=True)
class AdaptResult:
    """The outcome of `adapt`. Printed, it is the comparison with examples."""

    verdict: str
    published: str | None = None  # the name with its version; None if nothing was gained
    checkpoint: Path | None = None
    config: Path | None = None  # the YAML that repeats the training
    scores: EvaluationReport | None = None  # on held-out pairs; corrections have none
    examples: Sequence[Change] = ()  # of corrections, those that do not come out as given

    def __str__(self) -> str:
        end = [self.verdict]
        end.append(f"Published {self.published}." if self.published else "Nothing was published.")
        if self.config:
            end.append(f"The config of this training is {self.config}")
        parts = [*self.examples, *([self.scores] if self.scores else []), "\n".join(end)]
        return "\n\n".join(map(str, parts))
