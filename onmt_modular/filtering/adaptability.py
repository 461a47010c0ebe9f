"""How far a corpus is from a domain, by the frequencies of their words."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from onmt_modular.errors import ModularError
from onmt_modular.filtering.likes import like_files
from onmt_modular.formats.lines import read_utf8, unequal_lengths
from onmt_modular.formats.memories import Paths, pair_files
from onmt_modular.storage import StrPath
from onmt_modular.text.normalizing import clean
from onmt_modular.text.words import words_and_marks

BOTH = "both"
_CHUNKS_AT_ONCE = 400_000

_SKEW = 0.01  # of the domain mixed into the corpus, so that a missing word costs a finite amount


@dataclass(frozen=True)
class Distance:
    corpus_lines: int
    domain_lines: int
    kld: float
    mmd: float


@dataclass(frozen=True)
class Adaptability:
    sides: dict[str, Distance]  # of "source", "target" and "both", as far as the domain has them

    def __str__(self) -> str:
        rows = [[side, *vars(distance).values()] for side, distance in self.sides.items()]
        headers = ["side", "corpus lines", "domain lines", "KLD", "MMD"]
        return tabulate(rows, headers, floatfmt=".5f", intfmt=",")


@dataclass(frozen=True)
class _Counts:
    lines: int
    words: Counter[str]

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.lines + other.lines, self.words + other.words)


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
    source, target = pair_files(source, target, languages := (src_lang, tgt_lang))
    corpora = [("source", source), ("target", target)]
    counts = {
        side: (_count(corpus, cased, encoding), _count(domain, cased, like_encoding or encoding))
        for at, domain in like_files(like_src, like_tgt, languages).items()
        for side, corpus in [corpora[at]]
    }
    if len(counts) == 2:
        first, second = counts.values()
        if first[0].lines != second[0].lines:
            raise unequal_lengths(source, target, first[0].lines, second[0].lines)
        counts[BOTH] = (first[0] + second[0], first[1] + second[1])
    return Adaptability({side: _distance(*found) for side, found in counts.items()})


def _count(path: StrPath, cased: bool, encoding: str) -> _Counts:
    lines, words, chunks = 0, Counter[str](), Counter[str]()

    def split_chunks() -> None:
        # Most chunks between spaces are one word already, which is much quicker to see.
        for chunk, count in chunks.items():
            is_word = chunk.isascii() and chunk.isalnum()
            for word in [chunk] if is_word else words_and_marks(clean(chunk)):
                words[word] += count
        chunks.clear()

    for text in map(bytes.decode, read_utf8(path, encoding)):
        lines += text.count("\n")
        chunks.update((text if cased else text.lower()).split())
        if len(chunks) > _CHUNKS_AT_ONCE:
            split_chunks()
    split_chunks()
    if not words:
        raise ModularError(f"{path} holds no text.")
    return _Counts(lines, words)


def _distance(corpus: _Counts, domain: _Counts) -> Distance:
    vocabulary = [*domain.words, *(word for word in corpus.words if word not in domain.words)]
    have, want = (
        np.array([counts.words[word] for word in vocabulary]) / counts.words.total()
        for counts in (corpus, domain)
    )
    used = slice(len(domain.words))
    kld = want[used] @ np.log(want[used] / (have + _SKEW * (want - have))[used])
    return Distance(corpus.lines, domain.lines, float(kld), float(np.linalg.norm(want - have)))
