"""Where a run starts: from a backbone, from random weights, from a module, or where it stopped."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.training.new_backbone import (
    BERT,
    BERT_OPTIONS,
    MODEL_OPTIONS,
    new_alignment_model,
    new_backbone,
)
from onmt_modular.training.recipe import Recipe
from onmt_modular.training.task import Task
from onmt_modular.weights.alignment_model import is_alignment_model
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.module import Module
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.sharing import without_folder
from onmt_modular.weights.trans import initial_trans, trans_depth
from onmt_modular.weights.whole_model import WholeModel
from onmt_modular.zoo.backbones import backbone_of, find_backbone
from onmt_modular.zoo.catalog import ZooCatalog

logger = logging.getLogger("onmt")

_ORIGIN_OPTIONS = MODEL_OPTIONS | BERT_OPTIONS
# A new direction needs depth, and must also learn to avoid the tokens of the old one.
_NEW_DIRECTION = {"trans_layers": 3, "full_softmax": True}


@dataclass(frozen=True)
class Start:
    backbone: Backbone
    module: Module
    recipe: Recipe
    whole: WholeModel | None = None  # if the backbone itself trains
    origin: dict[str, Any] = field(default_factory=dict)  # the options that made a whole model
    step: int = 0
    seconds: float = 0.0
    state: dict[str, Any] | None = None

    def direction_of(self, corpus: Corpus) -> Direction:
        language = corpus.files.language
        return Direction(language, language) if language else self.module.direction


def start_fresh(options: Mapping[str, Any], corpora: Sequence[Corpus]) -> Start:
    """`options` are those that the user set."""
    is_new, task = options.get("backbone") == RANDOM, Task.of(options, corpora)
    recipe, text = Recipe.for_new_run(_of_recipe(options)), for_training(corpora)
    if is_new:
        backbone = Backbone(RANDOM, model=new_backbone(options, text, task.languages, recipe.seed))
    elif "source_bert" in options:
        backbone = Backbone(
            BERT, model=new_alignment_model(options, text, task.direction, recipe.seed)
        )
    else:
        backbone = find_backbone(options["backbone"], ZooCatalog())
    module = Module(backbone.reference, task.direction, {})
    if recipe.train_backbone:
        recipe = _new_recipe(options, backbone, task.direction, is_new)
        origin = {name: options[name] for name in options.keys() & {"backbone", *_ORIGIN_OPTIONS}}
        return Start(backbone, module, recipe, task.whole(backbone), origin)
    if not backbone.translates(module.direction):
        recipe = replace(recipe, **{**_NEW_DIRECTION, **_of_recipe(options)})
        logger.info(
            f"{module.direction} is a new direction for this backbone; expect to train longer."
        )
    trans = initial_trans(backbone.weights, recipe.trans_layers, recipe.trans_init, recipe.seed)
    return Start(backbone, replace(module, trans=trans), recipe)


def start_from(earlier: Checkpoint, options: Mapping[str, Any], corpora: Sequence[Corpus]) -> Start:
    """Resume; or start anew from its weights, if it has no state or `reset_optim` is `all`."""
    module = earlier.module
    anew = not first_step(earlier, options)
    languages = {"src_lang": module.direction.source, "tgt_lang": module.direction.target}
    if earlier.only_denoises and module.direction.source == module.direction.target:
        languages = {}  # no direction was named
    if not earlier.trained:
        return start_fresh({"backbone": module.backbone.name, **languages, **options}, corpora)
    trained_with, whole = earlier.record.get("options", {}), None
    origin = earlier.record.get("origin", {})
    if earlier.whole:
        fixed = {**dict.fromkeys(_ORIGIN_OPTIONS), **origin, "train_backbone": True}
        _refuse_changes(options, fixed if anew else fixed | languages)
        task = Task.of({**languages, **options}, corpora)
        backbone = backbone_of(earlier, ZooCatalog())
        module, whole = replace(module, direction=task.direction), task.whole(backbone)
    else:
        fixed = {
            "trans_layers": trans_depth(module.trans),
            "trans_init": trained_with.get("trans_init", Recipe.trans_init),
            "train_backbone": False,
        }
        _refuse_changes(options, fixed | languages)
        backbone = backbone_of(earlier, ZooCatalog(), options.get("backbone"))
        module = replace(module, backbone=backbone.reference)
        fixed["full_softmax"] = not backbone.translates(module.direction)
    if anew:
        recipe = _new_recipe({**fixed, **options}, backbone, module.direction)
        return Start(backbone, module, recipe, whole, origin)
    recipe, state = _resumed(earlier, options)
    step, seconds = earlier.record["step"], earlier.record["seconds"]
    return Start(backbone, module, recipe, whole, origin, step, seconds, state)


def first_step(earlier: Checkpoint, options: Mapping[str, Any]) -> int:
    """Return the step from which a run with this `train_from` counts on."""
    if earlier.state is None or options.get("reset_optim") == "all":
        return 0
    return int(earlier.record["step"])


def _new_recipe(
    options: Mapping[str, Any], backbone: Backbone, direction: Direction, is_new: bool = False
) -> Recipe:
    weights = backbone.weights
    layers = sum(weights.architecture.depths.values()) * is_alignment_model(weights.arrays)
    return Recipe.for_new_run(_of_recipe(options), is_new, backbone.translates(direction), layers)


def _resumed(earlier: Checkpoint, options: Mapping[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    before = Recipe(**earlier.record["options"])
    recipe, state = before.with_options(_of_recipe(options)), dict(earlier.state or {})
    changes_rate = (recipe.optim, recipe.decay_method) != (before.optim, before.decay_method)
    if changes_rate and "learning_rate" not in options and is_alignment_model(earlier.trained):
        raise ModularError("With another `optim` or `decay_method`, set `learning_rate` too.")
    if options.get("reset_optim") == "states":
        del state["optimizer"]
    elif recipe.optim != before.optim:
        raise ModularError(
            f"`optim: {recipe.optim}` cannot resume from {before.optim}. Add `reset_optim: states`."
        )
    elif recipe.frozen != before.frozen:
        raise ModularError("To freeze other modules than before, add `reset_optim: states`.")
    if recipe.train_steps <= earlier.record["step"]:
        raise ModularError(
            f"The checkpoint is at step {earlier.record['step']}, so `train_steps: "
            f"{recipe.train_steps}` leaves nothing to do. Raise it, or add `reset_optim: all`."
        )
    return recipe, state


def _refuse_changes(options: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    for name, value in fixed.items():
        # A released or averaged model has no folders in its record.
        if name in options and value not in (options[name], without_folder(options[name])):
            had = "was made without it" if value is None else f"has {value}"
            raise ModularError(
                f"`{name}: {options[name]}` cannot apply: the model in train_from {had}."
            )


def _of_recipe(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in Recipe.option_names()}
