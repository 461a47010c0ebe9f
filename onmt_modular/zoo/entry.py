"""One entry of a zoo, and the format of its files. None of them can hold code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onmt_modular.errors import ModularError, check_version
from onmt_modular.zoo.index import Listing
from onmt_modular.zoo.places import Place

if TYPE_CHECKING:  # these need numpy, which translating from the cache does not
    from onmt_modular.weights.module import Module
    from onmt_modular.weights.shortlist import Shortlist
    from onmt_modular.weights.whole_model import WholeModel
    from onmt_modular.zoo.routing_profile import RoutingProfile

VERSION = 1
DESCRIPTION = "module.json"
WEIGHTS = "module.safetensors"
PROFILE = "profile.npz"
SHORTLIST = "shortlist.npz"
CARD = "README.md"
CT2 = "ct2"
_WHOLE_MODEL = "backbone.json"


@dataclass(frozen=True)
class Entry:
    name: str
    place: Place
    listing: Listing

    @property
    def key(self) -> str:
        """Changes whenever any of its files does."""
        return hashlib.sha256(repr(sorted(self.listing.files.items())).encode()).hexdigest()

    def fetch(self, file_name: str) -> Path:
        if file_name not in self.listing.files:
            raise ModularError(f"{self.name} in the zoo {self.place} has no {file_name}.")
        return self.place.fetch(f"{self.name}/{file_name}", self.listing.files[file_name])

    @cached_property
    def description(self) -> dict[str, Any]:
        with self.reading(DESCRIPTION):
            description = dict(json.loads(self.fetch(DESCRIPTION).read_bytes()))
            check_version(description["format_version"], VERSION, self.name)
        return description

    def module(self) -> "Module":
        from onmt_modular.weights.module import Module
        from onmt_modular.weights.module_file import unpack_trans

        if self.listing.kind not in ("module", "backbone", "model"):
            raise ModularError(f"{self.name} is a {self.listing.kind}. Upgrade onmt-modular.")
        with self.reading(WEIGHTS):
            has_trans = self.listing.kind == "module"
            trans = unpack_trans(self.fetch(WEIGHTS).read_bytes()) if has_trans else {}
        with self.reading(DESCRIPTION):
            module = Module.from_description(self.description, trans)
        if self.is_whole:
            return replace(module, backbone=replace(module.backbone, name=self.name))
        return module

    @property
    def is_whole(self) -> bool:
        """Whether it holds a model's own weights, and does not only name them."""
        return _WHOLE_MODEL in self.listing.files

    @property
    def translates(self) -> bool:
        return not (self.is_whole and self.listing.kind == "backbone")

    def whole_model(self) -> "WholeModel":
        from onmt_modular.weights.whole_model import WholeModel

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
        """A file from a stranger may be malformed in any way."""
        try:
            yield
        except (ModularError, OSError):
            raise
        except Exception as error:
            raise ModularError(f"{self.name}: {file_name} is not valid: {error!r}") from None
