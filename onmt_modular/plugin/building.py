"""Build or load a model of ours from OpenNMT-py's option namespaces."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import pyonmttok
import torch
from onmt.constants import ModelTask
from onmt.opts import train_opts
from onmt.utils.parse import ArgumentParser

from onmt_modular.errors import ModularError
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import has_onednn
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.tokenizers.tokenizer import Side
from onmt_modular.training.option_table import ALL_OPTIONS
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import load_module

# In a namespace that a program made, these are meant even where they equal a parser's default.
_LITERAL_WITHOUT_PARSER = ("dropout", "attention_dropout", "trans_layers")


class Vocabs(dict[str, Any]):
    """OpenNMT-py's `vocabs`, with the pipeline that turns plain text into their pieces."""

    def __init__(self, pipeline: TextPipeline) -> None:
        tokenizer = pipeline.tokenizer
        target = _stock_vocab(tokenizer.target)
        is_joint = tokenizer.source.vocabulary == tokenizer.target.vocabulary
        super().__init__(
            src=target if is_joint else _stock_vocab(tokenizer.source),
            tgt=target,
            data_task=ModelTask.SEQ2SEQ,
            # The decoder itself feeds any tokens before this one, such as `</s>` before a tag.
            decoder_start_token=tokenizer.vocabulary[tokenizer.opening[-1]],
        )
        self.pipeline = pipeline

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain dict, which is all that a data loader's workers need."""
        return dict, (dict(self),)


@dataclass(frozen=True)
class TextModel:
    """A torch model with its text pipeline. The registered classes are views of one."""

    model: ModularModel
    pipeline: TextPipeline
    # Makes the pipeline of a module's bare backbone, if that translates on its own.
    bare_pipeline: Callable[[], TextPipeline] | None = None

    @cached_property
    def vocabs(self) -> Vocabs:
        return Vocabs(self.pipeline)

    @property
    def is_alignment(self) -> bool:
        return self.model.architecture.kind == "alignment"


def build_from_options(opt: Any) -> TextModel:
    """Return the model with which `onmt_train` would start, in float32 unless `opt` says."""
    from onmt_modular.plugin.stock_training import OpenNMTParts
    from onmt_modular.training.untrained import start_model

    defaults = {name: option.default for name, option in ALL_OPTIONS.items()}
    defaults |= {
        name: value for name, value in stock_defaults(train_opts).items() if name in defaults
    }
    given = {"model_dtype": "fp32", **options_set(opt, defaults)}
    if "chosen" not in opt:
        given |= {name: vars(opt)[name] for name in _LITERAL_WITHOUT_PARSER if name in opt}
    elif "data" in opt.chosen:  # OpenNMT-py's validation rewrites `opt.data`
        given["data"] = opt.chosen["data"]
    return TextModel(*start_model(given, _device(opt), load_stock=lambda purpose: OpenNMTParts()))


def load_for_translation(opt: Any, name: str) -> TextModel:
    """Return a checkpoint's or a zoo's model, on the device and in the precision of `opt`."""
    module, backbone = load_module(name, ZooCatalog(), getattr(opt, "backbone", None))
    device = _device(opt)
    if opt.precision == "fp16" or (opt.precision == "int8" and not has_onednn(device)):
        raise ModularError(f"`precision: {opt.precision}` is not available here. Use fp32.")
    model = ModularModel(backbone.weights, module.trans, opt.precision or "fp32", device).eval()
    pipeline = backbone.pipeline(module.direction, module.spelling)
    if not (module.trans and backbone.translates(module.direction)):
        return TextModel(model, pipeline)
    bare = partial(TextPipeline, pipeline.tokenizer, module.direction, pipeline.max_positions)
    return TextModel(model, pipeline, cache(bare))


def options_set(opt: Namespace, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the parser saw, and those that a program has changed since."""
    parsed = getattr(opt, "chosen", {})
    return {
        name: value
        for name, value in vars(opt).items()
        if name in defaults and value is not None and (name in parsed or value != defaults[name])
    }


@cache
def stock_defaults(add_options: Callable[[Any], None]) -> dict[str, Any]:
    """Return the default of each option that a function of `onmt.opts` adds to a parser."""
    parser = ArgumentParser()
    add_options(parser)
    return {action.dest: action.default for action in parser._actions}


def _stock_vocab(side: Side) -> Any:
    """Return the side's vocabulary. Without `<blank>`, it pads with the unknown token."""
    vocab = pyonmttok.build_vocab_from_tokens(side.vocabulary)
    vocab.default_id = side.unknown_id
    return vocab


def _device(opt: Any) -> torch.device:
    ranks = getattr(opt, "gpu_ranks", None)
    index = ranks[0] if ranks else getattr(opt, "gpu", -1)
    if index < 0:
        return torch.device("cpu")
    if index >= torch.cuda.device_count():
        raise ModularError(f"GPU {index} was asked for, but there is no such CUDA device here.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
