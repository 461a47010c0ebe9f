"""Connect to a Dask cluster, and collect the results of jobs in their order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from onmt_modular.errors import ModularError

Job = TypeVar("Job")
_QUEUED_JOBS_PER_WORKER = 3  # enough to keep it busy; more would only fill memory
_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 60


def in_order(
    submit: Callable[[Job], Any], jobs: Iterable[Job], workers: int
) -> Iterator[tuple[Job, Any]]:
    """Yield each job with its result. `submit` returns a future, and is called only as needed."""
    submitted = ((job, submit(job)) for job in jobs)
    running = deque(islice(submitted, _QUEUED_JOBS_PER_WORKER * workers))
    while running:
        job, future = running.popleft()
        yield job, future.result()
        running.extend(islice(submitted, 1))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, once that has a worker."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ModularError("A cluster needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModularError(f"No Dask scheduler answers at {address} ({error}).") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
            yield client
        except (KilledWorker, CancelledError, TimeoutError) as error:
            reason = str(error).partition("\n")[0]
            raise ModularError(f"The cluster failed ({reason}). Run it again.") from None
