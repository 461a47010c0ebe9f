"""Compile the kernels that default settings use, so that no later command waits for that."""

import numpy as np
import torch

from onmt_modular.engines.torch_search import Scheduler
from onmt_modular.engines.torch_search.request import Request
from onmt_modular.nn.batch import Batch
from onmt_modular.nn.inference import pack_for_inference
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.output_layer import AllowedPieces, CommonPieces
from onmt_modular.nn.precision import best_precision
from onmt_modular.weights.architecture import Weights
from onmt_modular.weights.new_model import Shape, random_weights
from onmt_modular.weights.trans import initial_trans

# The smallest model that takes every fused path.
_SHAPE = Shape(hidden_size=64, heads=1, transformer_ff=64, enc_layers=1, dec_layers=1)
_IDS = list(range(64))


def compile_kernels() -> None:
    """Translate and train a little with a tiny random model."""
    weights = random_weights(_SHAPE, len(_IDS), seed=0)
    for precision in ("int8", "fp32"):
        _translate(ModularModel(weights, {}, precision).eval())
    _train(weights)


def _translate(model: ModularModel) -> None:
    pack_for_inference(model)
    ids = np.array(_IDS, np.int32)
    shortlist = AllowedPieces(CommonPieces(ids[:-1], model.output), ids[-1:])
    for allowed in (None, shortlist):
        request = Request(model, _IDS, 0, 1, limit=1, margin=1.0, bonuses=[], allowed=allowed)
        Scheduler(model, width=2, threads=1).search([request])


def _train(weights: Weights) -> None:
    trans = initial_trans(weights, layers=1, init="random")
    model = ModularModel(weights, trans, best_precision(CPU), dropout=0.1, attention_dropout=0.1)
    for block in model.feed_forwards():
        block.is_sparse = True
    batch = Batch([(_IDS, _IDS)] * 4, CPU)
    states = model(batch)
    states.backward(FusedLoss(model.output, 0.1, torch.tensor(_IDS))(states, batch.labels).gradient)
