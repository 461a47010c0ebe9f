"""German capitals that a vocabulary lacks. T5 has ä and ö, but neither Ä nor Ö.

They are not in the source, so no stand-in can carry them. Training targets spell them Ae and
Oe. The backbone itself learnt to write an unknown token, and the next letters show which it is.
"""

import re

from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK, Tokenizer

_DIGRAPHS = {"Ä": "Ae", "Ö": "Oe"}
# At the start of a word, or anywhere in a word in capitals.
_DIGRAPH = re.compile(r"\b(?:Ae(?!ro)|Oe)(?=[a-zß])|(?:AE(?!RO|UV\b)|OE)(?=[A-Zß])")
_MISSING_LETTER = re.compile(rf"{UNKNOWN_MARK}(?=[^\W\d])")
_AFTER_OE = re.compile(r"ffn|ffe|l(?!te[rs])|ko|kum|st(?:err|r|l)|rt|rd|de|fen|s[eo]|gl", re.I)


class Spelling:
    def __init__(self, tokenizer: Tokenizer, language: str) -> None:
        # Where this is false, engines must not produce the unknown token.
        self.reads_unknown = language == "de" and not any(map(tokenizer.target.reading, _DIGRAPHS))

    def for_model(self, text: str) -> str:
        if self.reads_unknown:
            for letter, digraph in _DIGRAPHS.items():
                text = re.sub(f"{letter}(?=[A-Z])", digraph.upper(), text).replace(letter, digraph)
        return text

    def for_people(self, text: str, source: str) -> str:
        if not self.reads_unknown:
            return text.replace(UNKNOWN_MARK, "")

        def from_digraph(found: re.Match[str]) -> str:
            with_next = found.string[found.start() : found.end() + 1]
            is_copied = with_next.lower() in source.lower()  # Oettinger, ISRAEL, OECD
            return found[0] if is_copied else "ÄÖ"[found[0][0] == "O"]

        def from_unknown(mark: re.Match[str]) -> str:
            return "Ö" if _AFTER_OE.match(mark.string, mark.end()) else "Ä"

        text = _MISSING_LETTER.sub(from_unknown, _DIGRAPH.sub(from_digraph, text))
        return " ".join(text.replace(UNKNOWN_MARK, "").split())
