"""The language of a text, by CLD2."""

from collections import Counter
from collections.abc import Sequence

import pycld2

from onmt_modular.text.languages import base_language

_THEIR_CODES = {"nb": "no", "nn": "no", "he": "iw", "jv": "jw", "fil": "tl"}
_KNOWN = {code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
_UNKNOWN = "un"
_VOTERS = 500
_CHARACTERS = 1000


def foreign_share(text: str, language: str | None) -> float:
    """How much of the text is surely in other languages; 0 where CLD2 cannot tell."""
    code = _their_code(language or _UNKNOWN)
    if code not in _KNOWN:
        return 0.0
    # The hint settles close relatives, such as Danish and Norwegian, in the text's favour.
    found = _shares(text, hintLanguage=code)
    return sum(share for other, share in found.items() if _their_code(other) != code)


def main_language(texts: Sequence[str]) -> str | None:
    votes = Counter[str]()
    for text in texts[:: 1 + len(texts) // _VOTERS]:
        votes.update(list(_shares(text))[:1])
    return votes.most_common(1)[0][0] if votes else None


def _their_code(language: str) -> str:
    base = base_language(language)
    return _THEIR_CODES.get(base, base)


def _shares(text: str, **hint: str) -> dict[str, float]:
    try:
        is_sure, _, found = pycld2.detect(text[:_CHARACTERS], isPlainText=True, **hint)
    except pycld2.error:  # it takes no control characters
        return {}
    return {code: percent / 100 for _, code, percent, _ in found if is_sure and code != _UNKNOWN}
