"""A translation model that scores pairs: described in plain data, and loaded where it runs."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.errors import ModularError
from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import UNKNOWN, Languages
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.text.languages import Direction
from onmt_modular.translation.lines import translate_lines
from onmt_modular.weights.stored.ct2_folder import describe_ct2_folder
from onmt_modular.weights.stored.export_folder import CHECKSUMS_FILE, ExportDescription, is_export
from onmt_modular.zoo.catalog import ZooCatalog

_MAX_LOADED_ENGINES = 32  # one for each model and each thread of a worker


@dataclass(frozen=True)
class ModelFolder:
    """A CTranslate2 folder, and the direction in which it is used on the corpus."""

    path: Path
    is_backward: bool
    sha256: tuple[str, ...]  # of its files

    @classmethod
    def find(cls, model: StrPath, is_backward: bool, zoos: Sequence[StrPath]) -> "ModelFolder":
        """Return the folder of a model that is given by name or path, composing it if need be."""
        path = composed_folder(model, ZooCatalog(zoos)).resolve()
        if not (path / "model.bin").is_file():
            raise ModularError(f"{model} is not a CTranslate2 folder: it has no model.bin.")
        files = [file for file in path.iterdir() if file.is_file() and file.name != CHECKSUMS_FILE]
        return cls(path, is_backward, tuple(map(file_sha256, sorted(files))))

    def oriented(self, pair: Pair) -> Pair:
        """Swap a pair if the model is a backward one."""
        return (pair[1], pair[0]) if self.is_backward else pair

    def languages(self) -> Languages:
        """Return the languages of the corpus's source and target, as far as the model says."""
        if not is_export(self.path):
            return UNKNOWN
        direction = ExportDescription.load(self.path).direction
        return self.oriented((direction.source, direction.target))

    def scoring_model(self, languages: Languages, device: str) -> "ScoringModel":
        """Describe the model. A plain folder needs the corpus's languages for its tags."""
        if is_export(self.path):
            return ScoringModel(self, ExportDescription.load(self.path), device)
        source, target = self.oriented((languages[0] or "", languages[1] or ""))
        return ScoringModel(self, describe_ct2_folder(self.path, Direction(source, target)), device)


@dataclass(frozen=True)
class ScoringModel:
    """A model that can be sent to workers. Each of them loads it once, on first use."""

    folder: ModelFolder
    description: ExportDescription = field(hash=False)
    device: str

    def oriented(self, pair: Pair) -> Pair:
        """Return a pair of the corpus as what the model reads and what it should write."""
        return self.folder.oriented(pair)

    def engine(self) -> CTranslate2Engine:
        # A forked process cannot use its parent's engines, since it has none of their threads.
        return _load_engine(self, os.getpid(), threading.get_ident())

    def translate(self, sources: Sequence[str], beam: int) -> list[str]:
        engine = self.engine()
        engine.beam = beam  # Each thread has an engine of its own.
        return [best.text for (best,) in translate_lines(sources, engine, checks=False)]


@lru_cache(_MAX_LOADED_ENGINES)
def _load_engine(model: ScoringModel, process: int, thread: int) -> CTranslate2Engine:
    if not model.folder.path.is_dir():
        raise ModularError(f"A worker cannot see {model.folder.path}. Export to a shared folder.")
    return CTranslate2Engine(model.folder.path, model.device, 1, description=model.description)


def unload_models() -> None:
    """Free the engines that this process has loaded."""
    _load_engine.cache_clear()
