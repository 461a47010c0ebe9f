"""`onmt_train` for a config with a backbone: from parsed options to a run."""

import logging
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch
from onmt.utils.optimizers import make_learning_rate_decay_fn

from onmt_modular.errors import ModularError
from onmt_modular.hardware import available_cores
from onmt_modular.plugin.data import VALID, DataSection, Preparation
from onmt_modular.plugin.model import cuda_or_cpu
from onmt_modular.plugin.options import MODEL_TYPE, chosen_options
from onmt_modular.plugin.translate import greedy_translation
from onmt_modular.runtime.models import load_checkpoint
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.history import refuse_replacing
from onmt_modular.training.optimizers import OPTIMIZERS
from onmt_modular.training.processes import (
    local_rank,
    process_group,
    rank_and_world_size,
    shared_random_seed,
)
from onmt_modular.training.recipe import Recipe
from onmt_modular.training.run import Data, Run, build_model
from onmt_modular.training.start import start_fresh, start_from
from onmt_modular.training.validation import Validation

logger = logging.getLogger("onmt")

_ACCEPTED = {
    *("backbone", "src_lang", "tgt_lang", "data", "transforms", "encoding", "skip_empty_level"),
    *("save_model", "train_from", "reset_optim", "log_file", "tensorboard", "tensorboard_log_dir"),
    *("world_size", "gpu_ranks"),
    # These cannot change a result, and are common in configs that users already have.
    *("num_workers", "prefetch_factor", "overwrite", "save_data"),
}
_IMPLIED = {
    "encoder_type": MODEL_TYPE,
    "decoder_type": MODEL_TYPE,
    "freeze_encoder": True,
    "freeze_decoder": True,
    "param_init": 0,
    "normalization": "tokens",
    "save_format": "pytorch",
    "parallel_mode": "data_parallel",
    "accum_steps": [0],
    "dropout_steps": [0],
    "batch_size_multiple": 1,
}


def train(opt: Any, device_id: int) -> None:
    if (rank := local_rank()) is not None and opt.gpu_ranks:
        device_id = rank
    device = cuda_or_cpu(device_id)
    torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
    with process_group(device):
        _train(opt, device)


def _train(opt: Any, device: torch.device) -> None:
    section = DataSection(opt)
    options = _options(opt, section)
    is_first = rank_and_world_size()[0] == 0
    if not is_first:
        logger.setLevel(logging.WARNING)
    corpora = {name: Corpus(files) for name, files in section.files.items()}
    for corpus in corpora.values():
        _report(corpus, opt.skip_empty_level)
    start = (
        start_from(load_checkpoint(opt.train_from), options)
        if opt.train_from
        else start_fresh(options)
    )
    if opt.train_from:
        refuse_replacing(opt.train_from, opt.save_model, start.step, start.recipe.train_steps)
    direction, recipe = start.module.direction, start.recipe
    opt.backbone = start.module.backbone.name
    opt.src_lang, opt.tgt_lang = direction.source, direction.target
    codec, model = start.backbone.codec(direction), build_model(start, device)
    valid, translate = corpora.pop(VALID, None), greedy_translation(model, codec)
    validation = Validation(valid, codec, direction.target, recipe, translate) if valid else None
    data = Data(list(corpora.values()), Preparation(section, opt, codec), validation)
    run = Run(start, model, data, opt.save_model)
    run.train(_rate_factor(recipe, model.architecture.width), _curves(opt) if is_first else None)


def _options(opt: Any, section: DataSection) -> dict[str, Any]:
    accepted = _ACCEPTED | Recipe.option_names() | section.transform_options()
    options = chosen_options(opt, accepted, _IMPLIED)
    for name in options.keys() & {"dropout", "attention_dropout", "accum_count"}:
        (options[name],) = options[name]
    for name in ("valid_metrics", "early_stopping_criteria"):
        if listed := options.pop(name, None):
            options[name] = tuple(listed)
    if options.get("seed", 0) < 0:  # OpenNMT-py's way to ask for any seed
        options["seed"] = shared_random_seed()
    if options.get("model_dtype") == "fp16":
        raise ModularError("`model_dtype: fp16` overflows on common backbones. Use bf16.")
    if options.get("optim", Recipe.optim) not in OPTIMIZERS:
        raise ModularError(f"With a frozen backbone, `optim` takes {', '.join(OPTIMIZERS)}.")
    for name in ("src_lang", "tgt_lang"):
        if options.get(name, "").lower() == "false":
            raise ModularError(f'YAML reads a bare no as false. Write `{name}: "no"`.')
    return options


def _report(corpus: Corpus, skip_empty_level: str) -> None:
    message = f"Corpus '{corpus.files.name}': {len(corpus):,} pairs"
    if corpus.empty_pairs and skip_empty_level != "silent":
        message += f", and {corpus.empty_pairs:,} skipped for an empty side"
        if skip_empty_level == "error":
            raise ModularError(f"{message}, which `skip_empty_level: error` forbids.")
    logger.info(f"{message}.")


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
