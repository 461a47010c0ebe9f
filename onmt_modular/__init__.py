"""One frozen translation model, many small domain modules."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onmt_modular.errors import ModularError

if TYPE_CHECKING:
    from onmt_modular.evaluation.alignment import align
    from onmt_modular.evaluation.scores import TestSet, evaluate
    from onmt_modular.export.composing import export_model
    from onmt_modular.filtering.adaptability import adaptability
    from onmt_modular.filtering.domain import filter_domain
    from onmt_modular.filtering.quality import filter_quality
    from onmt_modular.recipes.adapt import adapt
    from onmt_modular.recipes.decremental import run_decremental
    from onmt_modular.recipes.publishing.publish import publish
    from onmt_modular.recipes.train import train
    from onmt_modular.translation.translator import Translator

__all__ = [
    "ModularError",
    "TestSet",
    "Translator",
    "adapt",
    "adaptability",
    "align",
    "evaluate",
    "export_model",
    "filter_domain",
    "filter_quality",
    "publish",
    "run_decremental",
    "train",
]

# Imported on first use, so that each command pays only for what it runs.
_MODULE_OF = {
    "align": "evaluation.alignment",
    "TestSet": "evaluation.scores",
    "evaluate": "evaluation.scores",
    "adaptability": "filtering.adaptability",
    "filter_domain": "filtering.domain",
    "filter_quality": "filtering.quality",
    "adapt": "recipes.adapt",
    "run_decremental": "recipes.decremental",
    "publish": "recipes.publishing.publish",
    "train": "recipes.train",
    "Translator": "translation.translator",
    "export_model": "export.composing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
