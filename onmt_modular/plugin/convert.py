"""`onmt_release_model` and `onmt_average_models` on our checkpoints."""

from argparse import ArgumentParser
from dataclasses import replace

from onmt_modular.runtime.models import export_model
from onmt_modular.weights import checkpoint
from onmt_modular.weights.exported import QUANTIZATIONS


def release() -> None:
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
        replace(checkpoint.Checkpoint.load(opt.model), state=None).save(opt.output)


def average() -> None:
    parser = ArgumentParser()
    parser.add_argument("-models", "-m", nargs="+", required=True)
    parser.add_argument("-output", "-o", required=True)
    parser.add_argument("-fp32", "-f", action="store_true", help="Weights are always float32")
    opt = parser.parse_args()
    checkpoint.average(opt.models).save(opt.output)
