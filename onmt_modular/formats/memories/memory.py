"""Read one or more memory files as one stream of translation units."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from onmt_modular.errors import ModularError
from onmt_modular.formats.direction import OtherLanguagesError, fill_in_languages
from onmt_modular.formats.memories.members import (
    FORMAT_NAMES,
    Paths,
    describe,
    format_of,
    member_files,
)
from onmt_modular.formats.units import UNKNOWN, Languages, Skip, Unit, Units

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
        self.skipped = Counter()
        self._pairs = 0
        for unit in self._units_and_skips(encoding):
            if isinstance(unit, Unit):
                self._pairs += 1
                yield unit
            else:
                self.skipped[unit] += 1
        if not self._pairs:
            skipped = f" Skipped: {self.skipped_summary()}." if self.skipped else ""
            raise ModularError(f"{self.name} holds no translated segment.{skipped}")

    def log_skipped(self) -> None:
        """Log how many units the latest pass skipped, by reason."""
        if self.skipped:
            _warn_once(
                f"{self.name}: read {self._pairs:,} pair(s); skipped {self.skipped_summary()}."
            )

    def skipped_summary(self) -> str:
        """Return what the latest pass skipped, such as "3 untranslated, 1 rejected"."""
        return ", ".join(f"{count:,} {skip.value}" for skip, count in self.skipped.most_common())

    def _units_and_skips(self, encoding: str) -> Units:
        from onmt_modular.formats.memories.locales import choose_catalogs, languages_by_folder

        catalogs = [file for file in self.files if format_of(file) == "po"]
        if len(self.files) == 1:
            in_folder = languages_by_folder(catalogs[0], encoding) if catalogs else None
            return _read_file(self.files[0], self.languages, encoding, in_folder)
        return self._read_files(
            choose_catalogs(catalogs, self.languages, encoding, self.name), encoding
        )

    def _read_files(self, catalogs_to_read: dict[str, Languages], encoding: str) -> Units:
        languages = self.languages
        for file in self.files:
            if format_of(file) == "po" and file not in catalogs_to_read:
                yield Skip.OTHER_LANGUAGE
                continue
            try:
                stated = UNKNOWN
                for unit in _read_file(file, languages, encoding, catalogs_to_read.get(file)):
                    if isinstance(unit, Unit):
                        stated = unit.languages
                    yield unit
                languages = fill_in_languages(languages, stated)
            except OtherLanguagesError as error:
                if languages != self.languages:
                    raise ModularError(
                        f"{self.name} has several language pairs. Set `src_lang` and `tgt_lang`. "
                        f"Going by the files before it, {error}"
                    ) from None
                yield Skip.OTHER_LANGUAGE


def _read_file(
    file: str, languages: Languages, encoding: str, stated: Languages | None = None
) -> Units:
    """Read a file with its format's module.

    The module is imported late, so that a command loads only the libraries that its files need.
    """
    reader = import_module(f"onmt_modular.formats.{format_of(file)}")
    if stated is None:
        return reader.read_units(file, languages, encoding)
    return reader.read_units(file, languages, encoding, stated)


@cache
def _warn_once(message: str) -> None:
    """Log a warning once, since a command may read a memory for each side or each stage."""
    logger.warning(message)
