"""Every place where OpenNMT-py's behaviour is changed. Other runs go on to the stock code."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any

import onmt.bin.average_models
import onmt.bin.release_model
import onmt.inference_engine
import onmt.model_builder
import onmt.train_single
import torch
from onmt.inputters.inputter import dict_to_vocabs
from onmt.utils.parse import ArgumentParser

from onmt_modular.errors import exit_on_error
from onmt_modular.plugin import filters, model, noise, options, parsing, stock_data, transform  # noqa: F401
from onmt_modular.weights.checkpoint import is_checkpoint
from onmt_modular.weights.pickles import check_checksums, check_torch_file


def install() -> None:
    _around(ArgumentParser, "parse_known_args", _parse)
    _around(ArgumentParser, "_validate_data", _validate_data)
    _around(onmt.train_single, "_init_train", _init_train)
    _around(onmt.train_single, "main", train_single)
    _around(onmt.model_builder, "load_test_model", _load_test_model)
    _around(onmt.bin.release_model, "main", _release)
    _around(onmt.bin.average_models, "main", _average)
    onmt.inference_engine.InferenceEnginePY.__new__ = _new_engine
    # From torch 2.6 on, stock checkpoints do not load unless their plain types are allowed.
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([argparse.Namespace, set])


def _around(owner: Any, name: str, seam: Callable[..., Any]) -> None:
    stock = getattr(owner, name)

    @wraps(stock)
    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        return seam(stock, *arguments, **keywords)

    setattr(owner, name, dispatch)


def _parse(stock: Any, parser: Any, args: Any = None, namespace: Any = None, **more: Any) -> Any:
    """Stock requires a vocabulary, ignores misspelt keys, and forgets which options were set."""
    with exit_on_error():
        return parsing.parse(parser, lambda given: stock(parser, args, given, **more), namespace)


def _validate_data(stock: Any, opt: Any) -> None:
    """Stock reads plain UTF-8 only, and trains on files of unequal length."""
    with exit_on_error(), stock_data.memories_as_files(opt):
        stock(opt)
    with exit_on_error():
        stock_data.hand_over(opt)


def _init_train(stock: Any, opt: Any) -> Any:
    """With a transform more or less, stock puts a new vocabulary over the old embeddings.

    It also trains on from a damaged checkpoint.
    """
    if opt.train_from:
        with exit_on_error():
            check_checksums(opt.train_from)
    checkpoint, vocabs, transforms = stock(opt)
    if checkpoint and stock_data.keeps_vocabulary(opt, checkpoint):
        vocabs = dict_to_vocabs(checkpoint["vocab"])
    return checkpoint, vocabs, transforms


def train_single(stock: Any, opt: Any, device_id: int) -> None:
    """Stock's loop would train, save and cast the whole model."""
    if not options.is_modular(opt):
        stock(opt, device_id)
        return
    from onmt_modular.plugin.train import train

    with exit_on_error():
        train(opt, device_id)


def _load_test_model(stock: Any, opt: Any, device_id: int = 0, model_path: Any = None) -> Any:
    """Stock wants every tensor to be in the checkpoint."""
    name = model_path or opt.models[0]
    if not parsing.names_our_model(name):
        return stock(opt, device_id, model_path)
    return model.load_for_translation(opt, name)


def _new_engine(stock_class: type, opt: Any = None) -> Any:
    """Stock's file handling drops blank lines, cuts long ones and empties the output first."""
    with exit_on_error():
        if opt is not None and any(map(parsing.names_our_model, opt.models)):
            from onmt_modular.plugin.translate import ModularEngine

            return ModularEngine(opt)
        for path in opt.models if opt else ():
            check_torch_file(path)
            check_checksums(path)
    return object.__new__(stock_class)


def _release(stock: Any) -> None:
    """CTranslate2's converter knows stock checkpoints only."""
    _convert(stock, "release")


def _average(stock: Any) -> None:
    """Stock looks for a whole model and its generator."""
    _convert(stock, "average")


def _convert(stock: Any, command: str) -> None:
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
