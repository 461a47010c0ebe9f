"""A batch that sentences join and leave at any step, whatever their module."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from onmt_modular.engines.torch_search.beams import Beams, hypotheses_of
from onmt_modular.engines.torch_search.bonuses import BonusTable
from onmt_modular.engines.torch_search.request import Request
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.output_layer import OutputLayer, Shortlists

# Reading a GPU's results empties its queue, so it decodes this many steps unwatched. Meanwhile it
# also computes the free places of each beam, which a CPU leaves out.
_UNWATCHED_STEPS = 8


class DecodingBatch:
    """Runs Enc and Dec once for all its sentences, and each Trans on its own ones."""

    def __init__(self, backbone: ModularModel, output: OutputLayer, width: int) -> None:
        self._backbone, self._output, self._width = backbone, output, width
        self._device = backbone.device
        self.watches_each_step = self._device.type == "cpu"
        self.requests: list[Request] = []
        self._traces: list[list[NDArray[np.float32]]] = []
        self._cache = backbone.new_cache()
        self._beams = Beams.start([], width, self._device)
        self._bonuses = BonusTable.of([], 0, self._device)
        self._shortlists: Shortlists | None = None
        # For each row of the cache, its place in the flattened [sentences, width] of the beams.
        self._places = torch.zeros(0, dtype=torch.long, device=self._device)

    def add(self, requests: Sequence[Request]) -> None:
        requests, transferred = self._encode(requests)
        self._cache.add(transferred, [len(each.source) for each in requests])
        first, end = len(self.requests), len(self.requests) + len(requests)
        self._beams += Beams.start(requests, self._width, self._device)
        self._bonuses += BonusTable.of(requests, first, self._device)
        places = torch.arange(first, end, device=self._device) * self._width
        self._places = torch.cat([self._places, places])
        self._traces += [[] for _ in requests]
        self.requests += requests
        self._shortlists = None

    def run(self) -> None:
        """Decode a step, or a few, and hand over the results of the sentences that have ended."""
        steps = [self._step() for _ in range(1 if self.watches_each_step else _UNWATCHED_STEPS)]
        for step in torch.stack(steps).cpu().numpy():
            for trace, row in zip(self._traces, step, strict=True):
                trace.append(row)
        is_alive = (self._beams.scores[:, 0] > -math.inf).tolist()
        remains = [
            alive and not request.result.cancelled()
            for alive, request in zip(is_alive, self.requests, strict=True)
        ]
        if all(remains):
            return
        for request, trace, alive in zip(self.requests, self._traces, is_alive, strict=True):
            if not alive:
                with suppress(InvalidStateError):  # it was cancelled
                    request.result.set_result(hypotheses_of(trace))
        self._keep(remains)

    def _encode(self, requests: Sequence[Request]) -> tuple[list[Request], Tensor]:
        """Return the requests in a new order, and their H', packed as rows."""
        requests = sorted(requests, key=lambda each: len(each.source), reverse=True)
        sources = [each.source for each in requests]
        layout = self._backbone.layout(sources)
        states = self._backbone.encode(sources, layout)
        encoded = dict(zip(requests, layout.split(states), strict=True))
        by_model: dict[ModularModel, list[Request]] = defaultdict(list)
        for request in requests:
            by_model[request.model].append(request)
        transferred = []
        for model, own in by_model.items():
            layout = model.layout([each.source for each in own])
            states = model.transfer(layout.join([encoded[each] for each in own]), layout)
            transferred.append(states[: layout.tokens])
        return [each for own in by_model.values() for each in own], torch.cat(transferred)

    def _step(self) -> Tensor:
        beams, places, width = self._beams, self._places, self._width
        rows = torch.arange(len(places), device=self._device)
        # A free place gets row 0, and its score of -inf makes that harmless.
        row_of = places.new_zeros(beams.scores.numel()).scatter_(0, places, rows).view(-1, width)
        latest = beams.recent.flatten(0, 1)[:, -1].index_select(0, places)
        likeliest = self._output.likeliest(
            self._backbone.decode_step(latest, self._cache),
            width + 1,  # one of a hypothesis's pieces may be the end token
            self._bonuses.applying(beams, row_of),
            self._current_shortlists(),
            places // width,
        )
        parents, trace = beams.advance(*(part[row_of] for part in likeliest))
        if self.watches_each_step:
            self._places = (beams.scores > -math.inf).flatten().nonzero()[:, 0]
        else:
            self._places = torch.arange(row_of.numel(), device=self._device)
        self._cache.select(row_of.gather(1, parents).flatten().index_select(0, self._places))
        return trace

    def _current_shortlists(self) -> Shortlists | None:
        if self._shortlists is None and any(each.allowed for each in self.requests):
            self._shortlists = self._output.shortlists([each.allowed for each in self.requests])
        return self._shortlists

    def _keep(self, remains: list[bool]) -> None:
        mask = torch.tensor(remains, device=self._device)
        sentences, ranks = self._places // self._width, self._places % self._width
        rows = mask[sentences].nonzero()[:, 0]
        if len(rows) < len(sentences):
            self._cache.select(rows)
        self._places = ((mask.cumsum(0) - 1)[sentences] * self._width + ranks)[rows]
        self._beams = self._beams[mask.nonzero()[:, 0]]
        self._bonuses = self._bonuses.of_remaining(mask)
        self.requests = list(compress(self.requests, remains))
        self._traces = list(compress(self._traces, remains))
        self._shortlists = None
