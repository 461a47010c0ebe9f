"""Adaptability: how far a corpus is from a domain, by KLD and MMD of their word frequencies.

With P and Q the relative frequencies of words in the domain and in the corpus:

    KLD = Σ P log(P / (0.99 Q + 0.01 P))
    MMD = ‖P - Q‖₂

The latter is the maximum mean discrepancy under the kernel that is 1 for equal words.
"""

from collections import Counter
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from onmt_modular.errors import ModularError
from onmt_modular.filtering.domain_sample import domain_sample_files
from onmt_modular.formats.lines import read_utf8, unequal_lengths
from onmt_modular.formats.memories import Paths, pair_files
from onmt_modular.storage import StrPath
from onmt_modular.text.normalizing import clean
from onmt_modular.text.words import words_and_marks

BOTH = "both"

_SIDES = ("source", "target")
# The share of P that is mixed into Q, so that a word that the corpus lacks costs a finite amount.
_SKEW = 0.01
_MAX_PENDING_TOKENS = 400_000  # distinct ones, which bounds memory


@dataclass(frozen=True)
class Distance:
    """The distance of a corpus from a domain, on one side or on both."""

    corpus_lines: int
    domain_lines: int
    kld: float
    mmd: float


@dataclass(frozen=True)
class Adaptability:
    """The result of `adaptability`, which prints as a table."""

    sides: dict[str, Distance]  # of "source", "target" and "both", as far as the domain has them

    def __str__(self) -> str:
        rows = [[side, *astuple(distance)] for side, distance in self.sides.items()]
        headers = ["side", "corpus lines", "domain lines", "KLD", "MMD"]
        return tabulate(rows, headers, floatfmt=".5f", intfmt=",")


@dataclass(frozen=True)
class _WordCounts:
    lines: int
    words: Counter[str]

    def __add__(self, other: "_WordCounts") -> "_WordCounts":
        return _WordCounts(self.lines + other.lines, self.words + other.words)

    def frequencies(self, vocabulary: list[str]) -> NDArray[np.float64]:
        return np.array([self.words[word] for word in vocabulary], float) / self.words.total()


def adaptability(
    source: Paths,
    target: Paths | None = None,
    *,
    like_src: Paths | None = None,
    like_tgt: Paths | None = None,
    cased: bool = False,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    encoding: str = "utf-8",
    like_encoding: str | None = None,
) -> Adaptability:
    """Measure a corpus against a domain, for each side that has a sample and for both together."""
    languages = (src_lang, tgt_lang)
    files = pair_files(source, target, languages)
    corpus, domain = {}, {}
    for side, sample in domain_sample_files(like_src, like_tgt, languages).items():
        corpus[_SIDES[side]] = _count_words(files[side], cased, encoding)
        domain[_SIDES[side]] = _count_words(sample, cased, like_encoding or encoding)
    if len(corpus) == len(_SIDES):
        if corpus["source"].lines != corpus["target"].lines:
            raise unequal_lengths(*files, corpus["source"].lines, corpus["target"].lines)
        for counts in (corpus, domain):
            counts[BOTH] = counts["source"] + counts["target"]
    return Adaptability({side: _distance(corpus[side], domain[side]) for side in corpus})


def _distance(corpus: _WordCounts, domain: _WordCounts) -> Distance:
    vocabulary = [*domain.words, *(word for word in corpus.words if word not in domain.words)]
    p = domain.frequencies(vocabulary)
    q = corpus.frequencies(vocabulary)
    smoothed_q = q + _SKEW * (p - q)
    in_domain = slice(len(domain.words))  # where P is not 0
    kld = p[in_domain] @ np.log(p[in_domain] / smoothed_q[in_domain])
    mmd = np.linalg.norm(p - q)
    return Distance(corpus.lines, domain.lines, float(kld), float(mmd))


def _count_words(path: StrPath, cased: bool, encoding: str) -> _WordCounts:
    """Count a file's words. Each distinct token between spaces is split into words only once."""
    lines = 0
    words = Counter[str]()
    tokens = Counter[str]()
    for text in map(bytes.decode, read_utf8(path, encoding)):
        lines += text.count("\n")
        tokens.update((text if cased else text.lower()).split())
        if len(tokens) > _MAX_PENDING_TOKENS:
            _add_words(tokens, words)
            tokens.clear()
    _add_words(tokens, words)
    if not words:
        raise ModularError(f"{path} holds no text.")
    return _WordCounts(lines, words)


def _add_words(tokens: Counter[str], words: Counter[str]) -> None:
    for token, count in tokens.items():
        # Most tokens are one word already, which is much quicker to see than to split them.
        is_word = token.isascii() and token.isalnum()
        for word in [token] if is_word else words_and_marks(clean(token)):
            words[word] += count
