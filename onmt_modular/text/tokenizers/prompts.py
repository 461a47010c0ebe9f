"""The source prefix of a T5 model: an English prompt, or MADLAD-400's target-language tag."""

import re
from collections.abc import Iterable

from onmt_modular.text.languages import Direction, language_token, task_prefix
from onmt_modular.text.tokenizers.segmenters import Segmenter

# MADLAD-400 also has tags that name no language, such as <2Latn> and <2translate>.
_TARGET_TAG = re.compile(r"<2[a-z]{2,3}(_[A-Z][a-z]{3})?(_[A-Z]{2})?>")


def target_tags(vocabulary: Iterable[str]) -> list[str]:
    """Return a vocabulary's MADLAD-400 tags, such as `<2de>`. Other vocabularies have none."""
    return list(filter(_TARGET_TAG.fullmatch, vocabulary))


def t5_prefix(
    vocabulary: Iterable[str], segmenter: Segmenter, direction: Direction, model: str
) -> list[str]:
    """Return the pieces that come before each source."""
    if not (tags := target_tags(vocabulary)):
        return segmenter.split(task_prefix(direction))
    tag = language_token(direction.target, tags, "tgt_lang", model)
    pieces = segmenter.split(tag)  # a word boundary, then the tag
    return pieces if tag in pieces else [tag]  # a special token is never split from text
