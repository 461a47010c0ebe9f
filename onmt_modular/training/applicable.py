"""Refuse the options that cannot apply to the kind of model that a run trains."""

from collections.abc import Collection, Mapping
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.training.data_section import DataSection
from onmt_modular.training.option import Option
from onmt_modular.training.option_table import (
    ALL_OPTIONS,
    BERT_NAMES,
    BERT_OPTIONS,
    BERT_TYPES,
    FIXED_NEW_MODEL_OPTIONS,
    FIXED_OPTIONS,
    NEW_MODEL_OPTIONS,
    RUN_OPTIONS,
)
from onmt_modular.training.options import TRAINING_OPTIONS
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.stored.checkpoint import Checkpoint


def applicable_options(
    given: Mapping[str, Any], section: DataSection, earlier: Checkpoint | None
) -> dict[str, Any]:
    """Return the options that the user set, once each is known to apply and to be in range.

    `earlier` is the checkpoint that `train_from` names.
    """
    is_new = given.get("backbone") == RANDOM
    is_alignment = holds_alignment_model(earlier) if earlier else names_berts(given)
    if (is_new or is_alignment) and given.get("train_backbone") is False:
        raise ModularError("A new model has to train. Remove `train_backbone: false`.")
    continues_whole = earlier is not None and earlier.whole is not None
    is_whole = is_new or is_alignment or continues_whole or given.get("train_backbone", False)
    denoises = any(files.language for files in section.files.values())
    if is_alignment and denoises:
        raise ModularError("The alignment model trains on pairs. Remove the corpus with `lang`.")

    accepted = {*RUN_OPTIONS, *TRAINING_OPTIONS, *section.transform_options()}
    implied = _defaults(FIXED_OPTIONS)
    if is_alignment:
        accepted |= BERT_OPTIONS.keys()
        implied |= BERT_TYPES
    else:
        accepted -= set(_names_in_scope("alignment"))
        implied |= {"freeze_encoder": not is_whole, "freeze_decoder": not is_whole}
    if is_new:
        accepted |= NEW_MODEL_OPTIONS.keys()
        implied |= _defaults(FIXED_NEW_MODEL_OPTIONS)
    chosen = accepted_options(given, accepted, implied)

    if is_whole:
        chosen.setdefault("train_backbone", True)
        _refuse_trans_options(chosen)
    elif denoises:
        raise ModularError("A corpus with `lang` is for denoising. Add `train_backbone: true`.")
    _check_values(chosen)
    return chosen


def accepted_options(
    given: Mapping[str, Any], accepted: Collection[str], implied: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the accepted options. Any other must be off, or have the value that is implied."""
    chosen = dict(given)
    for name in sorted(chosen.keys() - accepted):
        if name in implied:
            if chosen.pop(name) != implied[name]:
                raise ModularError(f"For this kind of model, `{name}` can only be {implied[name]}.")
        elif chosen[name] is not False:
            raise ModularError(f"`{name}` does not apply to this kind of model. Remove it.")
    return chosen


def holds_alignment_model(checkpoint: Checkpoint) -> bool:
    whole = checkpoint.whole
    return whole is not None and whole.trained.architecture.kind == "alignment"


def _defaults(options: Mapping[str, Option]) -> dict[str, Any]:
    return {name: declared.default for name, declared in options.items()}


def _names_in_scope(scope: str) -> list[str]:
    return [name for name, declared in TRAINING_OPTIONS.items() if declared.scope == scope]


def names_berts(given: Mapping[str, Any]) -> bool:
    """Return whether the config names the three BERTs. Some but not all is refused."""
    named = [name for name in BERT_NAMES if given.get(name)]
    if not named:
        return False
    if given.get("backbone"):
        raise ModularError(f"Give `backbone` or `{named[0]}`, not both.")
    for name in BERT_NAMES:
        if name not in named:
            hint = f", or {RANDOM}" if name == "alignment_bert" else ""
            raise ModularError(f"`{name}` is missing. Give a BERT's hub name or folder{hint}.")
    return True


def _refuse_trans_options(chosen: Mapping[str, Any]) -> None:
    for name in _names_in_scope("trans"):
        # A frozen source BERT's outputs are cached as well.
        still_applies = name == "encoder_cache_mb" and chosen.get("freeze_encoder")
        if name in chosen and not still_applies:
            raise ModularError(f"`{name}` is for Trans, but this run trains the backbone.")


def _check_values(chosen: Mapping[str, Any]) -> None:
    if chosen.get("model_dtype") == "fp16":
        raise ModularError("`model_dtype: fp16` overflows on common backbones. Use bf16.")
    for name in ("src_lang", "tgt_lang"):
        if chosen.get(name, "").lower() == "false":
            raise ModularError(f'YAML reads a bare no as false. Write `{name}: "no"`.')
    for name, value in chosen.items():
        if name in ALL_OPTIONS:
            ALL_OPTIONS[name].check(value)
