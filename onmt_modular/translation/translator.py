"""The Python API for translating."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.engines.protocol import Progress
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import composed_folder, model_files
from onmt_modular.formats.lines import line_writer, read_blocks
from onmt_modular.hardware import available_cores
from onmt_modular.limits import check_lengths
from onmt_modular.storage import StrPath, refuse_clashes
from onmt_modular.translation.lines import translate_lines
from onmt_modular.translation.recent import RecentTranslations
from onmt_modular.zoo.catalog import AUTO, ZooCatalog
from onmt_modular.zoo.models import is_zoo_name

if TYPE_CHECKING:
    from onmt_modular.translation.routing import Router

_LINES_AT_ONCE = 16384


class Translator:
    """`model` is a checkpoint, an exported folder, or a zoo name such as `en-de/law`.

    Result N is the translation of line N. Recent models stay loaded, so switching is cheap.
    With None for `model`, each call names its own.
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
    ) -> None:
        if beam < 1 or (threads is not None and threads < 1):
            raise ModularError("`beam` and `threads` must be at least 1.")
        self.beam, self._backbone = beam, backbone
        self.catalog = catalog = ZooCatalog(zoos)

        self._compose = partial(
            composed_folder,
            catalog=catalog,
            quantization=quantization,
            backbone=backbone,
            fast=fast,
        )
        self._settings = {"beam": beam, "fast": fast, "device": device, "zoos": catalog.named}
        self._settings |= {"quantization": quantization, "backbone": backbone}
        self._folders: dict[str, tuple[Path, int]] = {}

        def load(folder: Path, written_at: int) -> CTranslate2Engine:
            return CTranslate2Engine(folder, device, threads or available_cores(), fast, beam=beam)

        def router(name: str) -> "Router":
            from onmt_modular.translation.routing import Router

            return Router(name.partition("/")[0], catalog)

        self._load, self._router = lru_cache(keep_loaded)(load), lru_cache(None)(router)
        self.model = ""
        if model is not None:
            self.use(model)

    def use(self, model: StrPath) -> None:
        """Switch to a model as it is now on disk. If it cannot be loaded, the present one stays."""
        name = os.fspath(model)
        self._folders.pop(name, None)
        if _is_auto(name):
            self._folders.clear()
            self._router.cache_clear()
            self._router(name)
        else:
            self._loaded(name).load()
        self.model = name

    def target_language(self) -> str:
        if _is_auto(self.model):
            return self.model.partition("/")[0].partition("-")[2]
        return self._loaded(self.model).description.direction.target

    def route(self, lines: Sequence[str], model: StrPath | None = None) -> list[str]:
        """The model that translates each line."""
        name = os.fspath(model or self.model)
        return self._router(name).route(lines) if _is_auto(name) else [name] * len(lines)

    def translate(self, lines: Iterable[str], model: StrPath | None = None) -> list[str]:
        """With `model`, this call alone uses another model."""
        return list(self.stream(lines, model))

    def stream(self, lines: Iterable[str], model: StrPath | None = None) -> Iterator[str]:
        """Translate any number of lines in flat memory."""
        if isinstance(lines, str):
            raise ModularError('Pass a list of lines, such as ["A sentence."], not one string.')
        remaining, recent, first = iter(lines), RecentTranslations(), 1
        while block := list(islice(remaining, _LINES_AT_ONCE)):
            check_lengths(block, first)
            first += len(block)
            yield from self._translate(block, self.route(block, model), recent)

    def translate_file(
        self,
        source: StrPath,
        output: StrPath,
        model: StrPath | None = None,
        *,
        encoding: str = "utf-8",
        routes: StrPath | None = None,
        cluster: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        """`-` is standard input or output. `routes` gets the name of each line's model.

        `cluster` is the address of a Dask scheduler, whose workers then do the translating.
        """
        name = os.fspath(model or self.model)
        (self._router if _is_auto(name) else self._loaded)(name)  # a wrong name shows at once
        composed = None if _is_auto(name) else self._folders[name][0]
        needed = model_files(name, self.catalog, self._backbone, composed)
        refuse_clashes([output, routes], chain([source], needed))
        with ExitStack() as files:
            translations = files.enter_context(line_writer(output))
            if routes is not None:
                choices = files.enter_context(line_writer(routes))
            blocks = read_blocks(source, encoding)
            for block, found in self._blocks(blocks, name, cluster, progress):
                translations.write(found)
                if routes is not None:
                    choices.write(self.route(block, name))

    def _blocks(
        self, blocks: Iterable[list[str]], name: str, cluster: str | None, progress: Progress | None
    ) -> Iterator[tuple[list[str], list[str]]]:
        """Lines with their translations."""
        if cluster is None:
            recent = RecentTranslations()
            for block in blocks:
                yield block, self._translate(block, self.route(block, name), recent, progress)
            return
        from onmt_modular.translation.remote import translate_remotely

        for block, found in translate_remotely(cluster, name, self._settings, blocks):
            if progress:
                progress(len(block))
            yield block, found

    def _loaded(self, name: str) -> CTranslate2Engine:
        if name not in self._folders or self._left_the_cache(name):
            folder = self._compose(name)
            self._folders[name] = folder, folder.stat().st_mtime_ns
        return self._load(*self._folders[name])

    def _left_the_cache(self, name: str) -> bool:
        folder = self._folders[name][0]
        return not folder.exists() and (is_zoo_name(name) or os.path.isfile(name))

    def _translate(
        self,
        lines: list[str],
        names: list[str],
        recent: RecentTranslations,
        progress: Progress | None = None,
    ) -> list[str]:
        found = recent.known(lines)
        waiting = by_model(
            routed for routed in zip(lines, names, strict=True) if routed[0] not in found
        )
        if progress:
            progress(len(lines) - sum(map(len, waiting.values())))
        for name, own in waiting.items():
            results = translate_lines(own, self._loaded(name), progress=progress)
            found.update(zip(own, (best.text for (best,) in results), strict=True))
        recent.add(found)
        return [found[line] for line in lines]


def by_model(routed: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """From each line with its model, to each model's lines."""
    groups = defaultdict(list)
    for line, name in routed:
        groups[name].append(line)
    return groups


def _is_auto(name: str) -> bool:
    return name.endswith(f"/{AUTO}") and is_zoo_name(name)
