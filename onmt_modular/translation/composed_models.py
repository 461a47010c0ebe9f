"""Models for the CTranslate2 engine: each is composed with its backbone, and loaded whole."""

import os
from functools import lru_cache
from pathlib import Path

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.export.composing import composed_folder
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import is_zoo_name


class ComposedModels:
    """Composes and loads each model on first use, and keeps the latest `keep_loaded`."""

    def __init__(
        self, settings: Settings, catalog: ZooCatalog, threads: int, keep_loaded: int
    ) -> None:
        self._settings, self._catalog, self._threads = settings, catalog, threads
        # By name, and by whether it is the model's bare backbone: a folder and when it was written.
        self._folders: dict[tuple[str, bool], tuple[Path, int]] = {}
        self._engines = lru_cache(keep_loaded)(self._new_engine)

    def engine(self, name: str, is_bare: bool = False) -> CTranslate2Engine:
        """Return a model's engine, or that of its bare backbone."""
        settings, key = self._settings, (name, is_bare)
        is_fast = settings.fast and not is_bare
        if key not in self._folders or self._has_left_the_cache(key):
            folder = composed_folder(
                name, self._catalog, settings.quantization, settings.backbone, is_fast, is_bare
            )
            self._folders[key] = folder, folder.stat().st_mtime_ns
        return self._engines(*self._folders[key], is_fast)

    def bare_backbone(self, name: str) -> str | None:
        """Return the hash of a module's backbone, if that translates alone. An export has none."""
        description = self.engine(name).description
        return None if self._folders[name, False][0] == Path(name) else description.bare_backbone

    def forget(self, name: str | None) -> None:
        for key in [key for key in self._folders if name in (None, key[0])]:
            self._folders.pop(key, None)

    def _new_engine(self, folder: Path, written_at: int, is_fast: bool) -> CTranslate2Engine:
        settings = self._settings
        return CTranslate2Engine(
            folder, settings.device, self._threads, is_fast, beam=settings.beam
        )

    def _has_left_the_cache(self, key: tuple[str, bool]) -> bool:
        is_composed = is_zoo_name(key[0]) or os.path.isfile(key[0])
        return is_composed and not self._folders[key][0].exists()
