"""Language identification, by CLD2."""

from collections import Counter
from collections.abc import Sequence

import pycld2

from onmt_modular.text.languages import base_language

_CLD2_CODES = {"nb": "no", "nn": "no", "he": "iw", "jv": "jw", "fil": "tl"}
_DETECTABLE = {code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
_UNKNOWN = "un"
_MAX_VOTING_TEXTS = 500
_MAX_CHARACTERS = 1000  # of a text; more would cost time and tell no more


def foreign_share(text: str, language: str | None) -> float:
    """Return the share of the text that is surely in other languages; 0 if CLD2 cannot tell."""
    code = _cld2_code(language or _UNKNOWN)
    if code not in _DETECTABLE:
        return 0.0
    # The hint settles close relatives, such as Danish and Norwegian, in the text's favour.
    shares = _language_shares(text, hintLanguage=code)
    return sum(share for other, share in shares.items() if _cld2_code(other) != code)


def main_language(texts: Sequence[str]) -> str | None:
    """Return the language that most of the texts are in, by an even sample of them."""
    votes = Counter[str]()
    for text in texts[:: 1 + len(texts) // _MAX_VOTING_TEXTS]:
        if shares := _language_shares(text):
            votes[next(iter(shares))] += 1
    return votes.most_common(1)[0][0] if votes else None


def _cld2_code(language: str) -> str:
    base = base_language(language)
    return _CLD2_CODES.get(base, base)


def _language_shares(text: str, **hint: str) -> dict[str, float]:
    """Return the languages that CLD2 is sure of, the main one first."""
    try:
        is_sure, _, found = pycld2.detect(text[:_MAX_CHARACTERS], isPlainText=True, **hint)
    except pycld2.error:  # it takes no control characters
        return {}
    return {code: percent / 100 for _, code, percent, _ in found if is_sure and code != _UNKNOWN}
