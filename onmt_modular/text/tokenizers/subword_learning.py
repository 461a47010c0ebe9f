"""Learn a joint SentencePiece vocabulary for a new model."""

import io
from collections.abc import Iterable

from sentencepiece import SentencePieceTrainer

from onmt_modular.errors import ModularError

# Placeholders are written with these, so every vocabulary needs them.
_PLACEHOLDER_CHARACTERS = "X0123456789"
_CHARACTER_COVERAGE = 0.9999  # the rarest characters, mostly noise, get no piece


def learn_sentencepiece(lines: Iterable[str], size: int, algorithm: str) -> bytes:
    """Train a SentencePiece model, and return its bytes.

    `algorithm` is bpe or unigram. A small text gives fewer than `size` pieces.
    """
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter([*lines, _PLACEHOLDER_CHARACTERS]),
            model_writer=model,
            model_type=algorithm,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=_CHARACTER_COVERAGE,
            required_chars=_PLACEHOLDER_CHARACTERS,
            normalization_rule_name="identity",  # the default would make Chinese commas ASCII
            minloglevel=2,
        )
    except RuntimeError as error:
        reason = str(error).rpartition("] ")[2]
        raise ModularError(f"`src_vocab_size: {size}` does not fit the text: {reason}") from None
    return model.getvalue()
