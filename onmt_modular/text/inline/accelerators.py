"""Accelerators: the & or _ that marks the access key of a menu item or a button."""

import re

_MOST_LABEL_WORDS = 10
_AMPERSAND = re.compile(r"(?<!&)&(?=[^\W_])")
# AT&T, R&D and Q&As; Johnson&Johnson; a=1&b=2
_NAME_OR_QUERY = re.compile(r"\b[A-Z][A-Za-z]?&[A-Z]{1,2}s?\b|[a-z]&[A-Z]|\w&\w{1,40}=")
_SENTENCE_END = re.compile(r"[^.][.!]$")
# At the start of a word; or inside a capitalised one, where it is no identifier: E_xit, Pre_view.
_UNDERSCORE = re.compile(r"(?<![\w.])(?:[^\W\d_a-z][^\W\dA-Z_]{0,20}+)?_(?=[^\W\d_]++(?!\w))")
_COPIED_PLACEHOLDER = r"X\d+"


def is_label_word(word: str) -> bool:
    """Whether a word with an underscore reads like `Pre_view`, and not like `max_size`."""
    return bool(_UNDERSCORE.match(word)) and word.partition("_")[2].islower()


def find_accelerator(text: str) -> int | None:
    """Return the offset of a label's one accelerator mark."""
    ampersands = [found.start() for found in _AMPERSAND.finditer(text)]
    is_short = text.count(" ") < _MOST_LABEL_WORDS
    if len(ampersands) == 1 and not _NAME_OR_QUERY.search(text):
        at = ampersands[0]
        is_label = is_short and not _SENTENCE_END.search(text)
        if is_label or not text[at - 1 : at].isalnum():  # In prose, fish&chips is two words.
            return at
    if text.count("_") == 1 and is_short:
        found = _UNDERSCORE.search(text)
        return found.end() - 1 if found else None
    return None


def place_accelerator(translation: str, key: str) -> int | None:
    """Return the offset of the new access key: the old letter if it is there, else the first.

    A translation without Latin letters or digits has none, because a key must be typed.
    """
    usable = re.sub(_COPIED_PLACEHOLDER, lambda found: " " * len(found[0]), translation)
    letter = re.escape(key)
    for pattern in (rf"(?<!\w){letter}", letter, "[A-Za-z]", "[À-ɏͰ-ԯ]"):
        if found := re.search(pattern, usable, re.IGNORECASE):
            return found.start()
    return None
