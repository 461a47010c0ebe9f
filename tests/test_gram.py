"""The Gram-matrix loss, against its formula written naively."""

import pytest
import torch
from helpers import random_examples, random_trans, run, toy_config

from onmt_modular.nn.batch import Batch
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.checkpoint import Checkpoint


def read(model, ids):
    layout = model.layout([ids])
    return model.transfer(model.encode([ids], layout), layout)[: len(ids)]


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_step_follows_summed_cross_entropy_plus_the_weighted_formula(backbones, family):
    backbone = Backbone(backbones[family])
    weights, trans = backbone.weights, random_trans(backbone.weights, 2)
    examples = random_examples(
        backbone.tokenizer(Direction("en", "de")), [(3, 5), (90, 61), (9, 4)]
    )
    naive, bare, gram = ModularModel(weights, trans), ModularModel(weights, {}), 0
    for source, target in examples:
        a, b = read(naive, source), read(bare, target[1:])
        gram += (a.T @ a - b.T @ b).square().sum() / (4 * len(a) * len(b) * a.shape[1] ** 2)
    batch = Batch(examples, CPU)
    states = naive(batch)
    states.backward(FusedLoss(naive.output)(states, batch.labels).gradient)
    plain = torch.cat([p.grad.flatten() for p in naive.parameters()])
    (1000 * gram).backward()
    expected = torch.cat([p.grad.flatten() for p in naive.parameters()])
    assert (expected - plain).norm() > 0.1 * plain.norm()

    model = ModularModel(weights, trans)
    options = TrainingOptions(gram_weight=1000, optim="sgd", absolute_rate=True, max_grad_norm=0)
    before = torch.cat([p.detach().flatten() for p in model.parameters()])
    Trainer(model, options, None, as_source=lambda target: target[1:]).step([examples], len(states))
    moved = before - torch.cat([p.detach().flatten() for p in model.parameters()])
    assert (moved - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("option", [{"gram_weight": 1000}, {"backbone_dropout": True}])
@pytest.mark.parametrize("family", ["marian-separate", "nllb"])
def test_the_option_changes_training(backbones, family, option, toy_data, tmp_path):
    ends = []
    for more in ({}, option):
        config = toy_config(
            tmp_path, backbones[family], toy_data, dropout=[0.1], overwrite=True, **more
        )
        run("onmt_train", "-config", config)
        ends.append(
            Checkpoint.load(tmp_path / "model_step_4.pt").trained["0.feed_forward.out.weight"]
        )
    assert abs(ends[0] - ends[1]).max() > 1e-4
