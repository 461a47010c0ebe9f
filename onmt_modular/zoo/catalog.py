"""The catalog: all the zoos in use, searched in order."""

import os
from collections.abc import Sequence
from dataclasses import replace

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.storage import StrPath
from onmt_modular.zoo.entry import DESCRIPTION, ZooEntry
from onmt_modular.zoo.index import INDEX_FILE, EntryListing
from onmt_modular.zoo.locations import BUILT_IN, LocalZoo, open_zoo, own_zoo

BASE = "base"  # the domain in the name of a bare backbone
AUTO = "auto"  # the domain that picks a module for each line


class ZooCatalog:
    """The named zoos, then those in $ONMT_MODULAR_ZOO, the user's own, and the built-in one."""

    def __init__(self, zoos: Sequence[StrPath] | StrPath = ()) -> None:
        named = [zoos] if isinstance(zoos, str | os.PathLike) else list(zoos)
        named += filter(None, map(str.strip, os.environ.get("ONMT_MODULAR_ZOO", "").split(",")))
        self.named = named
        self.own = LocalZoo(own_zoo())
        own = [self.own] if (own_zoo() / INDEX_FILE).is_file() else []
        self.zoos = [*map(open_zoo, named), *own, LocalZoo(BUILT_IN, "built-in")]

    def entries(self, refresh: bool = False) -> dict[str, ZooEntry]:
        """Return all entries by name. The first zoo that has a name wins."""
        found: dict[str, ZooEntry] = {}
        for zoo in self.zoos:
            for name, listing in zoo.listings(refresh).items():
                found.setdefault(name, ZooEntry(name, zoo, listing))
        return dict(sorted(found.items()))

    def find(self, name: str, refresh: bool = False) -> ZooEntry:
        """Return the entry of this name. A remote index that lacks it is downloaded again."""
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

    def modules(self, direction: str) -> list[ZooEntry]:
        """List a direction's entries, apart from bare backbones."""
        entries = self.entries().values()
        return [
            entry
            for entry in entries
            if entry.name.startswith(f"{direction}/") and entry.listing.kind != "backbone"
        ]

    def base(self, direction: str) -> ZooEntry | None:
        """Return the direction's listed `base`, or else a module's backbone that translates."""
        name = f"{direction}/{BASE}"
        if listed := self.entries().get(name):
            return listed
        for entry in self.modules(direction):
            if entry.listing.kind == "module" and entry.description.get("backbone_translates"):
                files = {DESCRIPTION: entry.listing.files[DESCRIPTION]}
                listing = EntryListing("backbone", "The bare backbone", files)
                return replace(entry, listing=listing, implied_by=entry)
        return None
