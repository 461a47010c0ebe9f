"""BERT's WordPiece: as BERT reads text, and in a form that gives the text back.

BERT parts punctuation from words and forgets the spaces. In the reversible form a mark carries a
joiner on each side where it touches: `(￭ a ￭) ￭.` Chinese characters touch unless a space piece
stands between. Words stay the pieces that BERT knows.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex

CONTINUED, JOINER, SPACE = "##", "￭", "▁"

_MARK, _HAN = r"\p{P}!-/:-@\[-`{-~", r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
_UNIT = regex.compile(rf"( ?)(?:([{_MARK}])|([{_HAN}])|([^{_MARK}{_HAN}\s]+))")
_LONGEST_PIECE = 40
_REMEMBERED_WORDS = 1 << 16

is_mark = regex.compile(f"[{_MARK}]").fullmatch
is_han = regex.compile(f"[{_HAN}]").fullmatch


def longest_first(word: str, known: Container[str], continued: bool = False) -> list[str]:
    """An unknown character stays itself, where BERT would lose the whole word."""
    pieces, start = [], 0
    while start < len(word):
        prefix = CONTINUED * (continued or start > 0)
        ends = range(min(len(word), start + _LONGEST_PIECE), start + 1, -1)
        end = next((end for end in ends if prefix + word[start:end] in known), start + 1)
        pieces.append(prefix + word[start:end])
        start = end
    return pieces


def marked_pieces(text: str, split_word: Callable[[str], Sequence[str]]) -> list[str]:
    pieces, units = list[str](), _UNIT.findall(text)
    for at, (space, mark, han, word) in enumerate(units):
        after_han = at > 0 and bool(units[at - 1][2])
        pieces += [SPACE] * bool(space and (han or after_han))
        if mark:
            left = at > 0 and not (space or after_han)
            right = at + 1 < len(units) and units[at + 1][3] and not units[at + 1][0]
            pieces.append(JOINER * left + mark + JOINER * bool(right))
        else:
            pieces += [han] if han else split_word(word)
    return pieces


def normaliser(options: Mapping[str, Any]) -> Callable[[str], str]:
    """`options` are `lowercase` and `strip_accents`."""
    from tokenizers.normalizers import BertNormalizer

    result: Callable[[str], str] = BertNormalizer(
        handle_chinese_chars=False, **options
    ).normalize_str
    return result


class _WordPiece:
    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        self._known = known = set(model.decode().split("\n"))
        self._split_word = lru_cache(_REMEMBERED_WORDS)(lambda word: longest_first(word, known))

    def join(self, pieces: Sequence[str]) -> str:
        parts, touching = [], True
        for piece in pieces:
            is_continued = piece.startswith(CONTINUED)
            text = " " if piece == SPACE else piece.removeprefix(CONTINUED).strip(JOINER)
            touches = bool(piece == SPACE or is_han(text))
            parts += [" " * (not (touching or touches or is_continued or piece[0] == JOINER)), text]
            touching = touches or piece[-1] == JOINER
        return "".join(parts)


class BertWordPiece(_WordPiece):
    normalises_by_design = True  # an uncased BERT is meant to read A as a

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self._normalise = normaliser(options)

    def split(self, text: str) -> list[str]:
        units = ("".join(unit[1:]) for unit in _UNIT.findall(self._normalise(text)))
        return [piece for unit in units for piece in self._split_word(unit)]


class ReversibleWordPiece(_WordPiece):
    def split(self, text: str) -> list[str]:
        pieces = []
        for piece in marked_pieces(text, self._split_word):
            # A rare mark has no joined forms, so its joiners stand alone.
            is_rare_mark = piece not in self._known and is_mark(piece.strip(JOINER))
            pieces += list(piece) if is_rare_mark else [piece]
        return pieces
