"""Move a vocabulary's special tokens to its front, as a shortlist needs.

CTranslate2 finds the start, end and banned tokens where they stood in the first batch's shortlist.
Only at the front do they stand in the same place for every batch.
"""

from dataclasses import replace

from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Weights, map_tied

_BY_TARGET_PIECE = ("decoder.embedding", "output.weight", "output.bias")


def with_specials_first(weights: Weights, tokenizer: Tokenizer) -> tuple[Weights, Tokenizer]:
    """Return the weights and tokenizer with the target vocabulary reordered."""
    specials = set(tokenizer.target.ids(tokenizer.settings.specials))
    if max(specials) < len(specials):
        return weights, tokenizer
    order = sorted(range(len(tokenizer.vocabulary)), key=lambda index: index not in specials)
    is_shared = tokenizer.source.vocabulary == tokenizer.vocabulary
    names = [*_BY_TARGET_PIECE, "encoder.embedding"] if is_shared else _BY_TARGET_PIECE
    tables = {name: weights.arrays[name] for name in names if name in weights.arrays}
    arrays = weights.arrays | map_tied(tables, lambda name: tables[name][order])
    vocabulary = [tokenizer.vocabulary[index] for index in order]
    source_vocabulary = None if is_shared else tokenizer.source.vocabulary
    reordered = Tokenizer(tokenizer.settings, tokenizer.files, vocabulary, source_vocabulary)
    return replace(weights, arrays=arrays), reordered
