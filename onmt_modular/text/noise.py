"""The noise of MoNMT's denoising pretraining: shuffle, drop and blank whole words.

Encoder and decoder learn to restore a sentence x from its noisy copy C(x), by minimising -log P(x |
C(x)). C is the noise model of Lample et al. (2018):

1. Shuffle: sort the words by i + U(0, word_shuffle + 1), where i is a word's position.
2. Drop each word with probability word_drop. At least one word stays.
3. Blank: replace each remaining word by one <mask> with probability word_blank.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_modular.errors import ModularError
from onmt_modular.text.scripts import UNSPACED

Word = list[str]  # its subword pieces

BLANK = "<mask>"
_WORD_STARTS = ("▁", "Ġ")
_JOINERS = ("￭", "@@")
# In a script without spaces, each piece counts as a word.
_UNSPACED = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class WordNoise:
    """The noise function C. Its defaults are those of MoNMT's code."""

    word_shuffle: int = 3  # no word moves further than this
    word_drop: float = 0.1
    word_blank: float = 0.2

    def __post_init__(self) -> None:
        if self.word_shuffle < 0:
            raise ModularError(f"`word_shuffle` must be 0 or more, not {self.word_shuffle}.")
        for name in ("word_drop", "word_blank"):
            if not 0 <= getattr(self, name) < 1:
                raise ModularError(f"`{name}` must be from 0 to below 1.")

    def __call__(self, pieces: Sequence[str]) -> list[str]:
        """Return a noisy copy of a sentence's subword pieces.

        It draws from the global random state, which OpenNMT-py and our batches both seed.
        """
        return self._blank(self._drop(self._shuffle(words_of(pieces))))

    def _shuffle(self, words: list[Word]) -> list[Word]:
        keys = [index + random.random() * (self.word_shuffle + 1) for index in range(len(words))]
        return [words[index] for index in sorted(range(len(words)), key=keys.__getitem__)]

    def _drop(self, words: list[Word]) -> list[Word]:
        kept = [word for word in words if random.random() >= self.word_drop]
        return kept or words[:1]

    def _blank(self, words: list[Word]) -> list[str]:
        pieces = []
        for word in words:
            pieces += [BLANK] if random.random() < self.word_blank else word
        return pieces


def words_of(pieces: Sequence[str]) -> list[Word]:
    """Group subword pieces into words.

    A tokenizer marks either where a word starts or where it continues. If no piece has a mark, each
    piece is a word.
    """
    marks_starts = any(piece.startswith(_WORD_STARTS) for piece in pieces)
    words: list[Word] = []
    for piece in pieces:
        if not words or _UNSPACED.match(piece.lstrip("￭")):
            continues_word = False
        elif marks_starts:
            continues_word = not piece.startswith(_WORD_STARTS)
        else:
            continues_word = piece.startswith("￭") or words[-1][-1].endswith(_JOINERS)
        if continues_word:
            words[-1].append(piece)
        else:
            words.append([piece])
    return words
