"""One entry of a zoo, and the readers of its files. None of the files can hold code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onmt_modular.errors import ModularError, check_version
from onmt_modular.zoo.index import EntryListing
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

    name: str
    zoo: Zoo
    listing: EntryListing
    implied_by: "ZooEntry | None" = None  # for a `base` that no zoo lists, a module that runs on it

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
        return self.zoo.fetch(f"{self.name}/{file_name}", self.listing.files[file_name])

    @cached_property
    def description(self) -> dict[str, Any]:
        """The content of its `module.json`."""
        with self.reading(DESCRIPTION):
            description = dict(json.loads(self.fetch(DESCRIPTION).read_bytes()))
            check_version(description["format_version"], VERSION, self.name)
        return description

    def module(self) -> "TransModule":
        from onmt_modular.weights.module import TransModule
        from onmt_modular.weights.stored.trans_file import unpack_trans

        if self.listing.kind not in ("module", "backbone", "model"):
            raise ModularError(f"{self.name} is a {self.listing.kind}. Upgrade onmt-modular.")
        with self.reading(WEIGHTS):
            has_trans = self.listing.kind == "module"
            trans = unpack_trans(self.fetch(WEIGHTS).read_bytes()) if has_trans else {}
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
            return WholeModel.unpack(lambda name: self.fetch(name).read_bytes(), self.name)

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
