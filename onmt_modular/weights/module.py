"""A Trans module (an adapter), with the backbone and direction that it was trained for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from onmt_modular.text.languages import Direction
from onmt_modular.text.spelling import Spelling
from onmt_modular.weights.architecture import Arrays
from onmt_modular.weights.reference import BackboneReference


@dataclass(frozen=True)
class TransModule:
    """Trans's weights and a reference to their backbone, which is loaded separately."""

    backbone: BackboneReference
    direction: Direction
    trans: Arrays  # empty for the bare backbone
    spelling: Spelling | None = None  # None for that, and for modules of format version 1

    def describe(self) -> dict[str, Any]:
        """Return all but the weights as plain data, as checkpoints and zoos store it."""
        return {
            "backbone": asdict(self.backbone),
            "direction": asdict(self.direction),
            "spelling": asdict(self.spelling) if self.spelling else None,
        }

    def bare(self) -> "TransModule":
        """Return its backbone alone, which has learnt none of the module's spelling."""
        return TransModule(self.backbone, self.direction, {})

    @classmethod
    def from_description(cls, description: Mapping[str, Any], trans: Arrays) -> "TransModule":
        backbone = BackboneReference(**description["backbone"])
        spelling = Spelling.from_dict(description.get("spelling"))
        return cls(backbone, Direction(**description["direction"]), trans, spelling)
