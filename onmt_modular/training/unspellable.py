"""Name the characters for which training skips pairs."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from onmt_modular.formats.lines import Pair
from onmt_modular.text.pairs import unframed_pair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK

_CHARACTERS_SHOWN = 5


def describe_unspellable(pipeline: TextPipeline, skipped: Iterable[Pair]) -> str:
    """Return why these pairs were skipped, with the commonest characters and their counts."""
    tokenizer = pipeline.tokenizer
    source_reading = cache(tokenizer.source.reading)
    target_reading = cache(tokenizer.target.reading)
    counts = Counter[str]()  # of pairs, by a character that the vocabulary lacks
    wordless = 0
    for source, target in skipped:
        pieces = unframed_pair(pipeline, source, target)[1]
        unknown = "".join(piece for piece in pieces if not tokenizer.target.knows([piece]))
        unknown = pipeline.spelling.target.marked(unknown).replace(UNKNOWN_MARK, "")
        if unknown:
            # Some segmenters keep an unknown piece's text, and others put a token in its place.
            lacking = [each for each in unknown if target_reading(each) is None]
            if not lacking:
                new = (each for each in target if each not in source)
                lacking = [each for each in new if target_reading(each) is None]
        else:
            lacking = [each for each in source if each.isalpha() and source_reading(each) is None]
            if not lacking:
                wordless += 1
        counts.update(sorted(set(lacking)))
    details = [
        f"{_shown(each)} in {count:,}" for each, count in counts.most_common(_CHARACTERS_SHOWN)
    ]
    if len(counts) > _CHARACTERS_SHOWN:
        details.append(f"{len(counts) - _CHARACTERS_SHOWN:,} more character(s)")
    if wordless:
        details.append(f"a source without words in {wordless:,}")
    reason = "text that the vocabulary cannot spell"
    return f"{reason} ({', '.join(details)})" if details else reason


def _shown(character: str) -> str:
    code = f"U+{ord(character):04X}"
    is_visible = character.isprintable() and not unicodedata.combining(character)
    return f"{character} {code}" if is_visible else code
