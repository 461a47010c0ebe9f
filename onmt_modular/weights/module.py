"""A trained Trans module with all that is needed to run it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from onmt_modular.text.languages import Direction
from onmt_modular.weights.architecture import Arrays
from onmt_modular.weights.reference import BackboneReference


@dataclass(frozen=True)
class Module:
    backbone: BackboneReference
    direction: Direction
    trans: Arrays  # empty for the bare backbone

    def describe(self) -> dict[str, Any]:
        return {"backbone": asdict(self.backbone), "direction": asdict(self.direction)}

    @classmethod
    def from_description(cls, description: Mapping[str, Any], trans: Arrays) -> "Module":
        backbone = BackboneReference(**description["backbone"])
        return cls(backbone, Direction(**description["direction"]), trans)
