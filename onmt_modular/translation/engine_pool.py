"""Review lines that are routed to any models, each with its engine and its fallback."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache

from onmt_modular.engines.protocol import Engine, Progress
from onmt_modular.errors import ModularError
from onmt_modular.hardware import available_cores
from onmt_modular.translation.engine_choice import EngineChoice, Models
from onmt_modular.translation.lines import translate_lines
from onmt_modular.translation.review import Review
from onmt_modular.translation.scoring import estimated_chrf
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import BASE, ZooCatalog

logger = logging.getLogger("onmt_modular")

RoutedLine = tuple[str, str]  # a line, and the name of its model

_BARE_BACKBONE = "backbone"  # its name in a review, if no zoo lists it


class EnginePool:
    def __init__(
        self, settings: Settings, threads: int | None = None, keep_loaded: int = 8
    ) -> None:
        self.settings, self.catalog = settings, ZooCatalog(settings.zoos)
        self.choice = EngineChoice(
            settings, self.catalog, threads or available_cores(), keep_loaded
        )
        self._without_fallback: set[str] = set()

    def engine(self, name: str, is_bulk: bool = True) -> Engine:
        return self.choice.models(name, is_bulk).engine(name)

    def forget(self, name: str | None = None) -> None:
        """Look at a model's files again on its next use; without a name, at those of all."""
        self._without_fallback.clear()
        self.choice.forget(name)

    def review(
        self, routed: Iterable[RoutedLine], is_bulk: bool, progress: Progress | None = None
    ) -> dict[RoutedLine, Review]:
        """Translate each line with its model."""
        groups = by_model(routed)
        is_stopped = False

        def advance(lines: float) -> None:
            if is_stopped:
                raise CancelledError
            if progress:
                progress(lines)

        def review_with(name: str) -> dict[RoutedLine, Review]:
            reviews = self._review_with(name, groups[name], is_bulk, advance)
            return {(review.source, name): review for review in reviews}

        if len(groups) > 1 and all(self.choice.prefers_torch(name, is_bulk) for name in groups):
            # Modules that search at the same time share their batches.
            with ThreadPoolExecutor(len(groups)) as threads:
                try:
                    found = list(threads.map(review_with, groups))
                finally:
                    is_stopped = True
        else:
            found = list(map(review_with, groups))
        return {line: review for reviews in found for line, review in reviews.items()}

    def _review_with(
        self, name: str, lines: list[str], is_bulk: bool, progress: Progress
    ) -> list[Review]:
        models = self.choice.models(name, is_bulk)
        engine = models.engine(name)
        fallback = cache(lambda: self._fallback(name, models))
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

    def _fallback(self, name: str, models: Models) -> tuple[str, Engine | None]:
        """Return the name and engine of a module's bare backbone."""
        sha256 = models.bare_backbone(name)
        if not sha256 or name in self._without_fallback:
            return name, None
        direction = models.engine(name).pipeline.direction.short_name
        try:
            base = self.catalog.base(direction)
            is_listed = base and base.description["backbone"]["sha256"] == sha256
            if base and is_listed and (not self.settings.fast or base.shortlist()):
                return f"{direction}/{BASE}", models.engine(f"{direction}/{BASE}")
            return _BARE_BACKBONE, models.engine(name, is_bare=True)
        except ModularError as error:  # A composed model outlives its backbone's files.
            logger.warning(f"Failed sentences cannot be retried with the bare backbone: {error}")
            self._without_fallback.add(name)
            return name, None


def by_model(routed: Iterable[RoutedLine]) -> dict[str, list[str]]:
    """Group lines by the name of their model."""
    groups = defaultdict(list)
    for line, name in routed:
        groups[name].append(line)
    return groups
