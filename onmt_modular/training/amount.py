"""Measure how much a run has to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import fmean

from onmt_modular.nn.batch import Example, example_size
from onmt_modular.text.pairs import unframed_pair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.corpus import Corpus

_SAMPLE_PAIRS = 200  # of each corpus
_PAIRS_SEARCHED_FOR_REPEATS = 50_000


@dataclass(frozen=True)
class Amount:
    """Distinct pairs, and an estimate of their tokens as a batch counts them."""

    pairs: int
    tokens: int

    @classmethod
    def of(cls, corpora: Sequence[Corpus], pipeline: TextPipeline) -> "Amount":
        total = sum(map(len, corpora))
        searched = [
            hash(p) for p in islice(chain.from_iterable(corpora), _PAIRS_SEARCHED_FOR_REPEATS)
        ]
        repeats = len(searched) - len(set(searched))
        sizes = [fmean(map(example_size, sample_examples(each, pipeline))) for each in corpora]
        mean_size = fmean(sizes, weights=list(map(len, corpora)))
        return cls(total - repeats, round((total - repeats) * mean_size))


def sample_examples(corpus: Corpus, pipeline: TextPipeline) -> list[Example]:
    """Return evenly spaced pairs as examples, with no transforms and no checks."""
    size, tokenizer = min(len(corpus), _SAMPLE_PAIRS), pipeline.tokenizer
    pairs = (unframed_pair(pipeline, *corpus[at * len(corpus) // size]) for at in range(size))
    return [tokenizer.example(tokenizer.framed(source), target) for source, target in pairs]
