"""The noise of denoising pretraining (Lample et al., 2018): shuffle, drop and blank whole words."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_modular.errors import ModularError
from onmt_modular.text.scripts import UNSPACED

BLANK = "<mask>"
_WORD_STARTS = ("▁", "Ġ")
_JOINERS = ("￭", "@@")
# Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, so each piece counts as a word.
_UNSPACED = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class WordNoise:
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
        """Draws from the global random state, which OpenNMT-py and our batches both seed."""
        words, draw = words_of(pieces), random.random
        places = [at + draw() * (self.word_shuffle + 1) for at in range(len(words))]
        shuffled = [words[at] for at in sorted(range(len(words)), key=places.__getitem__)]
        kept = [word for word in shuffled if draw() >= self.word_drop] or shuffled[:1]
        return [
            piece for word in kept for piece in (word if draw() >= self.word_blank else [BLANK])
        ]


def words_of(pieces: Sequence[str]) -> list[list[str]]:
    """Pieces mark either where a word starts, or where it goes on. Unmarked ones are words."""
    marks_starts = any(piece.startswith(_WORD_STARTS) for piece in pieces)
    words: list[list[str]] = []
    for piece in pieces:
        if not words or _UNSPACED.match(piece.lstrip("￭")):
            goes_on = False
        elif marks_starts:
            goes_on = not piece.startswith(_WORD_STARTS)
        else:
            goes_on = piece.startswith("￭") or words[-1][-1].endswith(_JOINERS)
        if goes_on:
            words[-1].append(piece)
        else:
            words.append([piece])
    return words
