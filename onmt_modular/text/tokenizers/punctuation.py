"""Replace the punctuation marks that a vocabulary lacks with plain ones.

OPUS-MT, NLLB and others were trained on text whose punctuation had been normalised with the rules
of Moses, so their vocabularies have no curly quotes or dashes.
"""

from collections.abc import Callable, Sequence

from onmt_modular.text.tokenizers.segmenters import Segmenter

# The marks that OPUS-MT's preprocess.sh or Moses's normalize-punctuation.perl replace, and their
# close relatives. The rules of Moses that move spaces and commas are left out.
_MARKS_BY_PLAIN_FORM = {
    "'": "’‘‚‛´ʼ‹›",
    '"': "“”„‟«»《》「」『』",
    "-": "–‒‐‑−━",
    " - ": "—―",
    "...": "…",
    ". ": "。",
    ",": "，、",
    ":": "：∶",
    ";": "；",
    "?": "？",
    "!": "！",
    "%": "％",
    "~": "～",
    "(": "（",
    ")": "）",
    "[": "【",
    "]": "】",
    "<": "〈",
    ">": "〉",
}
# Any large corpus holds all of these, unless it was normalised.
_COMMON_MARKS = "’‘“”„«»–—"


class PunctuationNormalizer:
    """A segmenter that replaces marks before it splits."""

    def __init__(self, segmenter: Segmenter, plain_forms: dict[str, str]) -> None:
        self._segmenter = segmenter
        self._table = str.maketrans(plain_forms)

    def split(self, text: str) -> list[str]:
        if not text.isascii() and (plain := text.translate(self._table)) != text:
            text = " ".join(plain.split())
        return self._segmenter.split(text)

    def join(self, pieces: Sequence[str]) -> str:
        return self._segmenter.join(pieces)


def plain_forms(can_spell: Callable[[str], bool]) -> dict[str, str]:
    """Map each mark that a vocabulary lacks to a plain form that it has.

    A vocabulary of raw text, such as T5's, gets no replacements. The rare marks that it lacks are
    carried through a translation as placeholders.
    """
    if all(map(can_spell, _COMMON_MARKS)):
        return {}
    return {
        mark: plain
        for plain, marks in _MARKS_BY_PLAIN_FORM.items()
        if can_spell(plain.strip())
        for mark in marks
        if not can_spell(mark)
    }
