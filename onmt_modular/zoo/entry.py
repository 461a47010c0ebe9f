"""One entry of a zoo, and the readers of its files. None of the files can hold code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onmt_modular.errors import ModularError, check_version
from onmt_modular.zoo.index import EntryListing, pinned
from onmt_modular.zoo.locations import Zoo

if TYPE_CHECKING:  # these need numpy, which translating from the cache does not
    from onmt_modular.weights.module import TransModule
    from onmt_modular.weights.shortlist import Shortlist
    from onmt_modular.weights.stored.checkpoint import Checkpoint
    from onmt_modular.weights.stored.whole_model import WholeModel
    from onmt_modular.zoo.routing_profile import RoutingProfile

VERSION = 2
DESCRIPTION = "module.json"
WEIGHTS = "module.safetensors"
PROFILE = "profile.npz"
SHORTLIST = "shortlist.npz"
CARD = "README.md"
CT2 = "ct2"
_WHOLE_MODEL = "backbone.json"


@dataclass(frozen=True)
class ZooEntry:
    """A module, a bare backbone or a whole model in a zoo. Files are fetched on first use."""

    name: str  # with its version, unless that is the current one
    zoo: Zoo
    listing: EntryListing
    implied_by: "ZooEntry | None" = None  # for a `base` that no zoo lists, a module that runs on it

    @property
    def pinned_name(self) -> str:
        """The name that stands for this version, whatever is published later."""
        return pinned(self.name, self.listing.version)

    def versions(self) -> list["ZooEntry"]:
        """List a current entry's versions, itself among them, the latest first."""
        return [
            self
            if each.version == self.listing.version
            else ZooEntry(pinned(self.name, each.version), self.zoo, each)
            for each in self.listing.versions()
        ]

    @property
    def key(self) -> str:
        """A hash that changes whenever any of its files does."""
        # The spelling is fixed, since a change would make every cached model be composed again.
        files = ", ".join(
            f"({name!r}, File(sha256={file.sha256!r}, size={file.size}))"
            for name, file in sorted(self.listing.files.items())
        )
        return hashlib.sha256(f"[{files}]".encode()).hexdigest()

    def fetch(self, file_name: str) -> Path:
        """Return the path of a local copy of the file, with a verified checksum."""
        if file_name not in self.listing.files:
            raise ModularError(f"{self.name} in the zoo {self.zoo} has no {file_name}.")
        file = self.listing.files[file_name]
        try:
            return self.zoo.fetch(f"{self.name}/{file_name}", file)
        except (ModularError, FileNotFoundError):
            # Another version may have taken the folder since the index was read, or have been
            # killed while it did. This one was copied to its own folder before that.
            if self.pinned_name != self.name:
                with suppress(ModularError, OSError):
                    return self.zoo.fetch(f"{self.pinned_name}/{file_name}", file)
            raise

    def read(self, file_name: str) -> bytes:
        """Return the file's content, even if a new version takes its place at that moment."""
        path = self.fetch(file_name)
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() == self.listing.files[file_name].sha256:
                return content
        return self.fetch(file_name).read_bytes()

    @cached_property
    def description(self) -> dict[str, Any]:
        """The content of its `module.json`."""
        with self.reading(DESCRIPTION):
            description = dict(json.loads(self.read(DESCRIPTION)))
            check_version(description["format_version"], VERSION, self.name)
        return description

    def module(self) -> "TransModule":
        from onmt_modular.weights.module import TransModule
        from onmt_modular.weights.stored.trans_file import unpack_trans

        if self.listing.kind not in ("module", "backbone", "model"):
            raise ModularError(f"{self.name} is a {self.listing.kind}. Upgrade onmt-modular.")
        with self.reading(WEIGHTS):
            has_trans = self.listing.kind == "module"
            trans = unpack_trans(self.read(WEIGHTS)) if has_trans else {}
        with self.reading(DESCRIPTION):
            module = TransModule.from_description(self.description, trans)
        if self.is_whole:
            return replace(module, backbone=replace(module.backbone, name=self.name))
        return module

    def checkpoint(self) -> "Checkpoint":
        """Return it as a checkpoint with no record and no training state."""
        from onmt_modular.weights.stored.checkpoint import Checkpoint

        return Checkpoint(self.module(), whole=self.whole_model() if self.is_whole else None)

    @property
    def is_whole(self) -> bool:
        """Whether it holds a model's own weights, and does not only name them."""
        return _WHOLE_MODEL in self.listing.files

    @property
    def translates(self) -> bool:
        """False for a whole model that has only learnt to denoise."""
        return not (self.is_whole and self.listing.kind == "backbone")

    def whole_model(self) -> "WholeModel":
        from onmt_modular.weights.stored.whole_model import WholeModel

        with self.reading(_WHOLE_MODEL):
            return WholeModel.unpack(self.read, self.name)

    def profile(self) -> "RoutingProfile | None":
        from onmt_modular.zoo.routing_profile import RoutingProfile

        if PROFILE not in self.listing.files:
            return None
        with self.reading(PROFILE):
            return RoutingProfile.load(self.fetch(PROFILE))

    def shortlist(self) -> "Shortlist | None":
        from onmt_modular.weights.shortlist import Shortlist

        if SHORTLIST not in self.listing.files:
            return None
        with self.reading(SHORTLIST):
            return Shortlist.load(self.fetch(SHORTLIST))

    @contextmanager
    def reading(self, file_name: str) -> Iterator[None]:
        """Turn any error from parsing the file into a message, since anyone may have made it."""
        try:
            yield
        except (ModularError, OSError):
            raise
        except Exception as error:
            raise ModularError(f"{self.name}: {file_name} is not valid: {error!r}") from None
