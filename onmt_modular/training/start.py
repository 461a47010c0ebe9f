"""Decide where a run starts: a backbone, random weights, a module, or a checkpoint to resume.

`chosen` holds the options that the user set.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.spelling import Spelling
from onmt_modular.training.applicable import holds_alignment_model
from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.training.defaults import options_for_new_run, with_chosen
from onmt_modular.training.new_backbone import BERT, new_alignment_model, new_backbone
from onmt_modular.training.option_table import BERT_OPTIONS, NEW_MODEL_OPTIONS
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.task import Task
from onmt_modular.weights.architecture import Arrays
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.sharing import without_folder
from onmt_modular.weights.stored.whole_model import WholeModel
from onmt_modular.weights.trans import initial_trans, trans_depth
from onmt_modular.zoo.backbones import backbone_of, default_backbone, find_backbone
from onmt_modular.zoo.catalog import ZooCatalog

logger = logging.getLogger("onmt")

_ORIGIN_OPTIONS = {*NEW_MODEL_OPTIONS, *BERT_OPTIONS}
_SPELLING_PAIRS = 100_000  # at most, to learn a module's spelling from
# A new direction needs depth, and must also learn to avoid the tokens of the old one.
_NEW_DIRECTION = {"trans_layers": 3, "full_softmax": True}


@dataclass(frozen=True)
class Start:
    """The weights and options with which a run takes its next step."""

    backbone: Backbone
    module: TransModule
    options: TrainingOptions
    whole: WholeModel | None = None  # if the backbone itself trains
    origin: dict[str, Any] = field(default_factory=dict)  # the options that made a whole model
    step: int = 0
    seconds: float = 0.0  # spent on the steps so far
    state: dict[str, Any] | None = None  # of the optimizer and the data, when resuming
    from_module: Arrays | None = None  # the trained Trans that the run began with, if any

    def first_trans(self) -> Arrays:
        """Return Trans as it was at step 0."""
        if self.from_module:
            return self.from_module
        layers, options = trans_depth(self.module.trans), self.options
        return initial_trans(self.backbone.weights, layers, options.trans_init, options.seed)

    @property
    def translates(self) -> bool:
        """Whether a Trans run began with a model that translates, and so has something to lose."""
        is_backbone = self.options.trans_init == "identity"
        knows_direction = is_backbone and self.backbone.translates(self.module.direction)
        return bool(self.from_module) or knows_direction

    def direction_of(self, corpus: Corpus) -> Direction:
        """Return the module's direction or, for text to denoise, its language into itself."""
        language = corpus.files.language
        return Direction(language, language) if language else self.module.direction

    def pipeline(self, direction: Direction) -> TextPipeline:
        """Return the text handling of a direction, with the module's spelling for its own."""
        is_own = direction == self.module.direction
        return self.backbone.pipeline(direction, self.module.spelling if is_own else None)

    def with_spelling(self, corpora: Sequence[Corpus], is_trained: bool) -> "Start":
        """Learn the letters that the vocabulary lacks, unless the module has done so before."""
        parallel = [corpus for corpus in for_training(corpora) if not corpus.files.language]
        if self.module.spelling or not parallel:
            return self
        direction = self.module.direction
        tokenizer = self.backbone.tokenizer(direction)
        pairs = (
            corpus[index]
            for corpus in parallel
            for index in range(0, len(corpus), 1 + len(corpus) * len(parallel) // _SPELLING_PAIRS)
        )
        writes_digraphs = is_trained and Spelling.of_untaught(tokenizer, direction).writes_digraphs
        spelling = Spelling.learn(tokenizer, direction, pairs, writes_digraphs)
        return replace(self, module=replace(self.module, spelling=spelling))


def start_fresh(chosen: Mapping[str, Any], corpora: Sequence[Corpus]) -> Start:
    """Start at step 0 from a backbone, from BERTs or from random weights."""
    task = Task.of(chosen, corpora)
    backbone = _fresh_backbone(chosen, task, for_training(corpora))
    module = TransModule(backbone.reference, task.direction, {})
    if chosen.get("train_backbone"):
        is_new_model = chosen.get("backbone") == RANDOM
        options = _options_for(chosen, backbone, task.direction, is_new_model)
        origin = {name: chosen[name] for name in chosen.keys() & {"backbone", *_ORIGIN_OPTIONS}}
        return Start(backbone, module, options, task.whole(backbone), origin)
    if not backbone.translates(task.direction):
        chosen = {**_NEW_DIRECTION, **chosen}
        logger.info(
            f"{task.direction} is a new direction for this backbone; expect to train longer."
        )
    options = options_for_new_run(chosen)
    trans = initial_trans(backbone.weights, options.trans_layers, options.trans_init, options.seed)
    return Start(backbone, replace(module, trans=trans), options)


def start_from(earlier: Checkpoint, chosen: Mapping[str, Any], corpora: Sequence[Corpus]) -> Start:
    """Resume a checkpoint, or start anew from its weights if `first_step` is 0."""
    module = earlier.module
    is_anew = first_step(earlier, chosen) == 0
    languages = {"src_lang": module.direction.source, "tgt_lang": module.direction.target}
    if earlier.only_denoises and module.direction.source == module.direction.target:
        languages = {}  # no direction was named
    if not earlier.trained:
        return start_fresh({"backbone": module.backbone.name, **languages, **chosen}, corpora)

    origin = earlier.record.get("origin", {})
    whole = None
    if earlier.whole:
        fixed = {**dict.fromkeys(_ORIGIN_OPTIONS), **origin, "train_backbone": True}
        _refuse_changes(chosen, fixed if is_anew else fixed | languages)
        task = Task.of({**languages, **chosen}, corpora)
        backbone = backbone_of(earlier, ZooCatalog())
        if task.direction != module.direction:
            module = replace(module, direction=task.direction, spelling=None)
        whole = task.whole(backbone)
    else:
        trained_with = earlier.record.get("options", {})
        fixed = {
            "trans_layers": trans_depth(module.trans),
            "trans_init": trained_with.get("trans_init", TrainingOptions.trans_init),
            "train_backbone": False,
        }
        _refuse_changes(chosen, fixed | languages)
        backbone = backbone_of(earlier, ZooCatalog(), chosen.get("backbone"))
        module = replace(module, backbone=backbone.reference)
        fixed["full_softmax"] = not backbone.translates(module.direction)

    if is_anew:
        options = _options_for({**fixed, **chosen}, backbone, module.direction)
        return Start(backbone, module, options, whole, origin, from_module=module.trans)
    options, state = _resumed_options_and_state(earlier, chosen)
    step, seconds = earlier.record["step"], earlier.record["seconds"]
    from_module = {name: each.numpy() for name, each in state.get("from_module", {}).items()}
    return Start(backbone, module, options, whole, origin, step, seconds, state, from_module)


def first_step(earlier: Checkpoint, chosen: Mapping[str, Any]) -> int:
    """Return the step from which a run with this `train_from` counts on."""
    if earlier.state is None or chosen.get("reset_optim") == "all":
        return 0
    return int(earlier.record["step"])


def _fresh_backbone(chosen: Mapping[str, Any], task: Task, corpora: Sequence[Corpus]) -> Backbone:
    seed = chosen.get("seed", TrainingOptions.seed)
    if chosen.get("backbone") == RANDOM:
        return Backbone(RANDOM, model=new_backbone(chosen, corpora, task.languages, seed))
    if "source_bert" in chosen:
        return Backbone(BERT, model=new_alignment_model(chosen, corpora, task.direction, seed))
    if chosen.get("backbone"):
        return find_backbone(chosen["backbone"], ZooCatalog())
    backbone = default_backbone(task.direction, ZooCatalog())
    logger.info(f"No `backbone` is set, so {task.direction} trains on {backbone.reference.name}.")
    return backbone


def _options_for(
    chosen: Mapping[str, Any], backbone: Backbone, direction: Direction, is_new_model: bool = False
) -> TrainingOptions:
    architecture = backbone.weights.architecture
    bert_layers = sum(architecture.depths.values()) if architecture.kind == "alignment" else 0
    return options_for_new_run(chosen, is_new_model, backbone.translates(direction), bert_layers)


def _resumed_options_and_state(
    earlier: Checkpoint, chosen: Mapping[str, Any]
) -> tuple[TrainingOptions, dict[str, Any]]:
    before = TrainingOptions(**earlier.record["options"])
    options = with_chosen(before, chosen)
    state = dict(earlier.state or {})
    changes_rate = (options.optim, options.decay_method) != (before.optim, before.decay_method)
    if changes_rate and "learning_rate" not in chosen and holds_alignment_model(earlier):
        raise ModularError("With another `optim` or `decay_method`, set `learning_rate` too.")
    if chosen.get("reset_optim") == "states":
        del state["optimizer"]
    elif options.optim != before.optim:
        raise ModularError(
            f"`optim: {options.optim}` cannot resume from {before.optim}. "
            "Add `reset_optim: states`."
        )
    elif options.frozen != before.frozen:
        raise ModularError("To freeze other modules than before, add `reset_optim: states`.")
    if options.train_steps <= earlier.record["step"]:
        raise ModularError(
            f"The checkpoint is at step {earlier.record['step']}, so `train_steps: "
            f"{options.train_steps}` leaves nothing to do. Raise it, or add `reset_optim: all`."
        )
    return options, state


def _refuse_changes(chosen: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    """Refuse an option that contradicts the model in `train_from`."""
    for name, value in fixed.items():
        # A released or averaged model has no folders in its record.
        if name in chosen and value not in (chosen[name], without_folder(chosen[name])):
            had = "was made without it" if value is None else f"has {value}"
            raise ModularError(
                f"`{name}: {chosen[name]}` cannot apply: the model in train_from {had}."
            )
