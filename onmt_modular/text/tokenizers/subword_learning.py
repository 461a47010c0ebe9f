"""Learning a joint SentencePiece vocabulary for a new model."""

import io
from collections.abc import Iterable

from sentencepiece import SentencePieceTrainer

from onmt_modular.errors import ModularError

_STAND_IN_CHARACTERS = "X0123456789"


def learn_sentencepiece(lines: Iterable[str], size: int, algorithm: str) -> bytes:
    """`algorithm` is bpe or unigram. Little text gives fewer than `size` pieces."""
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter([*lines, _STAND_IN_CHARACTERS]),
            model_writer=model,
            model_type=algorithm,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.9999,
            required_chars=_STAND_IN_CHARACTERS,
            normalization_rule_name="identity",  # the default would turn Chinese commas into ours
            minloglevel=2,
        )
    except RuntimeError as error:
        reason = str(error).rpartition("] ")[2]
        raise ModularError(f"`src_vocab_size: {size}` does not fit the text: {reason}") from None
    return model.getvalue()
