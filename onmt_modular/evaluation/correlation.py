"""How alike MoNMT's vectors for source and target words are (Pang et al., 2024, figure 4)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from onmt_modular.weights.module import Module

Words = Sequence[str]

_TOKENS_PER_BATCH = 4096


@dataclass(frozen=True)
class Correlations:
    source: Words
    target: Words
    # [source words, target words]. The target is always read by Enc alone; the source by Enc in
    # `enc2enc`, and by Enc and then Trans in `enc2trans`.
    matrices: dict[str, Array]


class Correlator:
    def __init__(self, module: Module, backbone: Backbone) -> None:
        self._model = model = ModularModel(backbone.weights, module.trans).eval()
        self._source = backbone.tokenizer(module.direction)
        self._target = backbone.target_reader(module.direction)
        self._readings: dict[str, Callable[[Tensor, Layout], Tensor]] = {
            "enc2enc": lambda encoded, _: model.without_trans(encoded),
            "enc2trans": model.transfer,
        }

    @torch.no_grad()
    def __call__(self, pairs: Sequence[tuple[Words, Words]]) -> list[Correlations]:
        sources = self._vectors([source for source, _ in pairs], self._source, [*self._readings])
        targets = self._vectors([target for _, target in pairs], self._target, ["enc2enc"])
        return [
            Correlations(*pair, dict(zip(self._readings, (a @ b.mT).numpy(), strict=True)))
            for pair, a, b in zip(pairs, sources, targets, strict=True)
        ]

    def _vectors(
        self, sentences: Sequence[Words], tokenizer: Tokenizer, readings: list[str]
    ) -> list[Tensor]:
        """For each sentence, [readings, words, width], whose dot products are Pearson's r."""
        first = len(tokenizer.settings.source_prefix)
        room = self._model.architecture.max_positions - len(tokenizer.framed([]))
        split = [[_pieces(tokenizer, w, at > 0) for at, w in enumerate(s)] for s in sentences]
        flat = [[piece for word in words for piece in word] for words in split]
        # A sentence beyond the model's positions is read in stretches.
        stretches = [
            [tuple(tokenizer.framed(pieces[at : at + room])) for at in range(0, len(pieces), room)]
            for pieces in flat
        ]
        distinct = sorted({each for own in stretches for each in own}, key=lambda s: (-len(s), s))
        states = {}
        for batch in sorted_batches(distinct, _TOKENS_PER_BATCH):
            ids = [tokenizer.source.ids(stretch) for stretch in batch]
            layout = self._model.layout(ids)
            encoded = self._model.encode(ids, layout)
            read = torch.stack([self._readings[name](encoded, layout) for name in readings], 1)
            for stretch, rows in zip(batch, layout.split(read), strict=True):
                states[stretch] = rows[first : len(rows) - len(tokenizer.source_suffix)]
        nothing = torch.zeros(0, len(readings), self._model.architecture.width)
        vectors = []
        for words, own in zip(split, stretches, strict=True):
            owners = torch.from_numpy(np.repeat(np.arange(len(words)), [len(w) for w in words]))
            rows = torch.cat([nothing, *(states[stretch] for stretch in own)])
            sums = rows.new_zeros(len(words), *rows.shape[1:]).index_add_(0, owners, rows)
            centred = sums - sums.mean(2, keepdim=True)
            vectors.append(functional.normalize(centred, dim=2).transpose(0, 1))
        return vectors


def _pieces(tokenizer: Tokenizer, word: str, follows_space: bool) -> list[str]:
    pieces = tokenizer.source.segmenter.split(" " * follows_space + clean(word))
    return pieces or [tokenizer.settings.unknown]
