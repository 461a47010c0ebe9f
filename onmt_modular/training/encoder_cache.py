"""Enc is frozen, so each source needs encoding only once."""

from array import array

import torch
from torch import Tensor

from onmt_modular.nn.batch import Batch
from onmt_modular.nn.modular import ModularModel


class EncoderCache:
    """Keeps outputs until its budget is spent. With shuffled data, evicting would gain nothing."""

    def __init__(self, model: ModularModel, budget_bytes: int) -> None:
        self._model = model
        self._dtype = torch.float32 if model.precision == "fp32" else torch.bfloat16
        self._outputs: dict[bytes, Tensor] = {}
        self.free_bytes = budget_bytes

    def encode(self, batch: Batch) -> Tensor:
        """[source rows, width], rounded alike whether or not they were cached."""
        keys = [array("i", source).tobytes() for source in batch.sources]
        missing = {
            key: source
            for key, source in zip(keys, batch.sources, strict=True)
            if key not in self._outputs
        }
        fresh: dict[bytes, Tensor] = {}
        if missing:
            order = sorted(missing, key=len, reverse=True)
            sources = [missing[key] for key in order]
            layout = self._model.layout(sources)
            states = self._model.encode(sources, layout).to(self._dtype)
            fresh = dict(zip(order, layout.split(states), strict=True))
            if states.nbytes <= self.free_bytes:
                self.free_bytes -= states.nbytes
                self._outputs |= fresh
        rows = [fresh[key] if key in fresh else self._outputs[key] for key in keys]
        return batch.source_layout.join(rows).float()
