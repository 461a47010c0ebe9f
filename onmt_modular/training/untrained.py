"""Build the model with which a config's run would start, without training or writing anything."""

from collections.abc import Mapping
from typing import Any

import torch

from onmt_modular.errors import ModularError
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.applicable import names_berts
from onmt_modular.training.config import typed_options
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.data_section import DataSection
from onmt_modular.training.option_table import RunOptions
from onmt_modular.training.run import build_model, own_precision
from onmt_modular.training.start import start_fresh, start_from
from onmt_modular.training.stock import LoadStock
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.zoo.models import load_checkpoint


def start_model(
    options: Mapping[str, Any], device: torch.device, load_stock: LoadStock
) -> tuple[ModularModel, TextPipeline]:
    """Return the model and its text pipeline. `options` are those that the user set.

    Only a new model reads `data`, to make its vocabulary. Filters do not run.
    """
    chosen = typed_options({name: value for name, value in options.items() if value is not None})
    if chosen.get("seed", 0) < 0:
        del chosen["seed"]
    if chosen.get("train_from"):
        start = start_from(
            load_checkpoint(chosen["train_from"]), chosen | {"reset_optim": "all"}, []
        )
    elif names_berts(chosen) or chosen.get("backbone") == RANDOM:
        section = DataSection(RunOptions.of(chosen), load_stock)
        corpora = [Corpus(files) for files in section.files.values()]
        start = start_fresh(chosen | {"train_backbone": True}, corpora)
    elif chosen.get("backbone"):
        start = start_fresh(chosen, [])
    else:
        raise ModularError("Set `backbone`, `train_from` or the three BERTs.")
    model = build_model(start, device, own_precision(start.options, device))
    return model, start.pipeline(start.module.direction)
