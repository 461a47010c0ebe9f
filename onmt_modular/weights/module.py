"""A Trans module (an adapter), with the backbone and direction that it was trained for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from onmt_modular.text.languages import Direction
from onmt_modular.weights.architecture import Arrays
from onmt_modular.weights.reference import BackboneReference


@dataclass(frozen=True)
class TransModule:
    """Trans's weights and a reference to their backbone, which is loaded separately."""

    backbone: BackboneReference
    direction: Direction
    trans: Arrays  # empty for the bare backbone

    def describe(self) -> dict[str, Any]:
        """Return all but the weights as plain data, as checkpoints and zoos store it."""
        return {"backbone": asdict(self.backbone), "direction": asdict(self.direction)}

    @classmethod
    def from_description(cls, description: Mapping[str, Any], trans: Arrays) -> "TransModule":
        backbone = BackboneReference(**description["backbone"])
        return cls(backbone, Direction(**description["direction"]), trans)


Module = TransModule  # OLD NAME
