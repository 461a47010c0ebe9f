"""Messages with choices: ICU's plural and select, and Java's choice format.

Only the braces are read. A full parser would refuse a line that also holds another family's
placeholders, and gives no offsets for the branches.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_START = re.compile(r"\{\s*\w{1,80}\s*,\s*(plural|select|selectordinal|choice)\s*,")
_BRACE = re.compile(r"'[{}]'|[{}]")  # ICU quotes a literal brace.
_JAVA_LIMIT = re.compile(r"(?:\||(?<=,))\s*-?[\d.∞]{1,20}[#<≤]")


def find_choices(text: str) -> Iterator[tuple[Span, list[Span], bool]]:
    """Yield each outermost message's span, the spans of its branches, and whether # is a number."""
    if not _START.search(text):
        return
    closing, done = _closing_braces(text), 0
    for start in _START.finditer(text):
        if start.start() < done or start.start() not in closing:
            continue
        end = closing[start.start()]
        if start[1] == "choice":
            branches = _java_branches(text, start.end(), end)
        else:
            branches = list(_icu_branches(text, start.end(), end, closing))
        done = end + 1
        yield (start.start(), done), branches, start[1] in ("plural", "selectordinal")


def _closing_braces(text: str) -> dict[int, int]:
    """Map the offset of each opening brace to that of the brace that closes it."""
    closing, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif brace[0] == "}" and opened:
            closing[opened.pop()] = brace.start()
    return closing


def _icu_branches(text: str, start: int, end: int, closing: dict[int, int]) -> Iterator[Span]:
    while (brace := text.find("{", start, end)) in closing:
        start = closing[brace]
        yield brace + 1, start


def _java_branches(text: str, start: int, end: int) -> list[Span]:
    limits = list(_JAVA_LIMIT.finditer(text, start, end))
    ends = [limit.start() for limit in limits[1:]] + [end]
    return [(limit.end(), stop) for limit, stop in zip(limits, ends, strict=False)]
