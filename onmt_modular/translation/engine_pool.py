"""The engines of a process: each model is composed and loaded on first use, and then kept."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.engines.protocol import Engine, Progress
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import composed_folder
from onmt_modular.hardware import available_cores
from onmt_modular.storage import StrPath
from onmt_modular.translation.lines import translate_lines
from onmt_modular.translation.review import Review
from onmt_modular.translation.scoring import estimated_chrf
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.models import is_zoo_name

logger = logging.getLogger("onmt_modular")

RoutedLine = tuple[str, str]  # a line, and the name of its model

_BARE_BACKBONE = "backbone"  # its name in a review, if no zoo lists it


@dataclass(frozen=True)
class Settings:
    """The options of `Translator` that decide a translation."""

    beam: int = 4
    fast: bool = False
    device: str = "cpu"
    quantization: str = "int8"
    backbone: str | None = None
    zoos: Sequence[StrPath] = ()
    checks: bool = True
    split: bool = True


class EnginePool:
    def __init__(
        self, settings: Settings, threads: int | None = None, keep_loaded: int = 8
    ) -> None:
        self.settings, self.catalog = settings, ZooCatalog(settings.zoos)
        self._threads = threads
        # By name, and by whether it is the model's bare backbone: a folder and when it was written.
        self._folders: dict[tuple[str, bool], tuple[Path, int]] = {}
        self._without_fallback: set[str] = set()
        self._engines = lru_cache(keep_loaded)(self._new_engine)

    def engine(self, name: str, is_bare: bool = False) -> CTranslate2Engine:
        """Return a model's engine, or that of its bare backbone."""
        settings, key = self.settings, (name, is_bare)
        is_fast = settings.fast and not is_bare
        if key not in self._folders or self._has_left_the_cache(key):
            folder = composed_folder(
                name, self.catalog, settings.quantization, settings.backbone, is_fast, is_bare
            )
            self._folders[key] = folder, folder.stat().st_mtime_ns
        return self._engines(*self._folders[key], is_fast)

    def folder(self, name: str) -> Path:
        self.engine(name)
        return self._folders[name, False][0]

    def forget(self, name: str | None = None) -> None:
        """Look at a model's files again on its next use; without a name, at those of all."""
        self._without_fallback.clear()
        for key in [key for key in self._folders if name in (None, key[0])]:
            self._folders.pop(key, None)

    def review(
        self, routed: Iterable[RoutedLine], progress: Progress | None = None
    ) -> dict[RoutedLine, Review]:
        """Translate each line with its model."""
        return {
            (review.source, name): review
            for name, lines in by_model(routed).items()
            for review in self._review_with(name, lines, progress)
        }

    def _review_with(self, name: str, lines: list[str], progress: Progress | None) -> list[Review]:
        engine: Engine = self.engine(name)
        fallback = cache(lambda: self._fallback(name))
        found = translate_lines(
            lines,
            engine,
            progress=progress,
            fallback=lambda: fallback()[1],
            checks=self.settings.checks,
            split=self.settings.split,
        )
        reviews = []
        for line, (best,) in zip(lines, found, strict=True):
            names = [name if each.engine is engine else fallback()[0] for each in best.candidates]
            model = " + ".join(dict.fromkeys(names)) or name
            score = estimated_chrf(best.candidates)
            reviews.append(Review(line, best.text, model, score, best.problems))
        return reviews

    def _fallback(self, name: str) -> tuple[str, Engine | None]:
        """Return the name and engine of a module's bare backbone. An export has none."""
        description = self.engine(name).description
        is_module = description.bare_backbone and (is_zoo_name(name) or os.path.isfile(name))
        if not is_module or name in self._without_fallback:
            return name, None
        direction = description.direction.short_name
        try:
            base = self.catalog.base(direction)
            is_listed = base and base.description["backbone"]["sha256"] == description.bare_backbone
            if base and is_listed and (not self.settings.fast or base.shortlist()):
                return f"{direction}/{BASE}", self.engine(f"{direction}/{BASE}")
            return _BARE_BACKBONE, self.engine(name, is_bare=True)
        except ModularError as error:  # A composed model outlives its backbone's files.
            logger.warning(f"Failed sentences cannot be retried with the bare backbone: {error}")
            self._without_fallback.add(name)
            return name, None

    def _new_engine(self, folder: Path, written_at: int, is_fast: bool) -> CTranslate2Engine:
        threads = self._threads or available_cores()
        return CTranslate2Engine(
            folder, self.settings.device, threads, is_fast, beam=self.settings.beam
        )

    def _has_left_the_cache(self, key: tuple[str, bool]) -> bool:
        is_composed = is_zoo_name(key[0]) or os.path.isfile(key[0])
        return is_composed and not self._folders[key][0].exists()


def by_model(routed: Iterable[RoutedLine]) -> dict[str, list[str]]:
    """Group lines by the name of their model."""
    groups = defaultdict(list)
    for line, name in routed:
        groups[name].append(line)
    return groups
