r"""Characters that are written as escapes, but that a model must read: `Don&apos;t`, `Don\'t`.

As placeholders they would break their words, and the model would miss such a negation.
"""

import html

from onmt_modular.text.inline.segment import Code, Kind, Segment

_READ_PUNCTUATION = "'’&…"


def escape_code(escape: str) -> Code:
    """Return an escape as a character to read, or as a placeholder if it is some other symbol."""
    character = _unescape(escape)
    is_letter = character.isalpha() and not character.isascii()
    if len(character) == 1 and (is_letter or character in _READ_PUNCTUATION):
        return Code(escape, Kind.CHARACTER)
    return Code(escape, Kind.PLACEHOLDER)


def unescaped(segment: Segment) -> Segment:
    """Return a segment with its escaped characters as text."""
    if Kind.CHARACTER not in segment.text:
        return segment
    return Segment.from_parts(
        _unescape(part.text) if isinstance(part, Code) and part.kind is Kind.CHARACTER else part
        for part in segment.parts()
    )


def escapes_used(segment: Segment) -> dict[str, str]:
    """Map each character that a segment writes as an escape to that escape."""
    return {
        _unescape(code.text): code.text for code in segment.codes if code.kind is Kind.CHARACTER
    }


def _unescape(escape: str) -> str:
    if escape.endswith(";"):
        return html.unescape(escape)
    if escape.startswith("\\u"):
        return chr(int(escape[2:], 16))
    return escape[1]  # It follows a backslash, or is doubled.
