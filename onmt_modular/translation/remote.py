"""Bulk translation on the workers of a Dask cluster."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from onmt_modular.cluster import connected, in_order
from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.translation.translator import Translator
from onmt_modular.zoo.catalog import AUTO, ZooCatalog
from onmt_modular.zoo.models import is_zoo_name

_LINES_PER_JOB = 500
_worker = threading.local()


def translate_remotely(
    address: str, model: str, settings: Mapping[str, Any], blocks: Iterable[list[str]]
) -> Iterator[tuple[list[str], list[str]]]:
    """Runs of lines with their translations, in order. `settings` are those of `Translator`."""
    model, zoos = _absolute(model), list(map(_absolute, settings["zoos"]))
    settings = {**settings, "zoos": zoos, "backbone": _absolute(settings["backbone"] or "") or None}
    job = partial(_translate, _identity(model, ZooCatalog(zoos)), model, settings)
    parts = (
        block[at : at + _LINES_PER_JOB]
        for block in blocks
        for at in range(0, len(block), _LINES_PER_JOB)
    )
    with connected(address) as client:
        workers = sum(client.nthreads().values())
        # As bytes, or Dask would search the lines for names of other jobs.
        yield from in_order(
            lambda lines: client.submit(job, "\n".join(lines).encode()), parts, workers
        )


def _translate(identity: str, model: str, settings: Mapping[str, Any], text: bytes) -> list[str]:
    if getattr(_worker, "holds", None) != (identity, settings):
        if _identity(model, ZooCatalog(settings["zoos"])) != identity:
            raise ModularError(f"A worker has another {model}. Put it in a shared folder or zoo.")
        _worker.translator = Translator(model, threads=1, **settings)
        _worker.holds = identity, settings
    found: list[str] = _worker.translator.translate(text.decode().split("\n"))
    return found


def _identity(model: str, catalog: ZooCatalog) -> str:
    """The same only where the name stands for the same files."""
    if not is_zoo_name(model):
        return file_sha256(os.path.join(model, "model.bin") if os.path.isdir(model) else model)
    direction, _, domain = model.partition("/")
    routed = [*catalog.modules(direction), catalog.base(direction)]
    return " ".join(
        e.name + e.key for e in (routed if domain == AUTO else [catalog.find(model)]) if e
    )


def _absolute(place: StrPath) -> str:
    name = os.fspath(place)
    return os.path.abspath(name) if os.path.exists(name) and not is_zoo_name(name) else name
