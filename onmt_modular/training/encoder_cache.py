"""Cache the encoder's outputs: while Enc is frozen and has no dropout, they never change."""

from array import array
from collections.abc import Sequence

import torch
from torch import Tensor

from onmt_modular.nn.batch import Ids
from onmt_modular.nn.layout import Layout
from onmt_modular.nn.modular import ModularModel


class EncoderCache:
    """Keeps outputs until its budget is spent. With shuffled data, evicting would gain nothing."""

    def __init__(self, model: ModularModel, budget_bytes: int) -> None:
        self._model = model
        self._dtype = torch.float32 if model.precision == "fp32" else torch.bfloat16
        self._outputs: dict[bytes, Tensor] = {}
        self.free_bytes = budget_bytes

    def encode(self, sources: Sequence[Ids], layout: Layout) -> Tensor:
        """Return Enc's output, [source rows, width]. It is bit-identical if cached or not."""
        if not self._model.encoder_is_constant:
            return self._model.encode(sources, layout)
        keys = [array("i", source).tobytes() for source in sources]
        missing = {
            key: source
            for key, source in zip(keys, sources, strict=True)
            if key not in self._outputs
        }
        fresh: dict[bytes, Tensor] = {}
        if missing:
            order = sorted(missing, key=len, reverse=True)
            new = [missing[key] for key in order]
            # With even padding, a source's bits do not depend on the others in its batch.
            own_layout = Layout.evenly_padded([len(source) for source in new], layout.device)
            states = self._model.encode(new, own_layout).to(self._dtype)
            fresh = dict(zip(order, own_layout.split(states), strict=True))
            if states.nbytes <= self.free_bytes:
                self.free_bytes -= states.nbytes
                self._outputs |= fresh
        rows = [fresh[key] if key in fresh else self._outputs[key] for key in keys]
        return layout.join(rows).float()
