"""Parse a command of OpenNMT-py's: tell our runs from stock ones, and refuse mistakes."""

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
from onmt_modular.filtering.transforms import FILTERS
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.training.config import (
    MISSPELLING_LIKENESS,
    check_launch_options,
    picks_backbone,
    typed_options,
)
from onmt_modular.training.named_files import check_log_file
from onmt_modular.training.option import Option
from onmt_modular.training.option_table import (
    ALL_OPTIONS,
    BERT_NAMES,
    BERT_TYPES,
    MODEL_TYPE,
)
from onmt_modular.training.transforms import TOKENIZE
from onmt_modular.weights.stored.checkpoint import is_checkpoint
from onmt_modular.zoo.index import is_entry_name

Parsed = tuple[argparse.Namespace, list[str]]  # the options, and the arguments that are none
StockParse = Callable[[Any], Parsed]  # OpenNMT-py's own parsing, into the given namespace
Actions = Mapping[str, Any]  # argparse's, by the name of their option

_TRANSLATION_FLAGS = {
    "no_split": "Do not split lines into sentences.",
    "no_checks": "Do not check translations, or retry those that fail.",
}
_GROUP_TITLE = "onmt-modular"
_UNSET = object()


def names_our_model(name: str) -> bool:
    """Return whether this is a checkpoint of ours, or a folder or zoo name, which stock lacks."""
    return (
        is_checkpoint(name) if os.path.isfile(name) else os.path.isdir(name) or is_entry_name(name)
    )


def parse(parser: Any, stock: StockParse, namespace: Any) -> Parsed:
    """Parse the arguments. For a run of ours, `opt.chosen` holds the options that the user set."""
    names = _actions(parser).keys()
    is_training = "train_steps" in names
    if "learn_subwords" in names and not is_training:
        return _parse_for_vocabulary(parser, stock, namespace)
    if not is_training and "beam_size" not in names:
        return stock(namespace)
    added = _add_our_options(parser, is_training)
    actions = _actions(parser)
    _read_configs_once(parser)
    with _relaxed(parser):
        chosen, unknown = _chosen_and_unknown(stock, actions)
        if _is_ours(chosen) or (is_training and picks_backbone(chosen)):
            chosen = _with_config_flags(parser, chosen, unknown)
            opt, _ = stock(namespace)
            if opt.log_file:  # stock opens it before we take over
                _prepare_log_file(opt.log_file, chosen)
            chosen.pop("config", None)
            opt.chosen = _for_training(opt, chosen) if is_training else chosen
            return opt, []
    _refuse_ours_in_stock_run(chosen, unknown, added)
    _check_filter_options(chosen, unknown, actions)
    return stock(namespace)


def add_option(group: Any, option: Option) -> None:
    """Add one of our declared options to a group of OpenNMT-py's parser."""
    settings: dict[str, Any] = {"type": option.type, "choices": option.choices or None}
    if option.type is bool:
        settings = {"action": "store_true"}
    flags = (f"--{option.name}", f"-{option.name}")
    group.add_argument(*flags, default=option.default, help=option.help, **settings)


def raise_parser_error(message: str) -> None:
    """Replace `parser.error`, which would print 150 lines of usage and exit."""
    raise ModularError(" ".join(message.split()))


def _actions(parser: Any) -> dict[str, Any]:
    return {action.dest: action for action in parser._actions}


def _add_our_options(parser: Any, is_training: bool) -> list[str]:
    """Add the options that OpenNMT-py lacks, once for each parser, and return their names."""
    group = next((each for each in parser._action_groups if each.title == _GROUP_TITLE), None)
    if group is None:
        group = parser.add_argument_group(_GROUP_TITLE)
        existing = _actions(parser)
        for name in ALL_OPTIONS if is_training else ["encoding"]:
            if name not in existing:
                add_option(group, ALL_OPTIONS[name])
        for name, text in () if is_training else _TRANSLATION_FLAGS.items():
            group.add_argument(f"--{name}", f"-{name}", action="store_true", help=text)
    return [action.dest for action in group._group_actions]


def _chosen_and_unknown(stock: StockParse, actions: Actions) -> tuple[dict[str, Any], list[str]]:
    """Return the options that the user set, and the arguments that are no options."""
    # argparse fills in no default where the namespace already has a value.
    unset = dict.fromkeys(actions.keys() - {"save_config"}, _UNSET)
    probe, unknown = stock(argparse.Namespace(**unset))
    values = {name: getattr(probe, name, _UNSET) for name in unset}
    return {name: value for name, value in values.items() if value is not _UNSET}, unknown


def _with_config_flags(parser: Any, chosen: dict[str, Any], unknown: list[str]) -> dict[str, Any]:
    """Refuse unknown keys, and add each `flag: false` of the config, which makes no argument."""
    keys = _config_keys(parser)
    # argparse would take a misspelt key for an abbreviation, if an option starts so.
    unknown_keys = [key for key, action in keys.items() if action is None]
    _refuse_unknown(unknown_keys + unknown, _actions(parser))
    flags = [action.dest for action in keys.values() if action.const is True]
    return dict.fromkeys(flags, False) | chosen


def _prepare_log_file(log_file: str, chosen: Mapping[str, Any]) -> None:
    check_log_file(log_file, chosen)
    Path(log_file).parent.mkdir(parents=True, exist_ok=True)
    Path(log_file).touch()


def _for_training(opt: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the typed options, and settle what `onmt_train` looks at before it hands over."""
    is_alignment = any(map(chosen.get, BERT_NAMES))
    for name, bert_type in BERT_TYPES.items():
        setattr(opt, name, bert_type if is_alignment else MODEL_TYPE)
    check_launch_options(chosen, command="-m onmt.bin.train")
    return typed_options(chosen)


def _parse_for_vocabulary(parser: Any, stock: StockParse, namespace: Any) -> Parsed:
    """Refuse `onmt_build_vocab` on a config of ours. Many users run it first, out of habit."""
    _read_configs_once(parser)
    with _relaxed(parser):
        probe, _ = stock(argparse.Namespace())
    keys = _config_keys(parser)
    is_ours = keys.keys() & {"backbone", *BERT_NAMES} or keys.keys() >= {"src_lang", "tgt_lang"}
    if is_ours and not probe.src_vocab:
        raise ModularError("This model brings its own vocabulary. Go straight to onmt_train.")
    return stock(namespace)


def _read_configs_once(parser: Any) -> None:
    """Read configs as any other text file, and only once: a pipe is empty the second time."""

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
def _relaxed(parser: Any) -> Iterator[None]:
    """Let the parser take our configs: no vocabulary required, our choices, and short errors."""
    changes: list[tuple[Any, str, Any]] = [(parser, "error", raise_parser_error)]
    for name, action in _actions(parser).items():
        if name in ("src_vocab", "save_data"):
            changes.append((action, "required", False))
        if name in ALL_OPTIONS and action.choices:
            choices = dict.fromkeys([*action.choices, *ALL_OPTIONS[name].choices])
            changes.append((action, "choices", list(choices)))
    before = [(owner, field, getattr(owner, field)) for owner, field, _ in changes]
    try:
        for owner, field, value in changes:
            setattr(owner, field, value)
        yield
    finally:
        for owner, field, value in before:
            setattr(owner, field, value)


def _config_keys(parser: Any) -> dict[str, Any]:
    """Return each key of the config file, with its action, or None if it is unknown."""
    sources = parser.get_source_to_settings_dict().items()
    in_files = (settings for source, settings in sources if source.startswith("config_file"))
    return {key: action for settings in in_files for key, (action, _) in settings.items()}


def _key(argument: str) -> str:
    return argument.lstrip("-").partition("=")[0]


def _refuse_unknown(unknown: list[str], actions: Actions) -> None:
    if unknown:
        key = _key(unknown[0])
        known = {_key(flag) for action in actions.values() for flag in action.option_strings}
        raise ModularError(f"`{key}` is not an option.{did_you_mean(key, known)}")


def _refuse_ours_in_stock_run(
    chosen: Mapping[str, Any], unknown: list[str], our_options: list[str]
) -> None:
    for key in map(_key, unknown):
        if "src_vocab" not in chosen and (hint := did_you_mean(key, ["backbone"])):
            raise ModularError(f"`{key}` is not an option.{hint}")
    ours = [f"`{name}`" for name in our_options if name in chosen]
    for kind in (MODEL_TYPE, *BERT_TYPES.values()):
        if kind in (chosen.get("encoder_type"), chosen.get("decoder_type")):
            ours.append(f"The {kind} encoder or decoder")
    if TOKENIZE in chosen.get("transforms", ()) or TOKENIZE in chosen.get("data", ""):
        ours.append(f"The transform {TOKENIZE}")
    if ours:
        raise ModularError(f"{ours[0]} applies only to a model with a `backbone` or BERTs.")


def _check_filter_options(chosen: Mapping[str, Any], unknown: list[str], actions: Actions) -> None:
    """In a stock run, refuse a filter's misspelt options, and its options without the filter.

    Other unknown keys are left alone, since they may be meant for `onmt_build_vocab`.
    """
    listed = f"{chosen.get('transforms')} {chosen.get('data')}"
    for name in FILTERS:
        prefix = name.removesuffix("filter")
        if re.search(rf"(?<![\w/.]){name}(?![\w/.])", listed):
            own = [key for key in actions if key.startswith(prefix)]
            misspelt = [
                key
                for key in map(_key, unknown)
                if key.startswith(prefix) or did_you_mean(key, own, MISSPELLING_LIKENESS)
            ]
            _refuse_unknown(misspelt, actions)
        elif key := next((key for key in chosen if key.startswith(prefix)), None):
            raise ModularError(f"`{key}` needs {name} among the `transforms`.")
