"""Parsing a command of OpenNMT-py's: telling our runs from stock ones, and refusing mistakes."""

import argparse
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError, did_you_mean, exit_on_error
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.plugin.named_files import check_log_file
from onmt_modular.plugin.options import (
    BERT_NAMES,
    BERT_TYPES,
    COMMON_OPTIONS,
    FILTERS,
    MODEL_TYPE,
    OUR_CHOICES,
    TOKENIZE,
    TRAINING_OPTIONS,
)
from onmt_modular.weights.checkpoint import is_checkpoint
from onmt_modular.zoo.index import is_name

Parsed = tuple[argparse.Namespace, list[str]]

_UNSET = object()


def names_our_model(name: str) -> bool:
    """A checkpoint of ours, or what cannot be a stock one: a folder or a zoo name."""
    return is_checkpoint(name) if os.path.isfile(name) else os.path.isdir(name) or is_name(name)


def parse(parser: Any, stock: Callable[[Any], Parsed], namespace: Any) -> Parsed:
    """For a run of ours, `opt.chosen` holds the options that the user set, by name."""
    actions = {action.dest: action for action in parser._actions}
    if "learn_subwords" in actions and "train_steps" not in actions:
        return _parse_for_vocabulary(parser, stock, actions, namespace)
    if "train_steps" not in actions and "beam_size" not in actions:
        return stock(namespace)
    training = "train_steps" in actions
    if "encoding" not in actions:
        group = parser.add_argument_group("onmt-modular")
        for name, settings in (COMMON_OPTIONS | (TRAINING_OPTIONS if training else {})).items():
            actions[name] = group.add_argument(f"--{name}", f"-{name}", **settings)
    _read_configs_once(parser)
    with _as_ours(parser, actions):
        # argparse fills in no default where the namespace already has a value.
        unset = dict.fromkeys(actions.keys() - {"save_config"}, _UNSET)
        probe, unknown = stock(argparse.Namespace(**unset))
        chosen = {
            name: value for name in unset if (value := getattr(probe, name, _UNSET)) is not _UNSET
        }
        if _is_ours(chosen):
            keys = _config_keys(parser)
            # argparse would take a misspelt key for an abbreviation, if an option starts so.
            _refuse_unknown([*(key for key in keys if keys[key] is None), *unknown], actions)
            flags = (action.dest for action in keys.values() if action.const is True)
            chosen = dict.fromkeys(flags, False) | chosen  # `flag: false` adds no argument
            opt, _ = stock(namespace)
            opt.chosen = chosen
            if opt.log_file:  # stock opens it before we take over
                check_log_file(opt.log_file, chosen)
                Path(opt.log_file).parent.mkdir(parents=True, exist_ok=True)
                Path(opt.log_file).touch()
            if training:
                _settle_training(opt)
            return opt, []
    _refuse_ours_in_stock_run(chosen, unknown)
    _check_filter_options(chosen, unknown, actions)
    return stock(namespace)


def _parse_for_vocabulary(
    parser: Any, stock: Callable[[Any], Parsed], actions: Mapping[str, Any], namespace: Any
) -> Parsed:
    """Many users run `onmt_build_vocab` first out of habit."""
    _read_configs_once(parser)
    with _as_ours(parser, actions):
        probe, _ = stock(argparse.Namespace())
    if not probe.src_vocab and _config_keys(parser).keys() & {"backbone", *BERT_NAMES}:
        raise ModularError("This model brings its own vocabulary. Go straight to onmt_train.")
    return stock(namespace)


def _read_configs_once(parser: Any) -> None:
    """As any other text file is read. A pipe would be empty for the second pass."""

    @cache
    def text_of(path: str) -> str:
        with exit_on_error():  # or the parser would report any error as a file it cannot open
            text = "\n".join(read_lines(path))
            load_yaml(text, path)  # stock's parser crashes on deep nesting, and expands any alias
        return text

    parser._config_file_open_func = lambda path: io.StringIO(text_of(path))


def _is_ours(chosen: Mapping[str, Any]) -> bool:
    models = [*chosen.get("models", []), chosen.get("train_from", "")]
    cannot_be_stock = chosen.get("train_from") and "src_vocab" not in chosen
    names_a_start = any(map(chosen.get, ("backbone", *BERT_NAMES)))
    return bool(names_a_start or cannot_be_stock) or any(map(names_our_model, models))


@contextmanager
def _as_ours(parser: Any, actions: Mapping[str, Any]) -> Iterator[None]:
    """No vocabulary required, a few more choices, and errors without 150 lines of usage."""
    changes: list[tuple[Any, str, Any]] = [(parser, "error", _raise)]
    for name in actions.keys() & {"src_vocab", "save_data"}:
        changes.append((actions[name], "required", False))
    for name in OUR_CHOICES.keys() & actions.keys():
        changes.append((actions[name], "choices", [*actions[name].choices, *OUR_CHOICES[name]]))
    before = [(owner, field, getattr(owner, field)) for owner, field, _ in changes]
    try:
        for change in changes:
            setattr(*change)
        yield
    finally:
        for change in before:
            setattr(*change)


def _raise(message: str) -> None:
    raise ModularError(" ".join(message.split()))


def _config_keys(parser: Any) -> dict[str, Any]:
    """Each key of the config file, with its action or None."""
    sources = parser.get_source_to_settings_dict().items()
    in_files = (settings for source, settings in sources if source.startswith("config_file"))
    return {key: action for settings in in_files for key, (action, _) in settings.items()}


def _key(argument: str) -> str:
    return argument.lstrip("-").partition("=")[0]


def _refuse_unknown(unknown: list[str], actions: Mapping[str, Any]) -> None:
    if unknown:
        key = _key(unknown[0])
        known = {_key(flag) for action in actions.values() for flag in action.option_strings}
        raise ModularError(f"`{key}` is not an option.{did_you_mean(key, known)}")


def _refuse_ours_in_stock_run(chosen: Mapping[str, Any], unknown: list[str]) -> None:
    for key in map(_key, unknown):
        if "src_vocab" not in chosen and (hint := did_you_mean(key, ["backbone"])):
            raise ModularError(f"`{key}` is not an option.{hint}")
    ours = [f"`{name}`" for name in (*TRAINING_OPTIONS, *COMMON_OPTIONS) if name in chosen]
    types = (chosen.get("encoder_type"), chosen.get("decoder_type"))
    ours += [
        f"The {kind} encoder or decoder"
        for kind in (MODEL_TYPE, *BERT_TYPES.values())
        if kind in types
    ]
    listed = TOKENIZE in chosen.get("transforms", ()) or TOKENIZE in chosen.get("data", "")
    ours += [f"The transform {TOKENIZE}"] * listed
    if ours:
        raise ModularError(f"{ours[0]} applies only to a model with a `backbone` or BERTs.")


def _check_filter_options(
    chosen: Mapping[str, Any], unknown: list[str], actions: Mapping[str, Any]
) -> None:
    """Stock would ignore them. Its other unknown keys may be meant for onmt_build_vocab."""
    listed = f"{chosen.get('transforms')} {chosen.get('data')}"
    for name in FILTERS:
        prefix = name.removesuffix("filter")
        if re.search(rf"(?<![\w/.]){name}(?![\w/.])", listed):
            own = [key for key in actions if key.startswith(prefix)]
            keys = map(_key, unknown)
            meant = [key for key in keys if key.startswith(prefix) or did_you_mean(key, own, 0.8)]
            _refuse_unknown(meant, actions)
        elif key := next((key for key in chosen if key.startswith(prefix)), None):
            raise ModularError(f"`{key}` needs {name} among the `transforms`.")


def _settle_training(opt: Any) -> None:
    """What `onmt_train` looks at before it hands over to us."""
    opt.encoder_type = opt.decoder_type = MODEL_TYPE
    if opt.world_size != 1:  # stock's launcher exits with 0 when its workers fail
        raise ModularError(
            f"`world_size: {opt.world_size}` needs torchrun. Remove it, and run: "
            f"torchrun --nproc-per-node {opt.world_size} -m onmt.bin.train -config CONFIG"
        )
    if opt.gpu_ranks not in ([], [0]):
        raise ModularError("Set `gpu_ranks: [0]`, and choose the GPU with CUDA_VISIBLE_DEVICES.")
    for name in ("dropout", "attention_dropout", "accum_count", "dropout_steps", "accum_steps"):
        if len(getattr(opt, name)) != 1:
            raise ModularError(f"With a `backbone`, `{name}` takes one value, not a schedule.")
