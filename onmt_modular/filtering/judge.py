"""A translation model as a worker uses it: named in plain data, and loaded once where it runs."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import Pair
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.text.languages import Direction
from onmt_modular.translation.lines import translate_lines
from onmt_modular.weights.exported import CHECKSUMS_FILE, ExportDescription, is_export
from onmt_modular.weights.plain_export import describe_plain
from onmt_modular.zoo.catalog import ZooCatalog


@dataclass(frozen=True)
class JudgeFolder:
    path: Path
    is_backward: bool
    sha256: list[str]  # of its files

    @classmethod
    def of(cls, model: StrPath, is_backward: bool, zoos: Sequence[StrPath]) -> "JudgeFolder":
        path = composed_folder(model, ZooCatalog(zoos)).resolve()
        if not (path / "model.bin").is_file():
            raise ModularError(f"{model} is not a CTranslate2 folder: it has no model.bin.")
        files = sorted(f for f in path.iterdir() if f.is_file() and f.name != CHECKSUMS_FILE)
        return cls(path, is_backward, [file_sha256(file) for file in files])

    def languages(self) -> tuple[str, str] | None:
        """Of the corpus's source and target, if the model says."""
        if not is_export(self.path):
            return None
        direction = ExportDescription.load(self.path).direction
        return _facing((direction.source, direction.target), self.is_backward)

    def judge(self, languages: Sequence[str | None], device: str) -> "Judge":
        if is_export(self.path):
            return Judge(self, ExportDescription.load(self.path), device)
        direction = Direction(*_facing((languages[0] or "", languages[1] or ""), self.is_backward))
        return Judge(self, describe_plain(self.path, direction), device)


@dataclass(frozen=True, eq=False)
class Judge:
    folder: JudgeFolder
    description: ExportDescription
    device: str

    def facing(self, pair: Pair) -> Pair:
        """What the model reads, and what it should write."""
        return _facing(pair, self.folder.is_backward)

    def model(self) -> CTranslate2Engine:
        # A forked process has none of the threads of its parent's models.
        return _load(self, os.getpid(), threading.get_ident())

    def translate(self, sources: Sequence[str], beam: int) -> list[str]:
        engine = self.model()
        engine.beam = beam  # Each thread has an engine of its own.
        return [best.text for (best,) in translate_lines(sources, engine)]

    def __hash__(self) -> int:
        return hash(self.folder.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Judge) and vars(self) == vars(other)


@lru_cache(32)
def _load(judge: Judge, process: int, thread: int) -> CTranslate2Engine:
    if not judge.folder.path.is_dir():
        raise ModularError(f"A worker cannot see {judge.folder.path}. Export to a shared folder.")
    return CTranslate2Engine(judge.folder.path, judge.device, 1, description=judge.description)


def unload_models() -> None:
    _load.cache_clear()


def _facing(pair: Pair, is_backward: bool) -> Pair:
    return (pair[1], pair[0]) if is_backward else pair
