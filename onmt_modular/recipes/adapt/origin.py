"""The model that `adapt` starts from: a backbone, or a module on one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.recipes.adapt.request import Request
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.reference import content_hash
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.backbones import default_backbone, find_backbone
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.models import find_entry, load_module


@dataclass(frozen=True)
class Origin:
    module: TransModule  # with no Trans for a bare backbone
    backbone: Backbone
    label: str  # for people, so it holds no folder
    entry: ZooEntry | None = None  # if it is a zoo's module, and so has a domain

    @classmethod
    def of(cls, request: Request) -> "Origin":
        direction, catalog = request.direction, request.catalog()
        if request.from_model:
            module, backbone = load_module(request.from_model, catalog, request.backbone)
            if module.direction.short_name != direction.short_name:
                raise ModularError(
                    f"{request.from_model} translates {module.direction}, and not {direction}."
                )
            entry = find_entry(request.from_model, catalog)
            label = entry.pinned_name if entry else Path(request.from_model).name
            module = replace(module, backbone=backbone.reference)
            return cls(module, backbone, label, entry if module.trans else None)
        if request.backbone:
            backbone = find_backbone(request.backbone, ZooCatalog())
            label = Path(request.backbone).name
        else:
            backbone = default_backbone(direction, ZooCatalog())
            label = f"{direction.short_name}/{BASE}"
        return cls(TransModule(backbone.reference, direction, {}), backbone, label)

    @property
    def translates(self) -> bool:
        return bool(self.module.trans) or self.backbone.translates(self.module.direction)

    def identity(self) -> tuple[str, str]:
        trans = replace(self.backbone.weights, arrays=self.module.trans)
        return self.module.backbone.sha256, content_hash(trans)

    def save(self, folder: Path) -> Path:
        """Keep the start in a run's folder, since its name may later stand for another model."""
        path = folder / "start.pt"
        if not path.exists():
            Checkpoint(self.module).save(path)
        return path

    def config(self, folder: Path) -> dict[str, Any]:
        """Return the training options that name this start."""
        direction = self.module.direction
        languages = {"src_lang": direction.source, "tgt_lang": direction.target}
        if self.module.trans:
            return {"train_from": os.fspath(self.save(folder)), **languages}
        return {"backbone": self.module.backbone.name, **languages}
