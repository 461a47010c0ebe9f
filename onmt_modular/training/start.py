"""Where a run starts: from the bare backbone, from another module, or where it stopped."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.training.recipe import Recipe
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.languages import Direction
from onmt_modular.weights.module import Module
from onmt_modular.weights.trans import initial_trans, trans_depth

logger = logging.getLogger("onmt")

# A new direction needs depth, and must also learn to avoid the tokens of the old one.
_NEW_DIRECTION = {"trans_layers": 3, "full_softmax": True}


@dataclass(frozen=True)
class Start:
    backbone: Backbone
    module: Module
    recipe: Recipe
    step: int = 0
    state: dict[str, Any] | None = None


def start_fresh(options: Mapping[str, Any]) -> Start:
    """`options` are those that the user set."""
    for name in ("src_lang", "tgt_lang"):
        if not options.get(name):
            raise ModularError(f"`{name}` is missing. Give a language code, such as en or de.")
    direction = Direction(options["src_lang"], options["tgt_lang"])
    recipe = Recipe.for_new_run(_of_recipe(options))
    backbone = Backbone(options["backbone"])
    if not backbone.translates(direction):
        recipe = replace(recipe, **{**_NEW_DIRECTION, **_of_recipe(options)})
        logger.info(f"{direction} is a new direction for this backbone; expect to train longer.")
    trans = initial_trans(backbone.weights, recipe.trans_layers, recipe.trans_init, recipe.seed)
    return Start(backbone, Module(backbone.reference, direction, trans), recipe)


def start_from(earlier: Checkpoint, options: Mapping[str, Any]) -> Start:
    """Resume; or start anew from its weights, if it has no state or `reset_optim` is `all`."""
    module, reset = earlier.module, options.get("reset_optim", "none")
    if not module.trans:
        languages = {"src_lang": module.direction.source, "tgt_lang": module.direction.target}
        return start_fresh({"backbone": module.backbone.name, **languages, **options})
    trained_with = earlier.record.get("options", {})
    fixed = {
        "trans_layers": trans_depth(module.trans),
        "trans_init": trained_with.get("trans_init", Recipe.trans_init),
        "src_lang": module.direction.source,
        "tgt_lang": module.direction.target,
    }
    for name, value in fixed.items():
        if options.get(name, value) != value:
            raise ModularError(
                f"`{name}: {options[name]}` cannot apply: the model in train_from has {value}."
            )
    backbone = Backbone.matching(module.backbone, options.get("backbone"))
    module = replace(module, backbone=backbone.reference)
    if earlier.state is None or reset == "all":
        full_softmax = not backbone.translates(module.direction)
        chosen = _of_recipe({"full_softmax": full_softmax, **fixed, **options})
        return Start(backbone, module, Recipe.for_new_run(chosen))
    before = Recipe(**trained_with)
    recipe, state = before.with_options(_of_recipe(options)), dict(earlier.state)
    if reset == "states":
        del state["optimizer"]
    elif recipe.optim != before.optim:
        raise ModularError(
            f"`optim: {recipe.optim}` cannot resume from {before.optim}. Add `reset_optim: states`."
        )
    if recipe.train_steps <= earlier.record["step"]:
        raise ModularError(
            f"The checkpoint is at step {earlier.record['step']}, so `train_steps: "
            f"{recipe.train_steps}` leaves nothing to do. Raise it, or add `reset_optim: all`."
        )
    return Start(backbone, module, recipe, earlier.record["step"], state)


def _of_recipe(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in Recipe.option_names()}
