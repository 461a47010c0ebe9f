"""A map over shards: on local processes, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from operator import call
from typing import Any, TypeVar

from onmt_modular.errors import ModularError
from onmt_modular.filtering.processes import local_processes
from onmt_modular.filtering.spool import Shard, Spool

Result = TypeVar("Result")

_AHEAD = 3  # shards for each worker; more would only fill memory
_CONNECT_SECONDS = 10


def map_shards(
    job: Callable[[Shard], Result],
    spool: Spool,
    shards: Sequence[range],
    workers: int,
    cluster: str | None,
) -> Iterator[tuple[range, Result]]:
    """Each shard with its result, in order."""
    if cluster:
        with _client(cluster) as client:
            # Every worker gets the job, so that it outlives any one of them.
            [shared] = client.scatter([job], broadcast=True, hash=False)
            yield from _in_order(
                lambda lines: client.submit(call, shared, spool.read(lines), pure=False),
                shards,
                sum(client.nthreads().values()),
            )
        return
    workers = min(workers, len(shards))
    with local_processes(lambda lines: job(spool.read(lines)), workers) as submit:
        yield from _in_order(submit, shards, workers)


def _in_order(
    submit: Callable[[range], Any], shards: Sequence[range], workers: int
) -> Iterator[tuple[range, Any]]:
    running: deque[Any] = deque(map(submit, shards[: _AHEAD * workers]))
    waiting = iter(shards[len(running) :])
    for lines in shards:
        yield lines, running.popleft().result()
        if following := next(waiting, None):
            running.append(submit(following))


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ModularError("A cluster needs Dask: pip install 'onmt-modular[dask]'") from None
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
            raise ModularError(f"The cluster failed ({reason}). Run again to go on.") from None
