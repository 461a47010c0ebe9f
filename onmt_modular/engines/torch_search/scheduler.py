"""Continuous batching: a worker for each core keeps its batch full from one queue of sentences.

Any thread may search at any time. Its sentences take turns with those of the others, and share
their batches. The workers end when there is nothing to do.
"""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress

import torch

from onmt_modular.engines.protocol import Progress
from onmt_modular.engines.torch_search.batch import DecodingBatch
from onmt_modular.engines.torch_search.request import Found, Request
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.output_layer import OutputLayer
from onmt_modular.nn.workers import usable_threads, workers_for

# A batch's room, with every beam at its widest. More would add memory and little speed.
_HYPOTHESES = {"cpu": 768, "cuda": 4096}
_SOURCE_TOKENS = {"cpu": 4096, "cuda": 32_768}
# Enc is slow on few rows, so a batch is refilled only once it is less full than this.
_REFILLED_BELOW = 0.85
# A smaller model's products are so short that threads mostly wait for each other, and on a busy
# machine for a hundred times as long.
_SMALLEST_THREADED_WIDTH = 768


class Scheduler:
    """Searches for the sentences of all models that share one backbone."""

    def __init__(self, backbone: ModularModel, width: int, threads: int | None = None) -> None:
        """`width` is the most hypotheses that a sentence has at a time."""
        self.backbone, self.width = backbone, width
        self.output = OutputLayer(backbone.output)
        self._default_threads = torch.get_num_threads()
        self.cores = threads or usable_threads()
        kind = backbone.device.type
        self._most_workers = workers_for(self.cores) if kind == "cpu" else 1
        self._most_sentences = max(1, _HYPOTHESES[kind] // width)
        self._most_tokens = _SOURCE_TOKENS[kind]
        self._lock = threading.Lock()
        self._searches: deque[deque[Request]] = deque()  # the sentences that wait, of each
        self._waiting_tokens = 0
        self._loads: dict[threading.Thread, int] = {}  # the source tokens in each worker's batch
        # They are kept for their caches, which would otherwise have to grow again.
        self._idle_batches: deque[DecodingBatch] = deque(maxlen=self._most_workers)

    def search(
        self, requests: Sequence[Request], progress: Progress | None = None
    ) -> list[list[Found]]:
        """Return each request's hypotheses. An interrupt takes the others out of the batches."""
        total = _tokens(requests)
        if self.backbone.training:  # as between the steps of a run that validates
            self.backbone.eval()
        try:
            self._submit(requests)
            results = []
            for request in requests:
                results.append(request.result.result())
                if progress:
                    progress(len(request.source) / total)
            return results
        finally:
            for request in requests:
                request.result.cancel()

    def _submit(self, requests: Sequence[Request]) -> None:
        with self._lock:
            # A forked process has inherited none of its parent's threads.
            self._loads = {each: load for each, load in self._loads.items() if each.is_alive()}
            if requests:
                self._searches.append(deque(requests))
            self._waiting_tokens += _tokens(requests)
            for _ in range(min(len(requests), self._most_workers - len(self._loads))):
                worker = threading.Thread(target=self._work, name="search")
                worker.start()
                self._loads[worker] = 0

    def _work(self) -> None:
        held: list[Request] = []
        batch = None
        while (admitted := self._admit(held)) or held:
            held = held + admitted
            try:
                self._share_cores()
                batch = batch or self._empty_batch()
                with torch.no_grad():
                    if admitted:
                        batch.add(admitted)
                    batch.run()
                held = batch.requests
            except Exception as error:
                for request in held:
                    with suppress(InvalidStateError):  # it has ended, or was cancelled
                        request.result.set_exception(error)
                held, batch = [], None
        if batch:
            self._idle_batches.append(batch)

    def _empty_batch(self) -> DecodingBatch:
        try:
            return self._idle_batches.pop()
        except IndexError:
            return DecodingBatch(self.backbone, self.output, self.width)

    def _share_cores(self) -> None:
        """Set the calling worker's threads. With a large model, it takes those of idle workers."""
        is_large = self.backbone.architecture.width >= _SMALLEST_THREADED_WIDTH
        share = self.cores // (len(self._loads) if is_large else self._most_workers)
        if share != torch.get_num_threads():
            torch.set_num_threads(share)

    def _admit(self, held: Sequence[Request]) -> list[Request]:
        """Take sentences for the calling worker's batch. One with none left is signed off."""
        worker, tokens = threading.current_thread(), _tokens(held)
        admitted: list[Request] = []
        with self._lock:
            self._loads[worker] = tokens
            fullness = max(len(held) / self._most_sentences, tokens / self._most_tokens)
            # Towards the end of the work, each worker should be left with an equal share.
            share = (self._waiting_tokens + sum(self._loads.values())) / len(self._loads)
            room = min(self._most_tokens, share)
            free = self._most_sentences - len(held) if fullness < _REFILLED_BELOW else 0
            while self._searches and tokens < room and len(admitted) < free:
                request = self._next()
                if not request.result.cancelled():
                    admitted.append(request)
                    tokens += len(request.source)
            self._loads[worker] = tokens
            if not (held or admitted):
                del self._loads[worker]
                # A worker's setting is also the one with which new threads start.
                torch.set_num_threads(self._default_threads)
        return admitted

    def _next(self) -> Request:
        search = self._searches.popleft()
        request = search.popleft()
        if search:
            self._searches.append(search)
        self._waiting_tokens -= len(request.source)
        return request


def _tokens(requests: Sequence[Request]) -> int:
    return sum(len(request.source) for request in requests)
