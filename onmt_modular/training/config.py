"""Read a training config, a YAML file or a mapping, into the values that `onmt_train` would get.

A run is recognised by a hash of these values, so both ways in must type them alike.
"""

import os
from collections.abc import Mapping
from typing import Any

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.transforms import FILTERS, transform_options
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.storage import StrPath
from onmt_modular.training.data_section import OUR_TRANSFORMS, DataSection
from onmt_modular.training.named_files import check_log_file
from onmt_modular.training.option import Option
from onmt_modular.training.option_table import (
    ALL_OPTIONS,
    BERT_NAMES,
    FIXED_NEW_MODEL_OPTIONS,
    RunOptions,
)
from onmt_modular.training.stock import LoadStock

Config = StrPath | Mapping[str, Any]

MISSPELLING_LIKENESS = 0.8  # a key this near to an option is taken for its misspelling
# A filter parses its own options, so here they are text.
_FILTER_OPTIONS = {
    name: Option(name, str, container=list if declared.takes_list else None)
    for transform in FILTERS
    for name, declared in transform_options(transform).items()
}
_KNOWN_OPTIONS = ALL_OPTIONS | _FILTER_OPTIONS


def read_config(config: Config, load_stock: LoadStock) -> dict[str, Any]:
    """Return the options that a config sets. A key whose value is None is not set."""
    content = _plain(config) if isinstance(config, Mapping) else _read_file(config)
    content = {str(name): value for name, value in content.items() if value is not None}
    given = typed_options(content)
    others = {name: value for name, value in content.items() if name not in _KNOWN_OPTIONS}
    _refuse_without_model(given, others)
    if others:
        given |= _stock_options(others, DataSection(RunOptions.of(given), load_stock))
    if given.get("log_file"):
        own_file = {} if isinstance(config, Mapping) else {"config": os.fspath(config)}
        check_log_file(given["log_file"], given | own_file)
    return given


def typed_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Give each of our options its declared type, and leave the others as they are."""
    typed = {}
    for name, value in options.items():
        if name == "data":
            typed[name] = str(value)
        elif name in _KNOWN_OPTIONS:
            value = _KNOWN_OPTIONS[name].convert(value)
            if value != ():  # no metrics named means the default ones
                typed[name] = value
        else:
            typed[name] = value
    return typed


def check_launch_options(given: Mapping[str, Any], command: str) -> None:
    """Refuse OpenNMT-py's own way to use several devices. `command` is what torchrun should run."""
    world_size = given.get("world_size", 1)
    if world_size != 1:  # OpenNMT-py's launcher exits with 0 when its workers fail
        raise ModularError(
            f"`world_size: {world_size}` needs torchrun. Remove it, and run: "
            f"torchrun --nproc-per-node {world_size} {command} -config CONFIG"
        )
    if given.get("gpu_ranks", []) not in ([], [0]):
        raise ModularError("Set `gpu_ranks: [0]`, and choose the GPU with CUDA_VISIBLE_DEVICES.")


def _read_file(path: StrPath) -> dict[Any, Any]:
    if not isinstance(path, str | os.PathLike):
        raise ModularError(f"A config is a YAML file's path or a mapping, not {path!r}.")
    content = load_yaml("\n".join(read_lines(path)), path)
    if not isinstance(content, dict):
        raise ModularError(f"{path} must hold options, one `name: value` to a line.")
    return content


def _plain(value: Any) -> Any:
    """Return the value as YAML would give it, with dicts, lists, and strings for paths."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def picks_backbone(given: Mapping[str, Any]) -> bool:
    """Return whether a config may leave its backbone to its languages, unlike a stock one."""
    return bool(given.get("src_lang") and given.get("tgt_lang")) and "src_vocab" not in given


def _refuse_without_model(given: Mapping[str, Any], others: Mapping[str, Any]) -> None:
    starts = ("backbone", "train_from", *BERT_NAMES)
    if any(map(given.get, starts)):
        return
    for name in others:
        if hint := did_you_mean(name, starts, MISSPELLING_LIKENESS):
            raise ModularError(f"`{name}` is not an option.{hint}")
    if not picks_backbone({**given, **others}):
        raise ModularError(
            "The config names no model: set `backbone`, `train_from` or the three BERTs, or let "
            "`src_lang` and `tgt_lang` pick one. OpenNMT-py's own models train with onmt_train."
        )


def _stock_options(others: Mapping[str, Any], section: DataSection) -> dict[str, Any]:
    """Type the options of OpenNMT-py's transforms in use, and refuse the keys that are left."""
    typed: dict[str, Any] = {}
    for transform in sorted(section.used_transforms() - set(OUR_TRANSFORMS)):
        stock = section.stock_for(transform)
        names = stock.transform_options(transform) & others.keys()
        typed |= stock.parse_options(transform, {name: others[name] for name in names})
    # A fixed option is no use as a hint, and `src_vocab` would be taken for `share_vocab`.
    known = {*_KNOWN_OPTIONS, *section.transform_options()} - FIXED_NEW_MODEL_OPTIONS.keys()
    for name, value in others.items():
        if name in typed:
            continue
        if hint := did_you_mean(name, known, MISSPELLING_LIKENESS):
            raise ModularError(f"`{name}` is not an option.{hint}")
        # A switch of OpenNMT-py's that is off asks for nothing, and `onmt_train` accepts it.
        if value is not False:
            raise ModularError(
                f"`{name}` does not apply to this kind of model, or is not an option. Remove it."
            )
    return typed
