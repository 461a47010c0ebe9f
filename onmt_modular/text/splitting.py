"""Where to cut a line that is too long to translate in one piece."""

import re
from bisect import bisect_right
from collections.abc import Iterable

Stretches = list[tuple[int, int]]

_SENTENCE_END = re.compile(r"""[.!?…]["'”’»“)\]]* (?=["'„“«‘(\[¿¡]*(\w))|[。！？][”」』）]*""")
# What stands before a full stop that ends no sentence: "J.", "e.g.", "3.", "Dr.".
_ABBREVIATION = re.compile(
    r"(?:^|[ .(])(?:\w|\d{1,2}|Dr|Mr|Mrs|Ms|Prof|St|No|Nr|Art|Abs|Fig|bzw|vgl|vs|cf|ca)$"
)
_WEAKER_BREAKS = [re.compile(mark) for mark in ("[.!?;:] |[；：]", ", |[，、]", " ", ".")]


def split_sentences(text: str, protected: Stretches) -> list[str]:
    """Cut at every sentence end outside the protected stretches."""
    ends = (
        found.end()
        for found in _SENTENCE_END.finditer(text)
        if not (found[1] or "").islower()
        and not (found[0] == ". " and _ends_in_abbreviation(text, found.start()))
    )
    return _cut(text, _outside(ends, protected))


def split_in_two(text: str, protected: Stretches) -> list[str]:
    """Cut at the strongest break near the middle: a clause, a comma, a space, or anywhere."""
    middle = len(text) // 2
    for reach in (len(text) // 4, middle):
        for pattern in _WEAKER_BREAKS:
            ends = (found.end() for found in pattern.finditer(text, middle - reach, middle + reach))
            cuts = [cut for cut in _outside(ends, protected) if cut < len(text)]
            if cuts:
                return _cut(text, [min(cuts, key=lambda cut: abs(cut - middle))])
    return [text]


def _outside(cuts: Iterable[int], protected: Stretches) -> list[int]:
    def is_inside(cut: int) -> bool:
        index = bisect_right(protected, (cut, 0))
        return index > 0 and cut < protected[index - 1][1]

    return [cut for cut in cuts if not is_inside(cut)]


def _cut(text: str, cuts: list[int]) -> list[str]:
    parts = (text[start:end].strip() for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [part for part in parts if part]


def _ends_in_abbreviation(text: str, stop: int) -> bool:
    return _ABBREVIATION.search(text, max(0, stop - 6), stop) is not None
