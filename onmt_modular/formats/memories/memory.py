"""One or more memory files, read as one."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories.members import (
    FORMAT_NAMES,
    Paths,
    describe,
    format_of,
    member_files,
)
from onmt_modular.formats.memories.sides import OtherLanguagesError, completed
from onmt_modular.formats.memories.units import UNKNOWN, Languages, Skip, Unit, Units

logger = logging.getLogger("onmt_modular")


class Memory:
    """The translated units of a file, a folder, a glob or a list, in the wanted direction."""

    def __init__(self, paths: Paths, languages: Languages = UNKNOWN) -> None:
        self.name = describe(paths)
        self.files = member_files(paths)
        self.languages = languages
        self.skipped = Counter[Skip]()  # by the latest pass
        self._pairs = 0
        for file in self.files:
            if not format_of(file):
                raise ModularError(
                    f"{file} is no {FORMAT_NAMES} file, so it cannot be one of several memories."
                )

    def units(self, encoding: str = "utf-8") -> Iterator[Unit]:
        """Stream the units. `encoding` is for the files that do not name their own."""
        self.skipped, self._pairs = Counter(), 0
        for unit in self._units_and_skips(encoding):
            if isinstance(unit, Unit):
                self._pairs += 1
                yield unit
            else:
                self.skipped[unit] += 1
        if not self._pairs:
            skipped = f" Skipped: {self._reasons()}." if self.skipped else ""
            raise ModularError(f"{self.name} holds no translated segment.{skipped}")

    def log_skipped(self) -> None:
        if self.skipped:
            _warn_once(f"{self.name}: read {self._pairs:,} pair(s); skipped {self._reasons()}.")

    def _reasons(self) -> str:
        return ", ".join(f"{count:,} {skip.value}" for skip, count in self.skipped.most_common())

    def _units_and_skips(self, encoding: str) -> Units:
        from onmt_modular.formats.memories.locales import choose_catalogs, languages_by_folder

        catalogs = [file for file in self.files if format_of(file) == "po"]
        if len(self.files) == 1:
            in_folder = languages_by_folder(catalogs[0], encoding) if catalogs else None
            return _read(self.files[0], self.languages, encoding, in_folder)
        return self._read_all(
            choose_catalogs(catalogs, self.languages, encoding, self.name), encoding
        )

    def _read_all(self, chosen: dict[str, Languages], encoding: str) -> Units:
        languages = self.languages
        for file in self.files:
            if format_of(file) == "po" and file not in chosen:
                yield Skip.OTHER_LANGUAGE
                continue
            try:
                stated = UNKNOWN
                for unit in _read(file, languages, encoding, chosen.get(file)):
                    stated = unit.languages if isinstance(unit, Unit) else stated
                    yield unit
                languages = completed(languages, stated)
            except OtherLanguagesError as error:
                if languages != self.languages:
                    raise ModularError(
                        f"{self.name} has several language pairs. Set `src_lang` and `tgt_lang`. "
                        f"Going by the files before it, {error}"
                    ) from None
                yield Skip.OTHER_LANGUAGE


def _read(file: str, languages: Languages, encoding: str, stated: Languages | None = None) -> Units:
    """Import the reader late, so that a command loads only the libraries that its files need."""
    reader = import_module(f"{__package__}.{format_of(file)}")
    if stated is None:
        return reader.units(file, languages, encoding)
    return reader.units(file, languages, encoding, stated)


@cache
def _warn_once(message: str) -> None:
    """A command may read a memory several times, for each side or for each stage."""
    logger.warning(message)
