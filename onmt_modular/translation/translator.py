"""The Python API for translating."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from onmt_modular.engines.protocol import Progress
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import model_files
from onmt_modular.formats.lines import line_writer, read_blocks
from onmt_modular.limits import check_lengths
from onmt_modular.storage import StrPath, refuse_clashes
from onmt_modular.translation.engine_pool import EnginePool, RoutedLine
from onmt_modular.translation.lines import LINES_AT_ONCE, in_parts
from onmt_modular.translation.report import Summary, report_writer
from onmt_modular.translation.review import Review
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import AUTO
from onmt_modular.zoo.models import is_zoo_name, load_module

if TYPE_CHECKING:
    from onmt_modular.translation.routing import Router

ReviewedBlock = tuple[list[RoutedLine], list[Review]]

# One input's latest translations are remembered, so that repeats far apart are not done again.
_REMEMBERED_CHARACTERS = 8_000_000
_CHARACTERS_PER_ENTRY = 200  # what an entry costs beside its text


class Translator:
    """Translates with a checkpoint, an exported folder, or a zoo name such as `en-de/law`.

    Result N is the translation of line N. Recent models stay loaded, so switching is cheap. With
    None for `model`, each call names its own. `checks` turns on checks and retries, and `split`
    translates a line sentence by sentence.

    The `engine` "auto" picks one for each call by its size. With `serving`, every call counts as
    large, which suits a process that lives long. `prune` lets the torch engine narrow its beam.
    """

    def __init__(
        self,
        model: StrPath | None,
        *,
        beam: int = 4,
        fast: bool = False,
        device: str = "cpu",
        threads: int | None = None,
        quantization: str = "int8",
        backbone: str | None = None,
        zoos: Sequence[StrPath] = (),
        keep_loaded: int = 8,
        checks: bool = True,
        split: bool = True,
        engine: str = "auto",
        prune: bool = True,
        serving: bool = False,
    ) -> None:
        if min(beam, keep_loaded) < 1 or (threads is not None and threads < 1):
            raise ModularError("`beam`, `threads` and `keep_loaded` must be at least 1.")
        settings = Settings(
            beam, fast, device, quantization, backbone, zoos, checks, split, engine, prune
        )
        self._is_serving = serving
        self._engines = EnginePool(settings, threads, keep_loaded)
        self._router = lru_cache(None)(self._new_router)
        self.beam, self.catalog = beam, self._engines.catalog
        self.model = ""
        if model is not None:
            self.use(model)

    def use(self, model: StrPath) -> None:
        """Switch to a model as it is now on disk. If it cannot be loaded, the present one stays."""
        name = os.fspath(model)
        if _is_auto(name):
            self._engines.forget()
            self._router.cache_clear()
            self._router(name)
        else:
            self._engines.forget(name)
            self._engines.choice.load(name, self._is_serving)
        self.model = name

    def target_language(self) -> str:
        if _is_auto(self.model):
            return self.model.partition("/")[0].partition("-")[2]
        return self._engines.choice.loaded_engine(self.model).pipeline.direction.target

    def shares_batches(self, model: str) -> bool:
        """Return whether calls of any size, from any threads, are translated in common batches."""
        return self._engines.choice.prefers_torch(model, self._is_serving)

    def route(self, lines: Sequence[str], model: StrPath | None = None) -> list[str]:
        """Return the name of the model that each line is sent to."""
        name = os.fspath(model or self.model)
        return self._router(name).route(lines) if _is_auto(name) else [name] * len(lines)

    def translate(self, lines: Iterable[str], model: StrPath | None = None) -> list[str]:
        """Return the translation of each line. With `model`, this call alone uses another."""
        return list(self.stream(lines, model))

    def stream(self, lines: Iterable[str], model: StrPath | None = None) -> Iterator[str]:
        """Yield the translations of any number of lines, in flat memory."""
        return (review.translation for review in self.review(lines, model))

    def review(self, lines: Iterable[str], model: StrPath | None = None) -> Iterator[Review]:
        """Yield each line's translation with its model, score and flags."""
        if isinstance(lines, str):
            raise ModularError('Pass a list of lines, such as ["A sentence."], not one string.')
        blocks = self._routed(_checked_blocks(lines), os.fspath(model or self.model))
        return (review for _, reviews in self._reviewed(blocks) for review in reviews)

    def translate_file(
        self,
        source: StrPath,
        output: StrPath,
        model: StrPath | None = None,
        *,
        encoding: str = "utf-8",
        routes: StrPath | None = None,
        report: StrPath | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
    ) -> Summary:
        """Translate a file of lines, and return how many were flagged. `-` is a standard stream.

        `routes` gets the name of each line's model, and `report` its review, as .tsv or .html.
        `cluster` is the address of a Dask scheduler, whose workers then do the translating.
        """
        name = os.fspath(model or self.model)
        self._refuse_replacing_inputs(name, source, [output, routes, report])
        routed = self._routed(read_blocks(source, encoding), name)
        blocks = (
            self._reviewed(routed, progress)
            if cluster is None
            else self._on_cluster(cluster, name, routed, progress)
        )
        summary, next_line = Summary(), 1
        with ExitStack() as files:
            translations = files.enter_context(line_writer(output))
            choices = None if routes is None else files.enter_context(line_writer(routes))
            add_rows = None if report is None else files.enter_context(report_writer(report))
            for lines, reviews in blocks:
                translations.write(review.translation for review in reviews)
                if choices:
                    choices.write(routed_to for _, routed_to in lines)
                if add_rows:
                    add_rows(enumerate(reviews, next_line))
                summary.add(reviews)
                next_line += len(reviews)
        return summary

    def _refuse_replacing_inputs(
        self, name: str, source: StrPath, outputs: list[StrPath | None]
    ) -> None:
        """This looks for the model or loads its router, so a wrong name shows before any work."""
        composed, backbone = None, self._engines.settings.backbone
        if _is_auto(name):
            self._router(name)
        else:
            composed = self._engines.choice.cached_folder(name)
            # The first lines load the model, but they may be long in coming, or never come.
            if composed == Path(name):
                self._engines.engine(name)
            elif not composed and not (os.path.isfile(source) and os.path.getsize(source)):
                load_module(name, self.catalog, backbone)
        needed = model_files(name, self.catalog, backbone, composed)
        refuse_clashes(outputs, chain([source], needed))

    def _routed(self, blocks: Iterable[list[str]], name: str) -> Iterator[list[RoutedLine]]:
        for block in in_parts(blocks):
            yield list(zip(block, self.route(block, name), strict=True))

    def _reviewed(
        self, blocks: Iterable[list[RoutedLine]], progress: Progress | None = None
    ) -> Iterator[ReviewedBlock]:
        recent = LRUCache[RoutedLine, Review](_REMEMBERED_CHARACTERS, getsizeof=_size)
        for block, is_bulk in self._engines.choice.mark_bulk(blocks, self._is_serving):
            found = {routed: recent[routed] for routed in block if routed in recent}
            waiting = [routed for routed in block if routed not in found]
            if progress:
                progress(len(block) - len(waiting))
            found |= self._engines.review(waiting, is_bulk, progress)
            recent.update(found)
            yield block, [found[routed] for routed in block]

    def _on_cluster(
        self, address: str, name: str, blocks: Iterable[list[RoutedLine]], progress: Progress | None
    ) -> Iterator[ReviewedBlock]:
        from onmt_modular.translation.remote import review_remotely

        for routed, reviews in review_remotely(address, name, self._engines, blocks):
            if progress:
                progress(len(routed))
            yield routed, reviews

    def _new_router(self, name: str) -> "Router":
        from onmt_modular.translation.routing import Router  # Only `auto` needs numpy.

        return Router(name.partition("/")[0], self.catalog)


def _checked_blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    remaining, first = iter(lines), 1
    while block := list(islice(remaining, LINES_AT_ONCE)):
        check_lengths(block, first)
        first += len(block)
        yield block


def _size(review: Review) -> int:
    return len(review.source) + _CHARACTERS_PER_ENTRY


def _is_auto(name: str) -> bool:
    return name.endswith(f"/{AUTO}") and is_zoo_name(name)
