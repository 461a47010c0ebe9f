"""A thread pool whose jobs share out torch's cores.

The steps of a search are too small to spread over cores, so each core takes a batch of its own.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import torch

from onmt_modular.hardware import available_cores

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_WORKERS = 8  # more would only wait for the GIL


def usable_threads() -> int:
    """Return torch's number of threads, capped by a container's quota, which torch ignores."""
    return min(torch.get_num_threads(), available_cores())


def workers_for(cores: int) -> int:
    """Return how many workers can have equal shares of the cores, with few of them left over."""
    return cores // math.ceil(cores / _MOST_WORKERS)


class Workers:
    """Runs jobs on one thread for each core, or one after another unless `parallel`."""

    def __init__(self, parallel: bool, cores: int | None = None) -> None:
        self._cores = cores or usable_threads()
        self.count = workers_for(self._cores) if parallel else 1
        self._unfinished: set[int] = set()

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Return each job's result, in order. An error or an interrupt cancels the others."""

        def run(index: int) -> Result:
            self.share_cores()
            result = function(jobs[index])
            self._unfinished.discard(index)
            return result

        threads = torch.get_num_threads()
        self._unfinished = set(range(len(jobs)))
        with ThreadPoolExecutor(self.count) as pool:
            try:
                return list(pool.map(run, range(len(jobs))))
            finally:
                self._unfinished.clear()
                pool.shutdown()
                torch.set_num_threads(threads)

    def share_cores(self) -> None:
        """Take over the cores of finished workers, or stop if cancelled. Call it at each step."""
        if not (unfinished := len(self._unfinished)):
            raise CancelledError
        if (share := self._cores // min(self.count, unfinished)) != torch.get_num_threads():
            torch.set_num_threads(share)
