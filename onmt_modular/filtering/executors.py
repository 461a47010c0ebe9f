"""Run a function on each shard: in local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import TypeVar

from onmt_modular.cluster import connected, in_order
from onmt_modular.filtering.corpus import Shard, ShardedCorpus
from onmt_modular.filtering.processes import local_pool

Result = TypeVar("Result")


def map_shards(
    function: Callable[[Shard], Result],
    corpus: ShardedCorpus,
    shards: Sequence[range],
    workers: int,
    cluster: str | None,
) -> Iterator[tuple[range, Result]]:
    """Yield each shard's lines with its result, in order. `function` must be picklable."""
    if cluster:
        with connected(cluster) as client:
            # Every worker gets the function, so that it outlives any one of them.
            [shared] = client.scatter([function], broadcast=True, hash=False)
            yield from in_order(
                lambda lines: client.submit(call, shared, corpus.read(lines), pure=False),
                shards,
                sum(client.nthreads().values()),
            )
    else:
        workers = min(workers, len(shards))
        with local_pool(partial(_read_and_call, function, corpus), workers) as submit:
            yield from in_order(submit, shards, workers)


def _read_and_call(
    function: Callable[[Shard], Result], corpus: ShardedCorpus, lines: range
) -> Result:
    """Read a shard in the worker itself, so that its text need not be sent there."""
    return function(corpus.read(lines))
