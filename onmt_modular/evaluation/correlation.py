"""Compute word vectors with the torch model, and their correlations across a sentence pair."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.engines.batching import sorted_batches
from onmt_modular.nn.layout import Layout
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.normalizing import clean
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Array
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule

Words = Sequence[str]

_TOKENS_PER_BATCH = 4096


Chunk = tuple[str, ...]  # as many pieces as the model reads at once, with its special tokens


class Correlator:
    """Correlates the source words of sentence pairs with their target words."""

    def __init__(self, module: TransModule, backbone: Backbone) -> None:
        self._model = model = ModularModel(backbone.weights, module.trans).eval()
        self._source = backbone.tokenizer(module.direction)
        self._target = backbone.target_language_tokenizer(module.direction)
        self._settings: dict[str, Callable[[Tensor, Layout], Tensor]] = {
            "enc2enc": lambda encoded, _: model.without_trans(encoded),
            "enc2trans": model.transfer,
        }

    @torch.no_grad()
    def __call__(self, pairs: Sequence[tuple[Words, Words]]) -> list[dict[str, Array]]:
        """Return for each pair a [source words, target words] matrix for each setting."""
        settings = list(self._settings)
        sources = self._word_vectors([source for source, _ in pairs], self._source, settings)
        # The target is always read by the encoder alone.
        targets = self._word_vectors([target for _, target in pairs], self._target, ["enc2enc"])
        return [
            dict(zip(settings, (source @ target.mT).numpy(), strict=True))
            for source, target in zip(sources, targets, strict=True)
        ]

    def _word_vectors(
        self, sentences: Sequence[Words], tokenizer: Tokenizer, settings: list[str]
    ) -> list[Tensor]:
        """Return [settings, words, width] for each sentence. A word is the sum of its pieces.

        The vectors are centred and of length 1, so their dot products are Pearson's r.
        """
        split = [_pieces_by_word(words, tokenizer) for words in sentences]
        chunked = [self._chunks(words, tokenizer) for words in split]
        states = self._encode(set(chain.from_iterable(chunked)), tokenizer, settings)
        no_rows = torch.zeros(0, len(settings), self._model.architecture.width)
        vectors = []
        for words, chunks in zip(split, chunked, strict=True):
            word_of_piece = np.repeat(np.arange(len(words), dtype=np.int64), list(map(len, words)))
            rows = torch.cat([no_rows, *(states[chunk] for chunk in chunks)])
            sums = rows.new_zeros(len(words), *rows.shape[1:])
            sums.index_add_(0, torch.from_numpy(word_of_piece), rows)
            centred = sums - sums.mean(2, keepdim=True)
            vectors.append(functional.normalize(centred, dim=2).transpose(0, 1))
        return vectors

    def _chunks(self, words: list[list[str]], tokenizer: Tokenizer) -> list[Chunk]:
        """Cut a sentence's pieces into chunks that fit the model's positions."""
        pieces = list(chain.from_iterable(words))
        room = self._model.architecture.max_positions - len(tokenizer.framed([]))
        starts = range(0, len(pieces), room)
        return [tuple(tokenizer.framed(pieces[start : start + room])) for start in starts]

    def _encode(
        self, chunks: set[Chunk], tokenizer: Tokenizer, settings: list[str]
    ) -> dict[Chunk, Tensor]:
        """Return [pieces, settings, width] for each chunk, without its special tokens."""
        prefix_length = len(tokenizer.settings.source_prefix)
        longest_first = sorted(chunks, key=lambda chunk: (-len(chunk), chunk))
        states = {}
        for batch in sorted_batches(longest_first, _TOKENS_PER_BATCH):
            ids = [tokenizer.source.ids(chunk) for chunk in batch]
            layout = self._model.layout(ids)
            encoded = self._model.encode(ids, layout)
            outputs = torch.stack([self._settings[name](encoded, layout) for name in settings], 1)
            for chunk, rows in zip(batch, layout.split(outputs), strict=True):
                states[chunk] = rows[prefix_length : len(rows) - len(tokenizer.source_suffix)]
        return states


def _pieces_by_word(words: Words, tokenizer: Tokenizer) -> list[list[str]]:
    """Split each word as it would be split in its sentence, into at least one piece."""
    split = []
    for index, word in enumerate(words):
        text = f" {clean(word)}" if index else clean(word)
        split.append(tokenizer.source.segmenter.split(text) or [tokenizer.settings.unknown])
    return split
