"""A Dask cluster, and results in the order of their jobs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from onmt_modular.errors import ModularError

Job = TypeVar("Job")
_AHEAD = 3  # jobs for each worker; more would only fill memory
_CONNECT_SECONDS = 10


def in_order(
    submit: Callable[[Job], Any], jobs: Iterable[Job], workers: int
) -> Iterator[tuple[Job, Any]]:
    """Each job with the result of the future that `submit` gave for it."""
    submitted = ((job, submit(job)) for job in jobs)
    running = deque(islice(submitted, _AHEAD * workers))
    while running:
        job, future = running.popleft()
        yield job, future.result()
        running.extend(islice(submitted, 1))


@contextmanager
def connected(address: str) -> Iterator[Any]:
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
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            yield client
        except (KilledWorker, CancelledError, TimeoutError) as error:
            reason = str(error).partition("\n")[0]
            raise ModularError(f"The cluster failed ({reason}). Run it again.") from None
