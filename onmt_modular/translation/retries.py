"""Translate sentences, check each, and retry those that fail.

The retries come cheapest first: the other hypotheses of the beam, the same model with the numbers
masked or else with less pruning, and then the bare backbone in both ways. The first translation
that passes wins. If none does, the model's own with the least severe problems stays, and is
flagged.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from onmt_modular.engines.protocol import AttentionWeights, Engine, Hypothesis, Progress
from onmt_modular.text.checks import Problem, severity
from onmt_modular.text.inline.segment import Part
from onmt_modular.text.pipeline import Decoded, Pieces, Sentence

# Returns the engine of a module's bare backbone, if that translates. It is asked only when needed.
Fallback = Callable[[], Engine | None]
Readings = dict[Sentence, Sentence]  # each sentence in the form that an engine gets
Beams = dict[Pieces, Sequence[Hypothesis]]

_MASKING_HELPS = {"number", "date", "unit"}  # A currency sign is masked with its amount.
# Nonsense can pass the checks too, so a retry must be nearly as likely as the first translation,
# and more likely than a model's wild guesses. Both are in nats per piece.
_MOST_SCORE_LOST = 1.0
_LOWEST_SCORE = -2.5


@dataclass(eq=False)
class Candidate:
    """One hypothesis for a sentence, with what the checks say of it."""

    engine: Engine
    sentence: Sentence  # as that engine read it
    hypothesis: Hypothesis
    beam: Sequence[Hypothesis]  # all that its search found, best first
    decoded: Decoded
    problems: list[Problem]
    parts: list[Part] = field(default_factory=list)  # filled in once it is chosen


def best_candidates(
    sentences: Sequence[Sentence],
    engine: Engine,
    fallback: Fallback,
    n_best: int = 1,
    checks: bool = True,
    progress: Progress | None = None,
) -> dict[Sentence, list[Candidate]]:
    """Return up to `n_best` finished translations of each sentence, best first."""
    attempts = _Attempts(engine, n_best, checks)
    readings = {sentence: sentence for sentence in sentences}
    attempts.add(engine, readings, _beams(engine, readings.values(), progress))
    masked = attempts.with_numbers_masked(engine)
    # Masking mends more than a wider beam does, so that is kept for the other failures.
    wider = {each: each for each in attempts.failing() if engine.prunes and each not in masked}
    attempts.retry(engine, wider, masked)
    if attempts.failing() and (backbone := fallback()):
        encode = backbone.pipeline.encode
        plain = {each: encode(each.segment) for each in attempts.failing()}
        attempts.retry(backbone, plain, attempts.with_numbers_masked(backbone))
    chosen = {sentence: found[:n_best] for sentence, found in attempts.candidates.items()}
    _finish([candidate for candidates in chosen.values() for candidate in candidates])
    return chosen


def _beams(
    engine: Engine,
    readings: Iterable[Sentence],
    progress: Progress | None = None,
    is_retry: bool = False,
) -> Beams:
    """Search each distinct input once, the longest first."""
    sources = sorted(dict.fromkeys(each.pieces for each in readings), key=len, reverse=True)
    found = engine.search(sources, progress, is_retry) if sources else []
    return dict(zip(sources, found, strict=True))


class _Attempts:
    """The candidates so far for each sentence, best first."""

    def __init__(self, first_engine: Engine, n_best: int, checks: bool) -> None:
        self.candidates: dict[Sentence, list[Candidate]] = defaultdict(list)
        self._first_engine, self._n_best, self._checks = first_engine, n_best, checks
        self._first: dict[Sentence, Candidate] = {}

    def retry(self, engine: Engine, plain: Readings, masked: Readings) -> None:
        """Try the plain readings, and then the masked ones of the sentences that still fail."""
        # One search does both, for a second one would take as many steps on still fewer sentences.
        beams = _beams(engine, [*plain.values(), *masked.values()], is_retry=True)
        self.add(engine, plain, beams)
        self.add(engine, {each: masked[each] for each in self.failing() if each in masked}, beams)

    def add(self, engine: Engine, readings: Readings, beams: Beams) -> None:
        """Check what the engine has found for each sentence's reading."""
        for sentence, reading in readings.items():
            found = self.candidates[sentence]
            found += self._checked(engine, sentence, reading, beams[reading.pieces])
            if len(found) > 1 and self._checks:
                found.sort(key=partial(self._rank, self._first[sentence]))

    def failing(self) -> list[Sentence]:
        return [sentence for sentence, found in self.candidates.items() if found[0].problems]

    def with_numbers_masked(self, engine: Engine) -> Readings:
        return {
            sentence: engine.pipeline.encode(sentence.segment, masks_numbers=True)
            for sentence in self.failing()
            if any(each.kind in _MASKING_HELPS for each in self.candidates[sentence][0].problems)
        }

    def _checked(
        self, engine: Engine, sentence: Sentence, reading: Sentence, beam: Sequence[Hypothesis]
    ) -> Iterator[Candidate]:
        """Check a beam's hypotheses in order, until enough of them have passed."""
        wanted = self._n_best
        for hypothesis in beam:
            decoded = engine.pipeline.decode(reading, hypothesis.pieces)
            problems = engine.pipeline.problems(sentence, reading, decoded) if self._checks else []
            candidate = Candidate(engine, reading, hypothesis, beam, decoded, problems)
            self._first.setdefault(sentence, candidate)
            yield candidate
            if not (problems or (self._checks and decoded.reorders_arguments)):
                wanted -= 1
            if not wanted:
                return

    def _rank(self, first: Candidate, candidate: Candidate) -> tuple[bool, int, bool]:
        """Lower is better. Not every program takes numbered arguments, so their order counts."""
        lowest = max(first.hypothesis.score - _MOST_SCORE_LOST, _LOWEST_SCORE)
        is_unlikely = candidate is not first and candidate.hypothesis.score < lowest
        is_failed_fallback = candidate.engine is not self._first_engine and bool(candidate.problems)
        is_ruled_out = (is_unlikely or is_failed_fallback) and not first.decoded.is_empty
        return is_ruled_out, severity(candidate.problems), candidate.decoded.reorders_arguments


def _finish(candidates: list[Candidate]) -> None:
    """Fill in the candidates' parts. Those with tags need the attention of their engine."""
    tagged: dict[int, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        decoded = candidate.decoded
        if decoded.is_empty and (candidate.problems or not decoded.text):
            # The source is of more use to a reviewer than nothing.
            candidate.parts = list(candidate.sentence.segment.parts())
        elif candidate.sentence.needs_attention:
            tagged[id(candidate.engine)].append(candidate)
        else:
            _restore(candidate, None)
    for own in tagged.values():
        own.sort(key=lambda candidate: len(candidate.sentence.pieces), reverse=True)
        pairs = [(each.sentence.pieces, each.decoded.pieces) for each in own]
        for candidate, weights in zip(own, own[0].engine.attention(pairs), strict=True):
            _restore(candidate, weights)


def _restore(candidate: Candidate, weights: AttentionWeights | None) -> None:
    pipeline = candidate.engine.pipeline
    candidate.parts = pipeline.restore(candidate.sentence, candidate.decoded, weights)
