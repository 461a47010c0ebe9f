"""A loss that holds Trans near its start on text unlike the training data.

    drift = |Trans(Enc(x)) - Trans_0(Enc(x))|^2 / |Trans_0(Enc(x))|^2

The sources x are random pieces. They serve almost as well as real general text, and exist for every
language. Dec does not run, and Enc's outputs are kept, so a step costs little more.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from onmt_modular.nn.batch import Ids
from onmt_modular.nn.layout import Layout
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.tokenizers.tokenizer import LANGUAGE_TOKEN, Tokenizer

_BATCHES = 24
_TOKENS_PER_BATCH = 512
_LONGEST_SOURCE = 40  # pieces; lengths are log-uniform, so labels are as common as sentences
# Vocabularies list common pieces first, so piece n is drawn by Zipf's law, as 1 / (n + this).
_ZIPF_OFFSET = 10


@dataclass(frozen=True)
class _Batch:
    layout: Layout
    encoded: Tensor  # [rows, width]
    wanted: Tensor  # [tokens, width]


class Anchor:
    """Remembers what the model's present Trans makes of some random sources."""

    @torch.no_grad()
    def __init__(self, model: ModularModel, tokenizer: Tokenizer) -> None:
        self._model = model.eval()
        self._batches = []
        for sources in _random_batches(tokenizer, model.architecture.max_positions):
            layout = model.layout(sources)
            encoded = model.encode(sources, layout)
            self._batches.append(_Batch(layout, encoded, self._transfer(encoded, layout)))

    def add_gradients(self, number: int, weight: float) -> None:
        """Add the gradient of `weight` times the drift on the batch with this running number."""
        batch = self._batches[number % len(self._batches)]
        self._model.eval()  # dropout would count as drift
        change = self._transfer(batch.encoded, batch.layout) - batch.wanted
        (weight * change.square().sum() / batch.wanted.square().sum()).backward()

    def _transfer(self, encoded: Tensor, layout: Layout) -> Tensor:
        return self._model.transfer(encoded, layout)[: layout.tokens].float()


def _random_batches(tokenizer: Tokenizer, max_positions: int) -> list[list[Ids]]:
    """Return batches of framed sources, each sorted longest first."""
    pieces = [
        piece
        for piece in tokenizer.source.vocabulary
        if not (piece.startswith("<") or LANGUAGE_TOKEN.fullmatch(piece))
    ]
    chances = 1 / (np.arange(len(pieces)) + _ZIPF_OFFSET)
    generator = np.random.default_rng(0)
    longest = min(_LONGEST_SOURCE, max_positions - len(tokenizer.framed([])))
    batches: list[list[Ids]] = []
    for _ in range(_BATCHES):
        drawn = generator.choice(len(pieces), _TOKENS_PER_BATCH, p=chances / chances.sum())
        sources, tokens = [], 0
        while tokens < _TOKENS_PER_BATCH:
            own = drawn[tokens : tokens + int(longest ** generator.random())]
            sources.append(tokenizer.source.ids(tokenizer.framed([pieces[at] for at in own])))
            tokens += len(sources[-1])
        batches.append(sorted(sources, key=len, reverse=True))
    return batches
