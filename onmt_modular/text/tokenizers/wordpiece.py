"""BERT's WordPiece, both as BERT reads text and in a reversible form that keeps the spacing.

BERT separates punctuation from words and forgets the spaces. In the reversible form, a punctuation
mark carries a joiner on each side where it touches a neighbour: `(￭ a ￭) ￭.` Chinese characters
touch unless a space piece stands between them. Words keep the pieces that BERT knows.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex

from onmt_modular.text.scripts import HAN

CONTINUED = "##"  # starts a piece that continues a word
JOINER = "￭"
SPACE = "▁"

_MARK = r"\p{P}!-/:-@\[-`{-~"  # BERT counts all ASCII symbols as punctuation
# An optional space, and then a punctuation mark, a Chinese character or a word.
_UNIT = regex.compile(rf"( ?)(?:([{_MARK}])|([{HAN}])|([^{_MARK}{HAN}\s]+))")
_MAX_PIECE_CHARACTERS = 40
_CACHED_WORDS = 65_536

is_mark = regex.compile(f"[{_MARK}]").fullmatch
is_han = regex.compile(f"[{HAN}]").fullmatch


def longest_first(word: str, known: Container[str], continued: bool = False) -> list[str]:
    """Split a word greedily, taking the longest known piece each time.

    An unknown character becomes a piece of its own, where BERT would lose the whole word.
    """
    pieces = []
    start = 0
    while start < len(word):
        prefix = CONTINUED if continued or start > 0 else ""
        ends = range(min(len(word), start + _MAX_PIECE_CHARACTERS), start + 1, -1)
        end = next((end for end in ends if prefix + word[start:end] in known), start + 1)
        pieces.append(prefix + word[start:end])
        start = end
    return pieces


def marked_pieces(text: str, split_word: Callable[[str], Sequence[str]]) -> list[str]:
    """Split text into pieces, with the joiners and space pieces that record its spacing."""
    pieces: list[str] = []
    units = _UNIT.findall(text)
    after_han = False
    for index, (space, mark, han, word) in enumerate(units):
        if space and (han or after_han):
            pieces.append(SPACE)
        if mark:
            if index > 0 and not (space or after_han):
                mark = JOINER + mark
            if index + 1 < len(units):
                next_space, _, _, next_word = units[index + 1]
                if next_word and not next_space:
                    mark += JOINER
            pieces.append(mark)
        elif han:
            pieces.append(han)
        else:
            pieces += split_word(word)
        after_han = bool(han)
    return pieces


def normaliser(options: Mapping[str, Any]) -> Callable[[str], str]:
    """Return BERT's normalising function. `options` are `lowercase` and `strip_accents`."""
    from tokenizers.normalizers import BertNormalizer

    result: Callable[[str], str] = BertNormalizer(
        handle_chinese_chars=False, **options
    ).normalize_str
    return result


class _WordPiece:
    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        known = set(model.decode().split("\n"))
        self._known = known
        self._split_word = lru_cache(_CACHED_WORDS)(lambda word: longest_first(word, known))

    def join(self, pieces: Sequence[str]) -> str:
        parts = []
        previous_joins_right = True  # no space comes before the first piece
        for piece in pieces:
            text = " " if piece == SPACE else piece.removeprefix(CONTINUED).strip(JOINER)
            joins_both = bool(piece == SPACE or is_han(text))
            joins_left = joins_both or piece.startswith((CONTINUED, JOINER))
            if not (previous_joins_right or joins_left):
                parts.append(" ")
            parts.append(text)
            previous_joins_right = joins_both or piece.endswith(JOINER)
        return "".join(parts)


class BertWordPiece(_WordPiece):
    """Splits text as BERT does, for sources. The spacing is lost."""

    normalises_by_design = True  # an uncased BERT is meant to read A as a

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self._normalise = normaliser(options)

    def split(self, text: str) -> list[str]:
        units = ("".join(unit[1:]) for unit in _UNIT.findall(self._normalise(text)))
        return [piece for unit in units for piece in self._split_word(unit)]


class ReversibleWordPiece(_WordPiece):
    """Splits text so that joining gives it back, for targets."""

    def split(self, text: str) -> list[str]:
        pieces = []
        for piece in marked_pieces(text, self._split_word):
            # A rare mark has no joined forms, so its joiners stand alone.
            is_rare_mark = piece not in self._known and is_mark(piece.strip(JOINER))
            pieces += list(piece) if is_rare_mark else [piece]
        return pieces
