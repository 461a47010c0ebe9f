"""What `adapt` is asked to do, checked before any long work."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories import as_strings, is_memory
from onmt_modular.formats.memories.members import FORMAT_NAMES
from onmt_modular.storage import StrPath
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import CorpusFiles
from onmt_modular.zoo.catalog import AUTO, BASE, ZooCatalog
from onmt_modular.zoo.index import INDEX_FILE, is_entry_name
from onmt_modular.zoo.locations import LocalZoo, open_zoo, own_zoo

DEFAULT_MINUTES = 10


@dataclass(frozen=True)
class Request:
    files: CorpusFiles
    direction: Direction
    name: str
    minutes: float
    steps: int | None  # in place of those that are fitted to the data and the minutes
    backbone: str | None
    from_model: str | None
    zoo: Path | None  # None for the user's own
    work: Path  # each run gets a folder in it

    @classmethod
    def of(
        cls,
        memories: StrPath | Sequence[StrPath],
        *,
        src_lang: str,
        tgt_lang: str,
        name: str,
        minutes: float | None,
        steps: int | None,
        backbone: str | None,
        from_model: StrPath | None,
        zoo: StrPath | None,
        work: StrPath | None,
        encoding: str,
    ) -> "Request":
        direction = Direction(src_lang, tgt_lang)
        _check_name(name, direction)
        if minutes is not None and not 0 < minutes < math.inf:
            raise ModularError(f"`minutes` must be a number above 0, not {minutes}.")
        if steps is not None and steps < 1:
            raise ModularError(f"`steps` must be at least 1, not {steps}.")
        paths = as_strings(memories)
        if not paths:
            raise ModularError("Name at least one memory.")
        for path in [paths] if isinstance(paths, str) else paths:
            if os.path.isfile(path) and not is_memory(path):
                raise ModularError(
                    f"{path} is no {FORMAT_NAMES} file. Join two aligned text files first: "
                    "paste SOURCE TARGET > pairs.tsv"
                )
        return cls(
            CorpusFiles("memory", paths, paths, encoding=encoding, languages=(src_lang, tgt_lang)),
            direction,
            name,
            minutes or DEFAULT_MINUTES,
            steps,
            backbone,
            os.fspath(from_model) if from_model else None,
            _local_zoo(zoo) if zoo else None,
            Path(work or own_zoo().with_name("runs") / name).absolute(),
        )

    def catalog(self) -> ZooCatalog:
        """Return the zoos in use, with the one to publish to first."""
        return ZooCatalog([self.zoo] if self.zoo and (self.zoo / INDEX_FILE).is_file() else [])


def _check_name(name: str, direction: Direction) -> None:
    pair, _, domain = name.partition("/")
    if not is_entry_name(name) or "@" in name or domain in (AUTO, BASE):
        raise ModularError(
            f"'{name}' cannot name a module. Use the form {direction.short_name}/product: small "
            f"letters, digits, - and _. The names {AUTO} and {BASE} are taken."
        )
    if pair != direction.short_name:
        raise ModularError(f"The name must begin {direction.short_name}/, for its languages.")


def _local_zoo(location: StrPath) -> Path:
    zoo = open_zoo(location)
    if not isinstance(zoo, LocalZoo):
        raise ModularError(f"Publish to a folder, then upload that folder to {zoo}.")
    return zoo.folder
