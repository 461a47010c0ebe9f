"""Choose the engine for a model and a job, and load the model there."""

import os
import platform
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from onmt_modular.engines.protocol import Engine
from onmt_modular.errors import ModularError, is_installed, require
from onmt_modular.export.composing import cached_folder
from onmt_modular.translation.composed_models import ComposedModels
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import is_zoo_name

Block = list[tuple[str, str]]

# For less text, CTranslate2 is done before the torch engine has made up for its start.
_BULK_CHARACTERS_PER_CORE = 3500
_MOST_CHARACTERS_OF_A_SHORT_JOB = 48_000  # less than one read from a full pipe
# Elsewhere the torch engine has no kernels of its own, or they have not been run.
_AUTO_MACHINES = ("x86_64", "AMD64")
_AUTO_QUANTIZATIONS = ("int8", "float32")


class Models(Protocol):
    """Loads models for one engine, and keeps them."""

    def engine(self, name: str, is_bare: bool = False) -> Engine:
        """Return a model's engine, or that of its bare backbone."""

    def bare_backbone(self, name: str) -> str | None:
        """Return the hash of a module's backbone, if that translates alone."""

    def forget(self, name: str | None) -> None:
        """Look at a model's files again on its next use; without a name, at those of all."""


class _FirstLoad(NamedTuple):
    models: Models
    stamp: object  # of the model's files at that time, or None if no other engine can load them


class EngineChoice:
    """The models of both engines. A loaded model stays as it is, whatever becomes of its files."""

    def __init__(
        self, settings: Settings, catalog: ZooCatalog, threads: int, keep_loaded: int
    ) -> None:
        self._settings, self._catalog = settings, catalog
        self._threads, self._keep_loaded = threads, keep_loaded
        self._composed = ComposedModels(settings, catalog, threads, keep_loaded)
        self._resident: Models | None = None
        self._starting = threading.Lock()
        self._first_loads: dict[str, _FirstLoad] = {}

    def mark_bulk(self, blocks: Iterable[Block], is_bulk: bool) -> Iterator[tuple[Block, bool]]:
        """Yield each block of routed lines, with whether the job has turned out large by then."""
        characters = 0
        enough = min(_BULK_CHARACTERS_PER_CORE * self._threads, _MOST_CHARACTERS_OF_A_SHORT_JOB)
        for block in blocks:
            characters += sum(len(line) for line, _ in set(block))
            yield block, is_bulk or characters >= enough

    def prefers_torch(self, name: str, is_bulk: bool) -> bool:
        settings = self._settings
        if settings.engine != "auto":
            return settings.engine == "torch"
        return (
            is_bulk
            and settings.device == "cpu"
            and settings.quantization in _AUTO_QUANTIZATIONS
            and not _is_folder(name)
            and _has_fast_torch()
        )

    def models(self, name: str, is_bulk: bool) -> Models:
        """Return the models of the engine for this job, with this one loaded."""
        chosen = self._resident_models() if self.prefers_torch(name, is_bulk) else self._composed
        first = self._first_loads.get(name)
        if first and (first.models is chosen or first.stamp != self._stamp(name)):
            return first.models
        if chosen is self._resident and _is_folder(name):
            raise ModularError(f"{name} is a folder, which only the engine ct2 reads.")
        try:
            chosen.engine(name)
        except ModularError:
            # A composed model outlives its backbone's files.
            is_composed = self._settings.engine == "auto" and is_bulk and self.cached_folder(name)
            if not (first or is_composed):
                raise
            self._first_loads[name] = _FirstLoad(first.models if first else self._composed, None)
            return self._first_loads[name].models
        self._first_loads.setdefault(name, _FirstLoad(chosen, self._stamp(name)))
        return chosen

    def load(self, name: str, is_bulk: bool) -> None:
        """Load a model before the size of its jobs is known, without a needless export."""
        if self.models(name, is_bulk or not self.cached_folder(name)) is self._composed:
            self._composed.engine(name).load()

    def loaded_engine(self, name: str) -> Engine:
        """Return the engine into which `load` has put a model."""
        return self._first_loads[name].models.engine(name)

    def cached_folder(self, name: str) -> Path | None:
        """Return the folder that CTranslate2 would load, if there is one already."""
        settings = self._settings
        return cached_folder(
            name, self._catalog, settings.quantization, settings.backbone, settings.fast
        )

    def forget(self, name: str | None) -> None:
        """Look at a model's files again on its next use; without a name, at those of all."""
        for each in [each for each in self._first_loads if name in (None, each)]:
            self._first_loads.pop(each, None)
        for models in filter(None, (self._composed, self._resident)):
            models.forget(name)

    def _resident_models(self) -> Models:
        with self._starting:
            if self._resident is None:
                require("torch", "The torch engine")
                from onmt_modular.translation.resident_models import ResidentModels

                self._resident = ResidentModels(
                    self._settings, self._catalog, self._threads, self._keep_loaded
                )
            return self._resident

    def _stamp(self, name: str) -> object:
        """Return a value that changes when the model's files do."""
        try:
            if is_zoo_name(name):
                return self._catalog.find(name).key
            status = os.stat(name)
        except (ModularError, OSError):
            return "gone"
        return status.st_ino, status.st_size, status.st_mtime_ns


def _is_folder(name: str) -> bool:
    return not is_zoo_name(name) and os.path.isdir(name)


@cache
def _has_fast_torch() -> bool:
    if platform.machine() not in _AUTO_MACHINES or not all(map(is_installed, ("torch", "numba"))):
        return False
    from numba import config

    from onmt_modular.nn.kernels.int8 import HAS_BYTE_MULTIPLY

    return HAS_BYTE_MULTIPLY and not vars(config)["DISABLE_JIT"]
