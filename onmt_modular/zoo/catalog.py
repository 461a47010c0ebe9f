"""All the zoos in use, searched in order."""

import os
from collections.abc import Sequence
from dataclasses import replace

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.storage import StrPath
from onmt_modular.zoo.entry import DESCRIPTION, Entry
from onmt_modular.zoo.index import INDEX_FILE, Listing
from onmt_modular.zoo.places import BUILT_IN, FolderPlace, own_zoo, parse_place

BASE, AUTO = "base", "auto"


class ZooCatalog:
    """The named zoos, then those in $ONMT_MODULAR_ZOO, the user's own, and the built-in one."""

    def __init__(self, zoos: Sequence[StrPath] | StrPath = ()) -> None:
        named = [zoos] if isinstance(zoos, str | os.PathLike) else list(zoos)
        named += filter(None, map(str.strip, os.environ.get("ONMT_MODULAR_ZOO", "").split(",")))
        self.named = named
        self.own = FolderPlace(own_zoo())
        own = [self.own] if (own_zoo() / INDEX_FILE).is_file() else []
        self.places = [*map(parse_place, named), *own, FolderPlace(BUILT_IN, "built-in")]

    def entries(self, refresh: bool = False) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for place in self.places:
            for name, listing in place.listings(refresh).items():
                found.setdefault(name, Entry(name, place, listing))
        return dict(sorted(found.items()))

    def find(self, name: str, refresh: bool = False) -> Entry:
        direction, _, domain = name.partition("/")
        if domain == AUTO:
            raise ModularError(f"{name} picks a module for each line. This needs a single module.")
        entries = self.entries(refresh)
        if name not in entries:
            entries = self.entries(refresh=True)
        found = self.base(direction) if domain == BASE else entries.get(name)
        if found is None:
            hint = did_you_mean(name, entries)
            raise ModularError(f"{name} is no file, and no zoo has it.{hint} See `zoo list`.")
        return found

    def modules(self, direction: str) -> list[Entry]:
        entries = self.entries().values()
        return [
            entry
            for entry in entries
            if entry.name.startswith(f"{direction}/") and entry.listing.kind != "backbone"
        ]

    def base(self, direction: str) -> Entry | None:
        """The listed one, or else the backbone of a module, if that translates on its own."""
        name = f"{direction}/{BASE}"
        if listed := self.entries().get(name):
            return listed
        for entry in self.modules(direction):
            if entry.listing.kind == "module" and entry.description.get("backbone_translates"):
                files = {DESCRIPTION: entry.listing.files[DESCRIPTION]}
                return replace(entry, listing=Listing("backbone", "The bare backbone", files))
        return None
