"""Name the characters for which training skips pairs."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from onmt_modular.formats.lines import Pair
from onmt_modular.text.pipeline import TextPipeline

_SHOWN = 5


def describe_unspellable(pipeline: TextPipeline, skipped: Iterable[Pair]) -> str:
    """Word the reason for these pairs, with the commonest characters and the pairs of each."""
    tokenizer, counts, wordless = pipeline.tokenizer, Counter[str](), 0
    source_reading, target_reading = map(
        cache, (tokenizer.source.reading, tokenizer.target.reading)
    )
    for source, target in skipped:
        pieces = pipeline.unframed_pair(source, target)[1]
        unknown = "".join(piece for piece in pieces if not tokenizer.target.knows([piece]))
        if unknown:
            # Some segmenters keep an unknown piece's text, and others put a token in its place.
            lacking = [each for each in unknown if target_reading(each) is None] or [
                each for each in target if each not in source and target_reading(each) is None
            ]
        else:
            lacking = [each for each in source if each.isalpha() and source_reading(each) is None]
            wordless += not lacking
        counts.update(sorted(set(lacking)))
    details = [f"{_shown(each)} in {count:,}" for each, count in counts.most_common(_SHOWN)]
    if len(counts) > _SHOWN:
        details.append(f"{len(counts) - _SHOWN:,} more character(s)")
    if wordless:
        details.append(f"a source without words in {wordless:,}")
    reason = "text that the vocabulary cannot spell"
    return f"{reason} ({', '.join(details)})" if details else reason


def _shown(character: str) -> str:
    code = f"U+{ord(character):04X}"
    is_visible = character.isprintable() and not unicodedata.combining(character)
    return f"{character} {code}" if is_visible else code
