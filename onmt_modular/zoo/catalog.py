"""The catalog: all the zoos in use, searched in order."""

import os
from collections.abc import Sequence
from dataclasses import replace

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.storage import StrPath
from onmt_modular.zoo.entry import DESCRIPTION, ZooEntry
from onmt_modular.zoo.hub_bases import hub_base
from onmt_modular.zoo.index import INDEX_FILE, EntryListing, split_version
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
        """Return the current version of all entries by name. The first zoo that has a name wins."""
        found: dict[str, ZooEntry] = {}
        for zoo in self.zoos:
            for name, listing in zoo.listings(refresh).items():
                found.setdefault(name, ZooEntry(name, zoo, listing))
        return dict(sorted(found.items()))

    def all_versions(self, refresh: bool = False) -> list[ZooEntry]:
        """List every version of every entry, the current ones first."""
        current = self.entries(refresh).values()
        others = (each for entry in current for each in entry.versions() if each is not entry)
        return [*current, *others]

    def listed(self, name: str, refresh: bool = False) -> ZooEntry | None:
        """Return the entry that an index lists under this name, which may pin a version.

        Versions count within a zoo, so only the first zoo that has the name is asked for one.
        """
        plain, version = split_version(name)
        current = self.entries(refresh).get(plain)
        if current is None or version is None:
            return current
        return next((each for each in current.versions() if each.listing.version == version), None)

    def find(self, name: str, refresh: bool = False) -> ZooEntry:
        """Return the entry of this name. A remote index that lacks it is downloaded again.

        A `base` that no zoo has is fetched from the hub.
        """
        direction, _, domain = name.partition("/")
        if domain == AUTO:
            raise ModularError(f"{name} picks a module for each line. This needs a single module.")
        if found := self.listed(name, refresh) or self.listed(name, refresh=True):
            return found
        if domain == BASE:
            in_zoos = [entry.name for entry in self.modules(direction) if entry.translates]
            return self.base(direction) or hub_base(name, in_zoos)
        raise ModularError(self._why_missing(name))

    def _why_missing(self, name: str) -> str:
        plain, version = split_version(name)
        entries = self.entries()
        if current := entries.get(plain):
            known = ", ".join(str(each.version) for each in reversed(current.listing.versions()))
            return f"{plain} has no version {version} in the zoo {current.zoo}, which has: {known}."
        direction, _, domain = plain.partition("/")
        if domain in (AUTO, BASE):
            return f"{plain} is in no zoo's index, so it has no versions. Leave out @{version}."
        hint = did_you_mean(plain, [*entries, f"{direction}/{BASE}"])
        return f"{name} is no file, and no zoo has it.{hint} See `zoo list`."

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
