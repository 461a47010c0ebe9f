"""A map over shards: on local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import TypeVar

from onmt_modular.cluster import connected, in_order
from onmt_modular.filtering.processes import local_processes
from onmt_modular.filtering.spool import Shard, Spool

Result = TypeVar("Result")


def map_shards(
    job: Callable[[Shard], Result],
    spool: Spool,
    shards: Sequence[range],
    workers: int,
    cluster: str | None,
) -> Iterator[tuple[range, Result]]:
    """Each shard with its result, in order."""
    if cluster:
        with connected(cluster) as client:
            # Every worker gets the job, so that it outlives any one of them.
            [shared] = client.scatter([job], broadcast=True, hash=False)
            yield from in_order(
                lambda lines: client.submit(call, shared, spool.read(lines), pure=False),
                shards,
                sum(client.nthreads().values()),
            )
        return
    workers = min(workers, len(shards))
    with local_processes(lambda lines: job(spool.read(lines)), workers) as submit:
        yield from in_order(submit, shards, workers)
