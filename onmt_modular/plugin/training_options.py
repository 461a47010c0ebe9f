"""Which of OpenNMT-py's training options apply to our models, and in what form."""

from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.plugin.data import DataSection
from onmt_modular.plugin.options import BERT_NAMES, BERT_TYPES, MODEL_TYPE, chosen_options
from onmt_modular.training.new_backbone import BERT_OPTIONS, MODEL_OPTIONS
from onmt_modular.training.optimizers import OPTIMIZERS
from onmt_modular.training.recipe import PART_OPTIONS, Recipe
from onmt_modular.weights.alignment_model import is_alignment_model
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.new_model import RANDOM

_ACCEPTED = {
    *("backbone", "src_lang", "tgt_lang", "data", "transforms", "encoding", "skip_empty_level"),
    *("save_model", "train_from", "reset_optim", "log_file", "tensorboard", "tensorboard_log_dir"),
    *("world_size", "gpu_ranks", "overwrite", "skip_language_check"),
    # These cannot change a result, and are common in configs that users already have.
    *("num_workers", "prefetch_factor", "save_data"),
}
_IMPLIED = {
    "encoder_type": MODEL_TYPE,
    "decoder_type": MODEL_TYPE,
    "param_init": 0,
    "normalization": "tokens",
    "save_format": "pytorch",
    "parallel_mode": "data_parallel",
    "accum_steps": [0],
    "dropout_steps": [0],
    "batch_size_multiple": 1,
}
_IMPLIED_IF_NEW = dict.fromkeys(
    ("share_vocab", "share_embeddings", "share_decoder_embeddings", "position_encoding"), True
)
_TRANS_ONLY = ("trans_layers", "trans_init", "gram_weight", "encoder_cache_mb", "backbone_dropout")


def training_options(opt: Any, section: DataSection, earlier: Checkpoint | None) -> dict[str, Any]:
    """The options that the user set, once each is known to apply."""
    is_new = opt.backbone == RANDOM
    of_berts = is_alignment_model(earlier.trained) if earlier else _names_berts(opt)
    if (is_new or of_berts) and opt.chosen.get("train_backbone") is False:
        raise ModularError("A new model has to train. Remove `train_backbone: false`.")
    is_whole = bool(is_new or of_berts or opt.train_backbone or (earlier and earlier.whole))
    accepted = (_ACCEPTED | Recipe.option_names() | section.transform_options()) - PART_OPTIONS
    implied = _IMPLIED | dict.fromkeys(("freeze_encoder", "freeze_decoder"), not is_whole)
    if of_berts:
        accepted |= {*PART_OPTIONS, *BERT_OPTIONS, "layers"}
        implied |= BERT_TYPES
        if any(files.language for files in section.files.values()):
            raise ModularError(
                "The alignment model trains on pairs. Remove the corpus with `lang`."
            )
    if is_new:
        accepted, implied = accepted | MODEL_OPTIONS, implied | _IMPLIED_IF_NEW
    options = chosen_options(opt, accepted, implied)
    if is_whole:
        options.setdefault("train_backbone", True)
        for name in _TRANS_ONLY:
            if name in options and (name, opt.freeze_encoder) != ("encoder_cache_mb", True):
                raise ModularError(f"`{name}` is for Trans, but this run trains the backbone.")
    elif any(files.language for files in section.files.values()):
        raise ModularError("A corpus with `lang` is for denoising. Add `train_backbone: true`.")
    return _normalised(options)


def _names_berts(opt: Any) -> bool:
    named = [name for name in BERT_NAMES if opt.chosen.get(name)]
    if named and opt.backbone:
        raise ModularError(f"Give `backbone` or `{named[0]}`, not both.")
    for name in BERT_NAMES if named else ():
        if name not in named:
            hint = f", or {RANDOM}" * (name == BERT_NAMES[-1])
            raise ModularError(f"`{name}` is missing. Give a BERT's hub name or folder{hint}.")
    return bool(named)


def _normalised(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() & {"dropout", "attention_dropout", "accum_count"}:
        (options[name],) = options[name]
    for name in ("valid_metrics", "early_stopping_criteria"):
        if listed := options.pop(name, None):
            options[name] = tuple(listed)
    if options.get("model_dtype") == "fp16":
        raise ModularError("`model_dtype: fp16` overflows on common backbones. Use bf16.")
    if options.get("optim", Recipe.optim) not in OPTIMIZERS:
        raise ModularError(f"With a `backbone`, `optim` takes {', '.join(OPTIMIZERS)}.")
    for name in ("src_lang", "tgt_lang"):
        if options.get(name, "").lower() == "false":
            raise ModularError(f'YAML reads a bare no as false. Write `{name}: "no"`.')
    return options
