"""One spelling for text that looks the same."""

import re
import unicodedata

NO_BREAK_SPACES = "\u00a0\u202f"

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff\x00-\x08\x0e-\x1a\x7f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1f\x85\u2028\u2029]+")
# Composing a run of accents takes the square of its length, so a long line is composed in parts.
_SHORT_LINE = 2000
_MANY_MARKS = re.compile(r"([^\w\s]{100})")


def clean(line: str) -> str:
    """Normalise a line's characters, and make each run of white space one space."""
    return " ".join(normalize_characters(line).split())


def normalize_characters(line: str) -> str:
    """Compose accents (NFC), drop invisible characters, and turn line breaks into spaces."""
    text = _INVISIBLE.sub("", _SURROGATE.sub("\ufffd", line))
    text = _LINE_BREAKS.sub(" ", text.rstrip("\r\n"))
    parts = [text] if len(text) <= _SHORT_LINE else _MANY_MARKS.split(text)
    return "".join(unicodedata.normalize("NFC", part) for part in parts)
