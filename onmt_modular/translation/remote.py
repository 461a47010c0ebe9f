"""Bulk translation on the workers of a Dask cluster."""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from onmt_modular.cluster import connected, in_order
from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.translation.engine_pool import EnginePool, RoutedLine
from onmt_modular.translation.review import Review
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import AUTO, ZooCatalog
from onmt_modular.zoo.models import is_zoo_name

_LINES_PER_JOB = 500
_worker = threading.local()


def review_remotely(
    address: str, model: str, engines: EnginePool, blocks: Iterable[list[RoutedLine]]
) -> Iterator[tuple[list[RoutedLine], list[Review]]]:
    """Yield runs of routed lines with their reviews, in order."""
    settings = engines.settings
    # Workers have working folders of their own.
    zoos = [_absolute(zoo) for zoo in ZooCatalog(settings.zoos).named]
    backbone = _absolute(settings.backbone) if settings.backbone else None
    settings, place = replace(settings, zoos=zoos, backbone=backbone), _absolute(model)
    job = partial(_review, _identity(place, ZooCatalog(zoos)), place, settings)
    is_bulk = False

    def parts() -> Iterator[list[RoutedLine]]:
        nonlocal is_bulk
        for block, is_large in engines.choice.mark_bulk(blocks, is_bulk=False):
            is_bulk = is_large
            for start in range(0, len(block), _LINES_PER_JOB):
                yield block[start : start + _LINES_PER_JOB]

    with connected(address) as client:

        def submit(routed: list[RoutedLine]) -> object:
            named = [(line, place if name == model else name) for line, name in routed]
            # As bytes, because Dask would search the lines for the names of other jobs.
            return client.submit(job, json.dumps(named).encode(), is_bulk)

        for routed, reviews in in_order(submit, parts(), sum(client.nthreads().values())):
            yield (
                routed,
                [replace(each, model=each.model.replace(place, model)) for each in reviews],
            )


def _review(
    identity: str, model: str, settings: Settings, lines: bytes, is_bulk: bool
) -> list[Review]:
    """Translate one job on a worker, which keeps its engines for the next."""
    if getattr(_worker, "holds", None) != (identity, settings):
        if _identity(model, ZooCatalog(settings.zoos)) != identity:
            raise ModularError(f"A worker has another {model}. Put it in a shared folder or zoo.")
        _worker.engines = EnginePool(settings, threads=1)
        _worker.holds = identity, settings
    routed = [(line, name) for line, name in json.loads(lines)]
    reviews = _worker.engines.review(routed, is_bulk)
    return [reviews[each] for each in routed]


def _identity(model: str, catalog: ZooCatalog) -> str:
    """Return a value that is the same only where the name stands for the same files."""
    if not is_zoo_name(model):
        return file_sha256(os.path.join(model, "model.bin") if os.path.isdir(model) else model)
    direction, _, domain = model.partition("/")
    entries = [*catalog.modules(direction), catalog.base(direction)]
    if domain != AUTO:
        entries = [catalog.find(model)]
    return " ".join(entry.name + entry.key for entry in entries if entry)


def _absolute(place: StrPath) -> str:
    name = os.fspath(place)
    return os.path.abspath(name) if os.path.exists(name) and not is_zoo_name(name) else name
