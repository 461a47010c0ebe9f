"""Translate lines of text with any engine. Every interface comes through here."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onmt_modular.engines.protocol import Engine, Progress
from onmt_modular.text.checks import Problem
from onmt_modular.text.inline.parsing import parse_line
from onmt_modular.text.inline.segment import as_text
from onmt_modular.text.line_plan import LinePlan
from onmt_modular.text.pipeline import Sentence
from onmt_modular.translation.retries import Candidate, Fallback, best_candidates

# A line in work takes about 20 kB. With fewer, batches would run half empty too often.
LINES_AT_ONCE = 3000


@dataclass(frozen=True)
class Translation:
    """A translated line, and the candidate that was chosen for each of its sentences."""

    text: str
    candidates: Sequence[Candidate]

    @property
    def score(self) -> float:
        """The mean of the scores that the search gave its sentences."""
        return sum(each.hypothesis.score for each in self.candidates) / max(1, len(self.candidates))

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(dict.fromkeys(p for each in self.candidates for p in each.problems))


def in_parts(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Cut blocks of lines into equal parts of at most `LINES_AT_ONCE`."""
    for block in blocks:
        parts = math.ceil(len(block) / LINES_AT_ONCE)
        for part in range(parts):
            yield block[len(block) * part // parts : len(block) * (part + 1) // parts]


def translate_lines(
    lines: Sequence[str],
    engine: Engine,
    n_best: int = 1,
    progress: Progress | None = None,
    *,
    fallback: Fallback = lambda: None,
    checks: bool = True,
    split: bool = True,
) -> list[list[Translation]]:
    """Return the `n_best` translations of each line, in order. Repeats are translated once.

    `progress` is told how many more lines are done. With `split`, a line is translated sentence
    by sentence.
    """
    plans = {
        line: LinePlan(parse_line(line), engine.pipeline, split) for line in dict.fromkeys(lines)
    }
    sentences = [sentence for plan in plans.values() for sentence in plan.sentences()]
    by_lines = (lambda share: progress(share * len(lines))) if progress else None
    found = best_candidates(sentences, engine, fallback, n_best, checks, by_lines)
    translations = {
        line: [_assemble(plan, found, rank) for rank in range(n_best)]
        for line, plan in plans.items()
    }
    return [translations[line] for line in lines]


def _assemble(plan: LinePlan, found: dict[Sentence, list[Candidate]], rank: int) -> Translation:
    chosen = {each: found[each][min(rank, len(found[each]) - 1)] for each in plan.sentences()}
    text = as_text(plan.assemble(lambda sentence: chosen[sentence].parts))
    return Translation(text if text.strip() else "", list(chosen.values()))
