"""The latest translations of one input, so that repeats far apart are not done again."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping

_MOST_CHARACTERS = 8_000_000
_OVERHEAD = 64  # of an entry, counted as characters


class RecentTranslations:
    def __init__(self) -> None:
        self._translations: OrderedDict[str, str] = OrderedDict()
        self._characters = 0

    def known(self, lines: Iterable[str]) -> dict[str, str]:
        return {line: self._translations[line] for line in lines if line in self._translations}

    def add(self, translations: Mapping[str, str]) -> None:
        for line, translation in translations.items():
            self._characters += 0 if line in self._translations else len(line) + _OVERHEAD
            self._translations[line] = translation
            self._translations.move_to_end(line)
        while self._characters > _MOST_CHARACTERS:
            self._characters -= len(self._translations.popitem(last=False)[0]) + _OVERHEAD
