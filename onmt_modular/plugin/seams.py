"""Every place where OpenNMT-py's behaviour is changed. Other runs go on to the stock code.

A seam takes the stock function as its first argument. Those of `onmt_server` are in server.py.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from itertools import pairwise
from typing import Any

import onmt.bin.average_models
import onmt.bin.release_model
import onmt.inference_engine
import onmt.inputters.text_utils
import onmt.model_builder
import onmt.train_single
import onmt.translate.translator
import torch
from onmt.inputters.inputter import dict_to_vocabs
from onmt.translate import translation_server
from onmt.utils.parse import ArgumentParser

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.plugin import building, model, options, parsing, server, stock_data
from onmt_modular.plugin.commands import errors_as_exits
from onmt_modular.weights.stored.checkpoint import is_checkpoint
from onmt_modular.weights.stored.torch_files import check_checksums, check_torch_file

_TRANSFORM_MODULES = ("filters", "noise", "transform")  # importing one registers its transforms


def install() -> None:
    """Register our transforms, and wrap each stock function in its seam."""
    for name in _TRANSFORM_MODULES:
        import_module(f"onmt_modular.plugin.{name}")
    _wrap(ArgumentParser, "parse_known_args", _parse)
    _wrap(ArgumentParser, "_validate_data", _validate_data)
    _wrap(onmt.train_single, "_init_train", _init_train)
    _wrap(onmt.train_single, "main", train_single)
    _wrap(onmt.model_builder, "build_base_model", _build_base_model)
    _wrap(onmt.model_builder, "build_model", _build_model)
    _wrap(onmt.model_builder, "load_test_model", _load_test_model)
    # The server has already imported these two by name.
    for module in (onmt.translate.translator, translation_server):
        _wrap(module, "build_translator", _build_translator)
    for module in (onmt.inputters.text_utils, translation_server):
        _wrap(module, "textbatch_to_tensor", server.textbatch_to_tensor)
    _wrap(translation_server, "check_model_config", server.check_model_config)
    _wrap(translation_server.ServerModel, "__init__", server.init_server_model)
    _wrap(translation_server.ServerModel, "parse_opt", server.parse_opt)
    _wrap(translation_server.ServerModel, "run", server.run)
    _wrap(translation_server.ServerModel, "unload", server.unload)
    _wrap(translation_server.ServerModel, "maybe_preprocess", server.maybe_preprocess)
    _wrap(onmt.bin.release_model, "main", _release)
    _wrap(onmt.bin.average_models, "main", _average)
    onmt.inference_engine.InferenceEnginePY.__new__ = _new_engine
    # From torch 2.6 on, stock checkpoints do not load unless their plain types are allowed.
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([argparse.Namespace, set])


def _wrap(owner: Any, name: str, seam: Callable[..., Any]) -> None:
    stock = getattr(owner, name)

    @wraps(stock)
    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        return seam(stock, *arguments, **keywords)

    setattr(owner, name, dispatch)


def _parse(stock: Any, parser: Any, args: Any = None, namespace: Any = None, **more: Any) -> Any:
    """Record which options were set, refuse misspelt ones, and require no vocabulary."""
    with exit_on_error():
        return parsing.parse(parser, lambda given: stock(parser, args, given, **more), namespace)


def _validate_data(stock: Any, opt: Any) -> None:
    """Read any corpus and check it, where stock takes only UTF-8 and allows unequal lengths."""
    with exit_on_error(), stock_data.memories_as_files(opt):
        stock(opt)
    with exit_on_error():
        stock_data.hand_over(opt)


def _init_train(stock: Any, opt: Any) -> Any:
    """Keep the checkpoint's vocabulary, which stock rebuilds if a transform comes or goes.

    Also refuse a damaged checkpoint, from which stock would train on.
    """
    if opt.train_from:
        with exit_on_error():
            check_checksums(opt.train_from)
    checkpoint, vocabs, transforms = stock(opt)
    if checkpoint and stock_data.keeps_vocabulary(opt, checkpoint):
        vocabs = dict_to_vocabs(checkpoint["vocab"])
    return checkpoint, vocabs, transforms


def train_single(stock: Any, opt: Any, device_id: int) -> None:
    """Run our training loop, since stock's would train, save and cast the whole model."""
    if not options.is_modular(opt):
        stock(opt, device_id)
        return
    from onmt_modular.plugin.train import train

    with exit_on_error():
        train(opt, device_id)


def _build_base_model(stock: Any, model_opt: Any, vocabs: Any) -> Any:
    """Use our embeddings and output layer, where stock would make new ones."""
    if not _has_our_types(model_opt):
        return stock(model_opt, vocabs)
    return model.build_stock_model(model_opt, vocabs)


def _build_model(
    stock: Any, model_opt: Any, opt: Any, vocabs: Any, checkpoint: Any, device_id: int
) -> Any:
    """Keep the pretrained weights, which stock's `param_init` would overwrite."""
    if not _has_our_types(model_opt):
        return stock(model_opt, opt, vocabs, checkpoint, device_id)
    built = model.build_stock_model(model_opt, vocabs)
    if checkpoint is not None and not getattr(model_opt, "train_from", ""):
        raise ModularError("To start this model from a checkpoint, name it in `train_from`.")
    return built


def _has_our_types(model_opt: Any) -> bool:
    return (
        model_opt.encoder_type in model.ENCODER_TYPES
        or model_opt.decoder_type in model.DECODER_TYPES
    )


def _load_test_model(stock: Any, opt: Any, device_id: int = 0, model_path: Any = None) -> Any:
    """Load a module with its backbone, where stock wants every tensor in the checkpoint."""
    name = model_path or opt.models[0]
    if not parsing.names_our_model(name):
        return stock(opt, device_id, model_path)
    loaded = building.load_for_translation(opt, name)
    model_opt = model.model_options(loaded, train_from=name, backbone=vars(opt).get("backbone"))
    return loaded.vocabs, model.as_stock_model(loaded, model_opt), model_opt


def _build_translator(
    stock: Any,
    opt: Any,
    device_id: int = 0,
    report_score: bool = True,
    logger: Any = None,
    out_file: Any = None,
) -> Any:
    """Return a translator of plain text, where stock's needs text that is already in pieces."""
    if not any(map(parsing.names_our_model, opt.models)):
        return stock(opt, device_id, report_score, logger, out_file)
    from onmt_modular.plugin.translator import TextTranslator

    return TextTranslator.build(opt, report_score=report_score, logger=logger, out_file=out_file)


def _new_engine(engine_class: type, opt: Any = None, *more: Any, **named: Any) -> Any:
    """Make our engine, since stock's drops blank lines, cuts long ones and empties the output."""
    models = getattr(opt, "models", [])
    if not any(map(parsing.names_our_model, models)):
        with errors_as_exits("onmt.bin.translate"):
            for path in models:
                check_torch_file(path)
                check_checksums(path)
    elif engine_class is onmt.inference_engine.InferenceEnginePY:  # a subclass stays itself
        from onmt_modular.plugin.translate import ModularEngine

        engine_class = ModularEngine
    return object.__new__(engine_class)


def _release(stock: Any) -> None:
    """Release our checkpoints too, which stock and CTranslate2's converter cannot read."""
    _convert(stock, "release")


def _average(stock: Any) -> None:
    """Average our checkpoints too, in which stock would look for a model and a generator."""
    _convert(stock, "average")


def _convert(stock: Any, command: str) -> None:
    """Run `convert`'s function of this name if any file is ours, and else the stock command."""
    # These commands build their parsers inside `main`, so the arguments are read again.
    words = [word.rpartition("=")[2] for word in sys.argv[1:]]
    outputs = [word for flag, word in pairwise(sys.argv) if flag in ("-o", "-output", "--output")]
    models = [word for word in words if os.path.isfile(word) and word not in outputs]
    if not any(map(is_checkpoint, [*models, *outputs])):
        with exit_on_error():
            for model_path in models:
                check_checksums(model_path)
        stock()
        return
    from onmt_modular.plugin import convert

    with exit_on_error():
        getattr(convert, command)()
