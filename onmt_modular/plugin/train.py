"""`onmt_train` for a config with a backbone: from parsed options to a run."""

import logging
import os
import secrets
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import torch
from onmt.utils.optimizers import make_learning_rate_decay_fn

from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.workers import usable_threads
from onmt_modular.plugin.corpora import report_pairs
from onmt_modular.plugin.data import DataSection, Preparation
from onmt_modular.plugin.model import cuda_or_cpu
from onmt_modular.plugin.named_files import named_files
from onmt_modular.plugin.search import greedy_translation
from onmt_modular.plugin.training_options import training_options
from onmt_modular.training.corpus import VALID, Corpus, for_training
from onmt_modular.training.destination import Destination, sole_run
from onmt_modular.training.identity import HARMLESS, RunIdentity
from onmt_modular.training.language_check import check_languages
from onmt_modular.training.processes import (
    local_rank,
    on_first_process,
    process_group,
    rank_and_world_size,
)
from onmt_modular.training.recipe import Recipe
from onmt_modular.training.run import Data, Run, build_model
from onmt_modular.training.saved_files import checkpoint_path
from onmt_modular.training.start import Start, first_step, start_fresh, start_from
from onmt_modular.training.validation import Validation
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.zoo.models import load_checkpoint

logger = logging.getLogger("onmt")


def train(opt: Any, device_id: int) -> None:
    if (rank := local_rank()) is not None and opt.gpu_ranks:
        device_id = rank
    device = cuda_or_cpu(device_id)
    torch.set_num_threads(usable_threads())
    with process_group(device):
        _train(opt, device)


def _train(opt: Any, device: torch.device) -> None:
    earlier = load_checkpoint(opt.train_from) if opt.train_from else None
    if earlier and not earlier.only_denoises:  # a translation memory must be told them
        opt.src_lang = opt.src_lang or earlier.module.direction.source
        opt.tgt_lang = opt.tgt_lang or earlier.module.direction.target
    section = DataSection(opt)
    options = training_options(opt, section, earlier)
    if rank_and_world_size()[0] != 0:
        logger.setLevel(logging.WARNING)
    with sole_run(opt.save_model):
        destination = _destination(opt, options, earlier)
        if options.get("seed", 0) < 0:  # OpenNMT-py's way to ask for any seed
            options["seed"] = on_first_process(_any_seed, destination)
        identity = RunIdentity.of(options, on_first_process(section.filter_input_hashes))
        on_first_process(destination.refuse_other_run, identity)
        corpora = _read_corpora(section, opt)
        identity = identity.with_text(corpora)
        on_first_process(destination.refuse_other_run, identity)
        for corpus in () if opt.skip_language_check else corpora:
            check_languages(corpus, opt.src_lang, opt.tgt_lang)
        start = start_from(earlier, options, corpora) if earlier else start_fresh(options, corpora)
        del earlier  # a whole model's is large
        opt.backbone = start.module.backbone.name
        identity, vocabulary = identity.with_start(start, corpora), _learnt_vocabulary(start, opt)
        saved = on_first_process(destination.claim, identity, start, corpora, vocabulary)
        if saved and not (saved.state or {}).get("unfinished"):
            logger.info(
                f"This run is done: {checkpoint_path(opt.save_model, saved.record['step'])} is its "
                "last checkpoint. To train it again, set `overwrite: true`."
            )
            return
        if saved:
            start = start_from(saved, {n: options[n] for n in options.keys() & HARMLESS}, corpora)
            destination.has_history = True
            logger.info(
                f"This run was stopped before. Going on from its checkpoint of step {start.step}."
            )
        del saved
        _run(start, corpora, section, destination, opt, device)


def _destination(opt: Any, options: dict[str, Any], earlier: Checkpoint | None) -> Destination:
    inputs, continued_step = named_files(options), 0
    if earlier:
        inputs.append(earlier.module.backbone.name)
        step = first_step(earlier, options)
        is_here = checkpoint_path(opt.save_model, step).resolve() == Path(opt.train_from).resolve()
        was_here = (earlier.state or {}).get("save_model") == os.path.abspath(opt.save_model)
        continued_step = step if is_here or was_here else 0
    return Destination(opt.save_model, opt.overwrite, inputs, continued_step)


def _any_seed(destination: Destination) -> int:
    seed = destination.earlier_seed()
    return secrets.randbits(31) if seed is None else seed


def _read_corpora(section: DataSection, opt: Any) -> list[Corpus]:
    section.run_filters(opt)
    corpora = [Corpus(files) for files in section.files.values()]
    for corpus in corpora:
        report_pairs(corpus.files.name, len(corpus), corpus.empty_pairs, opt)
    return corpora


def _learnt_vocabulary(start: Start, opt: Any) -> bytes:
    if not start.whole or opt.backbone != RANDOM or opt.src_subword_model:
        return b""
    (model,) = start.whole.files.values()
    return model


def _run(
    start: Start,
    corpora: list[Corpus],
    section: DataSection,
    destination: Destination,
    opt: Any,
    device: torch.device,
) -> None:
    model, by_name = build_model(start, device), {each.files.name: each for each in corpora}
    run = Run(start, model, _data(start, model, by_name, section, opt), destination)
    rate_factor = _rate_factor(start.recipe, model.architecture.width)
    run.train(rate_factor, _curves(opt) if rank_and_world_size()[0] == 0 else None)


def _data(
    start: Start, model: ModularModel, corpora: dict[str, Corpus], section: DataSection, opt: Any
) -> Data:
    directions = {name: start.direction_of(corpus) for name, corpus in corpora.items()}
    pipeline_for = cache(start.backbone.pipeline)
    prepare, validation = Preparation(section, opt, directions, pipeline_for), None
    if VALID in corpora:
        translate = greedy_translation(model, pipeline_for(directions[VALID]))
        language = directions[VALID].target
        validation = Validation(corpora[VALID], prepare, language, start.recipe, translate)
    training = for_training(corpora.values())
    return Data(training, pipeline_for(start.module.direction).tokenizer, prepare, validation)


def _rate_factor(recipe: Recipe, width: int) -> Callable[[int], float]:
    if recipe.decay_method == "linear":
        return recipe.linear_factor
    warmup_steps = max(1, recipe.warmup_steps)
    settings = Namespace(**{**asdict(recipe), "hidden_size": width, "warmup_steps": warmup_steps})
    factor: Callable[[int], float] = make_learning_rate_decay_fn(settings)
    return factor


def _curves(opt: Any) -> Any:
    if not opt.tensorboard:
        return None
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(opt.tensorboard_log_dir)
