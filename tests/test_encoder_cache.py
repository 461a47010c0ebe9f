"""The cache of the frozen encoder's outputs."""

import pytest
import torch
from helpers import (
    largest_difference,
    random_examples,
    sample_pairs,
    trans_of,
)

from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.precision import has_onednn
from onmt_modular.text.languages import Direction
from onmt_modular.training.encoder_cache import EncoderCache
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.trans import initial_trans


def test_the_encoder_cache_does_not_change_the_result(train):
    options = {"train_steps": 60, "model_dtype": "fp32", "optim": "sgd", "learning_rate": 0.05}
    ends = [train(str(size), encoder_cache_mb=size, **options) for size in (0, 64)]
    assert largest_difference(*(trans_of(end / "model_step_60.pt") for end in ends)) < 1e-5


def test_the_encoder_cache_keeps_to_its_budget(backbones):
    backbone = Backbone(backbones["t5"])
    model = ModularModel(backbone.weights, initial_trans(backbone.weights, 1, "identity"))
    trainer, encoded = Trainer(model, TrainingOptions(encoder_cache_mb=1), None), []
    model.encoder.layers.register_forward_hook(lambda *call: encoded.append(call[2].nbytes))
    tokenizer = backbone.pipeline(Direction("en", "de")).tokenizer
    batches = [random_examples(tokenizer, [(99, 1)] * 32, seed) for seed in range(4)]
    trainer.evaluate(batches)
    trainer.evaluate(batches)
    assert encoded == [32 * 100 * 32 * 4] * 6  # two of the four fit in a megabyte


@pytest.mark.skipif(not has_onednn(CPU), reason="needs int8 products")
def test_a_real_encoder_gives_a_sentence_the_same_bits_in_any_batch(backbones):
    """A resumed run starts with an empty cache, so it encodes other sentences together."""
    backbone = Backbone(backbones["t5-small"])
    model, tokenizer = (
        ModularModel(backbone.weights, {}, "int8"),
        backbone.tokenizer(Direction("en", "de")),
    )
    lines = [" ".join(source for source, _ in sample_pairs("test")[:n]) for n in (5, 3, 2, 1)]
    sources, cache = (
        [tokenizer.source.ids(tokenizer.source_pieces(s)) for s in lines],
        EncoderCache(model, 0),
    )

    def encoded(batch):
        layout = model.layout(batch)
        return layout.split(cache.encode(batch, layout))

    for source, together in zip(sources, encoded(sources), strict=True):
        assert torch.equal(together, encoded([source])[0])
