"""Run `onmt_release_model` and `onmt_average_models` on our checkpoints."""

import os
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace

from onmt_modular.export.cache import backbone_files
from onmt_modular.export.composing import export_model
from onmt_modular.storage import refuse_overwriting, without_home
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.checkpoint import average as average_checkpoints
from onmt_modular.weights.stored.export_folder import QUANTIZATIONS
from onmt_modular.weights.stored.sharing import shareable
from onmt_modular.zoo.backbones import find_published_backbone
from onmt_modular.zoo.catalog import ZooCatalog


def release() -> None:
    """Write a checkpoint without its optimizer state, or export it to CTranslate2."""
    parser = ArgumentParser()
    parser.add_argument("--model", "-m", required=True)
    parser.add_argument("--output", "-o", required=True)
    parser.add_argument("--format", choices=["pytorch", "ctranslate2"], default="pytorch")
    parser.add_argument("--quantization", "-q", choices=QUANTIZATIONS, default="float32")
    parser.add_argument("--backbone")
    opt = parser.parse_args()
    if opt.format == "ctranslate2":
        export_model(opt.model, opt.output, quantization=opt.quantization, backbone=opt.backbone)
    else:
        _write(Checkpoint.load(opt.model), opt.output, [opt.model])


def average() -> None:
    """Write the mean of several checkpoints' weights."""
    parser = ArgumentParser()
    parser.add_argument("-models", "-m", nargs="+", required=True)
    parser.add_argument("-output", "-o", required=True)
    parser.add_argument("-fp32", "-f", action="store_true", help="Weights are always float32")
    opt = parser.parse_args()
    _write(average_checkpoints(opt.models), opt.output, opt.models)


def _write(model: Checkpoint, output: str, inputs: Sequence[str]) -> None:
    """Save a checkpoint for others. A local backbone keeps its path unless a zoo has a copy."""
    backbone = model.module.backbone
    refuse_overwriting(output, [*inputs, *backbone_files(backbone.name)])
    if not model.whole and os.path.isabs(backbone.name):
        copy = find_published_backbone(backbone, ZooCatalog())
        backbone = replace(backbone, name=copy.name if copy else without_home(backbone.name))
        model = replace(model, module=replace(model.module, backbone=backbone))
    shareable(model).save(output)
