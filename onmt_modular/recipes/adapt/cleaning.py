"""Drop a memory's duplicates, and the pairs that fail the checks or look like no translation."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from onmt_modular.filtering.quality.classifier import classify, is_doubtful, stored_coefficients
from onmt_modular.filtering.quality.surface_features import SurfaceFeatures
from onmt_modular.filtering.scores import Reason
from onmt_modular.formats.lines import Pair
from onmt_modular.nn.batch import Example
from onmt_modular.text.pairs import EncodedPair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.words import words
from onmt_modular.training.corpus import Corpus

_PAIRS_AT_ONCE = 1024
_LEXICON_PAIRS = 8192  # from these, the surface features learn what is usual
_FEWEST_LEXICON_PAIRS = 500  # with fewer, only copies and other languages are found
# The features were fitted on sentences, and most labels that they reject are right. A word or two
# may also be the same in both languages.
_FEWEST_JUDGED_CHARACTERS = 100  # of both sides
_FEWEST_COPIED_WORDS = 3
_KEPT_EXAMPLES = 8192  # as many as training makes its shortlist from


@dataclass
class Cleaned:
    """The pairs that are left, in random order, with the reasons why others are not."""

    pairs: list[Pair] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)  # of the first pairs
    dropped: Counter[str] = field(default_factory=Counter)
    encoding_seconds: float = 0.0  # spent on tokenising and checking, as each epoch will again

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
        return f"Kept {len(self.pairs):,} pairs" + (f"; dropped {reasons}." if reasons else ".")


def clean_memory(corpus: Corpus, pipeline: TextPipeline, seconds: float) -> Cleaned:
    """Clean the pairs in random order, until all are done or the `seconds` are up."""
    deadline = time.monotonic() + seconds
    order = random.Random(0).sample(range(len(corpus)), len(corpus))
    sample = list(dict.fromkeys(corpus[at] for at in order[:_LEXICON_PAIRS]))
    surface = SurfaceFeatures(sample, corpus.files.languages)
    is_small = len(sample) < _FEWEST_LEXICON_PAIRS
    cleaned, seen = Cleaned(), set[Pair]()
    for start in range(0, len(order), _PAIRS_AT_ONCE):
        if start >= _PAIRS_AT_ONCE and time.monotonic() > deadline:
            cleaned.dropped["for lack of time"] = len(order) - start
            break
        drawn = [corpus[at] for at in order[start : start + _PAIRS_AT_ONCE]]
        block = [pair for pair in dict.fromkeys(drawn) if pair not in seen]
        seen.update(block)
        cleaned.dropped += Counter({"duplicates": len(drawn) - len(block)})
        for pair, fault in zip(block, _surface_faults(block, surface, is_small), strict=True):
            if fault:
                cleaned.dropped[fault] += 1
            else:
                started = time.monotonic()
                _add_if_sound(cleaned, pair, pipeline)
                cleaned.encoding_seconds += time.monotonic() - started
    return cleaned


def _surface_faults(
    pairs: Sequence[Pair], surface: SurfaceFeatures, is_small: bool
) -> Iterator[str | None]:
    """Yield the fault of each pair that the quality filter would drop without asking a model."""
    if not pairs:
        return
    scores, reasons = classify([surface.of(pair) for pair in pairs], stored_coefficients("cheap"))
    is_bad = (scores < 0) & ~is_doubtful(scores, is_small)
    for (source, target), bad, reason in zip(pairs, is_bad, reasons, strict=True):
        is_copy = source == target and len(words(source)) >= _FEWEST_COPIED_WORDS
        if bad and (is_copy or len(source + target) >= _FEWEST_JUDGED_CHARACTERS):
            yield f"as '{Reason(reason).name.lower().replace('_', ' ')}'"
        else:
            yield None


def _add_if_sound(cleaned: Cleaned, pair: Pair, pipeline: TextPipeline) -> None:
    encoded = EncodedPair(pipeline, *pair)
    if max(len(encoded.source), len(encoded.target)) >= pipeline.max_positions:
        cleaned.dropped["as too long"] += 1
    elif problems := encoded.problems():
        cleaned.dropped[f"whose {problems[0].kind}s differ"] += 1
    else:
        cleaned.pairs.append(pair)
        if len(cleaned.examples) < _KEPT_EXAMPLES:
            cleaned.examples.append(pipeline.tokenizer.example(encoded.source, encoded.target))
