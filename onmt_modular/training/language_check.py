"""Stop a run whose text is clearly not in the languages that its options name."""

import re
from collections.abc import Sequence
from statistics import fmean

from onmt_modular.errors import ModularError
from onmt_modular.filtering.language import foreign_share, main_language
from onmt_modular.text.languages import base_language, english_name, same_language
from onmt_modular.training.corpus import Corpus

_SAMPLE_LINES = 1000
# The detector cannot place a short label, so lines are joined into passages of this length.
_PASSAGE_CHARACTERS = 300
_FOREIGN_SHARE = 0.7  # of a sample; a real corpus may hold many untranslated lines
_FEWEST_WORDS = 40  # distinct ones; fewer are a toy task, or too little to be sure of
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # a Chinese or Japanese character counts as one
# The detector takes these for each other, even in long texts.
_CONFUSED = ({"bs", "hr", "sr"}, {"id", "ms"})


def check_languages(corpus: Corpus, source_language: str, target_language: str) -> None:
    """Refuse a corpus if an evenly spaced sample of either side is in another language."""
    files, size = corpus.files, len(corpus)
    sampled = min(size, _SAMPLE_LINES)
    pairs = [corpus[number * size // sampled] for number in range(sampled)]
    sources, targets = zip(*pairs, strict=True)
    sides = [
        ("source", sources, "src_lang", source_language),
        ("target", targets, "tgt_lang", target_language),
    ]
    if files.language:
        sides = [("text", sources, "lang", files.language)]
    for side, lines, option, expected in sides:
        if found := other_language(lines, expected):
            named = [] if files.language else [source_language, target_language]
            is_other_side = any(same_language(base_language(found), code) for code in named)
            hint = "Are the two sides swapped? " if is_other_side else ""
            raise ModularError(
                f"The {side} of the corpus '{files.name}' looks like {_name(found)}, but "
                f"`{option}` is {expected}. {hint}Correct the paths or `{option}`; if they are "
                "right, set `skip_language_check: true`."
            )


def other_language(lines: Sequence[str], expected: str) -> str | None:
    """Return the language of the lines, if it is clearly not the expected one."""
    passages = _passages(lines)
    words = {word for text in passages for word in _WORD.findall(text.lower())}
    if len(words) < _FEWEST_WORDS:
        return None
    shares = [foreign_share(passage, expected) for passage in passages]
    if fmean(shares, weights=list(map(len, passages))) < _FOREIGN_SHARE:
        return None
    found = main_language(passages)
    if found is None or any({found, base_language(expected)} <= group for group in _CONFUSED):
        return None
    return found


def _passages(lines: Sequence[str]) -> list[str]:
    """Join the distinct lines into passages that are long enough for the detector."""
    passages = [""]
    for line in dict.fromkeys(lines):
        if len(passages[-1]) >= _PASSAGE_CHARACTERS:
            passages.append("")
        passages[-1] += line[:_PASSAGE_CHARACTERS] + " "
    return passages


def _name(code: str) -> str:
    try:
        return f"{english_name(code)} ({code})"
    except ModularError:  # the detector has a few codes of its own
        return code
