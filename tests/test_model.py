"""The torch stack, against `transformers` and against plain autograd."""

import random

import numpy as np
import pyonmttok
import pytest
import torch
import transformers
from helpers import random_examples, random_trans
from onmt.model_builder import build_base_model
from onmt.opts import train_opts
from onmt.utils.parse import ArgumentParser
from torch.nn import functional

from onmt_modular.nn.batch import Batch
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.parts import FrozenLinear
from onmt_modular.nn.precision import has_onednn
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.trans import initial_trans

FAMILIES = ["t5", "t5-gated", "marian", "marian-relu"]
# Lengths far enough apart to fall in several attention groups.
LENGTHS = [(3, 5), (70, 61), (1, 1), (9, 4), (4, 9), (2, 2), (30, 40), (5, 5)]
DEVICES = [CPU] + [torch.device("cuda")] * torch.cuda.is_available()


def load(name):
    backbone = Backbone(name)
    return backbone.weights, backbone.pipeline(Direction("en", "de")).tokenizer


def every_option(parser):
    train_opts(parser)
    for action in parser._actions:
        action.required = False


def oracle_logits(oracle, example):
    source, target = (torch.tensor([ids]) for ids in example)
    return oracle(input_ids=source, decoder_input_ids=target[:, :-1]).logits[0]


def gradients(model, examples):
    batch = Batch(examples, model.device)
    states = model(batch)
    states.backward(FusedLoss(model.output)(states, batch.labels).gradient)
    return {name: p.grad.cpu() for name, p in model.trans.named_parameters()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("family", [*FAMILIES, "t5-small"])
def test_logits_at_step_0_are_the_backbones(backbones, family, layers, device):
    weights, tokenizer = load(backbones[family])
    examples = random_examples(tokenizer, LENGTHS)
    assert len(Batch(examples, CPU).source_layout.groups) > 1
    model = ModularModel(weights, initial_trans(weights, layers, "identity"), device=device)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbones[family]).eval()
    for example, logits in zip(examples, model.logits(examples), strict=True):
        assert (logits.cpu() - oracle_logits(oracle, example)).abs().max() < 1e-3


@pytest.mark.parametrize("layer", [0, -1])
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_cross_attention_is_that_of_transformers(backbones, family, layer):
    weights, tokenizer = load(backbones[family])
    examples = random_examples(tokenizer, LENGTHS)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        backbones[family], attn_implementation="eager"
    ).eval()
    model, ran = ModularModel(weights, {}).eval(), []
    model.decoder.layers[layer]["feed_forward"].register_forward_hook(lambda *_: ran.append(1))
    for example, found in zip(examples, model.cross_attention(examples, layer), strict=True):
        source, target = (torch.tensor([ids]) for ids in example)
        result = oracle(input_ids=source, decoder_input_ids=target[:, :-1], output_attentions=True)
        wanted = result.cross_attentions[layer][0].mean(0)
        torch.testing.assert_close(found, wanted, atol=1e-5, rtol=1e-4)
    assert not ran


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_model_without_its_module_is_the_backbone_and_shares_its_weights(backbones, family):
    weights, tokenizer = load(backbones[family])
    examples = random_examples(tokenizer, LENGTHS)
    model = ModularModel(weights, random_trans(weights)).eval()
    before, bare = model.logits(examples), model.with_module({})
    wanted = ModularModel(weights, {}).eval().logits(examples)
    torch.testing.assert_close(bare.logits(examples), wanted, atol=1e-4, rtol=0)
    torch.testing.assert_close(model.logits(examples), before, atol=0, rtol=0)
    assert not torch.allclose(before[0], wanted[0], atol=1e-3)
    assert (bare.encoder, bare.decoder, bare.output) == (model.encoder, model.decoder, model.output)


def test_dropout_acts_where_opennmts_does(backbones, monkeypatch):
    weights, tokenizer = load(backbones["marian"])
    shape, inner = (
        weights.architecture,
        len(weights.arrays["encoder.layers.0.feed_forward.inner.weight"]),
    )
    ours, theirs = [], []
    attend = functional.scaled_dot_product_attention

    def mask(like, rate, *_):
        ours.append((rate, like.shape[-1]))
        return torch.ones_like(like)

    def attention(queries, keys, values, bias, rate, **named):
        ours.append((rate, keys.shape[2]))
        return attend(queries, keys, values, bias, **named)

    def dropout(states, rate, *_):
        theirs.append((rate, states.shape[-1]))
        return states

    ((source, target),) = random_examples(tokenizer, [(4, 6)])
    with monkeypatch.context() as patch:
        patch.setattr("onmt_modular.nn.layers.dropout_mask", mask)
        patch.setattr("onmt_modular.nn.stack.dropout_mask", mask)
        patch.setattr(functional, "scaled_dot_product_attention", attention)
        model = ModularModel(weights, {}, dropout=0.1, attention_dropout=0.2, train_backbone=True)
        model.logits([(source, target)])

    opt = ArgumentParser.defaults(every_option)
    vars(opt).update(encoder_type="transformer", decoder_type="transformer", heads=shape.heads)
    vars(opt).update(enc_layers=shape.encoder_layers, dec_layers=shape.decoder_layers)
    vars(opt).update(hidden_size=shape.width, word_vec_size=shape.width, transformer_ff=inner)
    vars(opt).update(dropout=[0.1], attention_dropout=[0.2], self_attn_type="scaled-dot")
    ArgumentParser.update_model_opts(opt)
    vocab = pyonmttok.build_vocab_from_tokens(["<blank>", *map(str, range(1000))])
    stock = build_base_model(opt, {"src": vocab, "tgt": vocab})

    def stock_attention(queries, keys, values, mask, rate, **named):
        theirs.append((rate, keys.shape[2]))
        return attend(queries, keys, values, mask, **named)

    monkeypatch.setattr(functional, "dropout", dropout)
    monkeypatch.setattr(functional, "scaled_dot_product_attention", stock_attention)
    ids = [torch.full((1, len(side), 1), 5) for side in (source, target)]
    stock(*ids, torch.tensor([len(source)]))
    # The tiny model's decoder has a feed-forward width of its own.
    other = len(weights.arrays["decoder.layers.0.feed_forward.inner.weight"])
    assert [(rate, inner if size == other else size) for rate, size in ours] == theirs
    assert (0.1, inner) in theirs


def test_trans_gradients_are_those_of_a_deeper_t5(backbones):
    weights, tokenizer = load(backbones["t5"])
    trans, examples = random_trans(weights), random_examples(tokenizer, LENGTHS)
    oracle = transformers.T5ForConditionalGeneration.from_pretrained(backbones["t5"], num_layers=3)
    attention, feed_forward = oracle.eval().encoder.block[2].layer
    inner = attention.SelfAttention
    theirs = {
        "0.self_attention.norm.weight": [attention.layer_norm],
        "0.self_attention.qkv.weight": [inner.q, inner.k, inner.v],
        "0.self_attention.out.weight": [inner.o],
        "0.feed_forward.norm.weight": [feed_forward.layer_norm],
        "0.feed_forward.inner.weight": [feed_forward.DenseReluDense.wi],
        "0.feed_forward.out.weight": [feed_forward.DenseReluDense.wo],
    }
    for name, modules in theirs.items():
        for module, part in zip(modules, np.split(trans[name], len(modules)), strict=True):
            module.weight.data = torch.tensor(part)
    for example in examples:
        labels = torch.tensor(example[1][1:])
        functional.cross_entropy(oracle_logits(oracle, example), labels, reduction="sum").backward()
    ours = gradients(ModularModel(weights, trans), examples)
    assert ours.keys() == theirs.keys()
    for name, modules in theirs.items():
        expected = torch.cat([module.weight.grad for module in modules])
        torch.testing.assert_close(ours[name], expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("with_shortlist", [False, True])
def test_fused_loss_is_plain_cross_entropy(smoothing, with_shortlist):
    torch.manual_seed(0)
    weight, bias = torch.randn(20000, 16), torch.randn(20000)
    states = torch.randn(301, 16, requires_grad=True)
    labels = torch.randint(20000, (301,))
    labels[:50] = functional.linear(states, weight, bias).argmax(1)[:50]
    shortlist = torch.arange(0, 20000, 2) if with_shortlist else None
    fused = FusedLoss(FrozenLinear(weight, bias, "fp32"), smoothing, shortlist)(states, labels)
    plain = correct = 0
    for logits, label in zip(functional.linear(states, weight, bias), labels, strict=True):
        if with_shortlist and label % 2 == 0:
            logits, label = logits[::2], label // 2
        plain += functional.cross_entropy(logits, label).item()
        correct += int(logits.argmax() == label)
        smoothed = functional.cross_entropy(logits, label, label_smoothing=smoothing)
        smoothed.backward(retain_graph=True)
    assert fused.cross_entropy.item() == pytest.approx(plain, rel=1e-5)
    assert fused.correct == correct >= 50
    torch.testing.assert_close(fused.gradient, states.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_low_precision_keeps_the_gradients_direction(backbones, precision):
    if precision == "int8" and not has_onednn(CPU):
        pytest.skip("needs AVX2")
    weights, tokenizer = load(backbones["t5-small"])
    pairs = [
        ("Open the hive slowly.", "Die Beute wird langsam geöffnet."),
        ("The colony needs a new queen.", "Das Volk braucht eine neue Königin."),
    ]
    examples = [
        tokenizer.example(tokenizer.source_pieces(source), tokenizer.target_pieces(target))
        for source, target in pairs
    ]
    trans = initial_trans(weights, 1, "identity")
    exact, rounded = (
        gradients(ModularModel(weights, trans, p), examples) for p in ("fp32", precision)
    )
    for name in ("0.self_attention.out.weight", "0.feed_forward.out.weight"):
        assert torch.cosine_similarity(exact[name].flatten(), rounded[name].flatten(), 0) > 0.98


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_hypotheses_that_branch_and_end_at_random_each_see_their_own_past(backbones, family):
    weights, tokenizer = load(backbones[family])
    model, chance = ModularModel(weights, {}).eval(), random.Random(0)
    sources = [source for source, _ in random_examples(tokenizer, [(9, 1), (8, 1), (7, 1)])]
    layout = model.layout(sources)
    context = model.new_cache()
    context.add(model.transfer(model.encode(sources, layout), layout), layout.lengths)
    hypotheses = [(source, []) for source in sources]
    for step in range(40):
        parents = []
        for source in sources[: 3 - step // 15]:
            own = [at for at, (each, _) in enumerate(hypotheses) if each is source]
            parents += chance.choices(own, k=chance.randint(1, 4))
        context.select(torch.as_tensor(parents))
        hypotheses = [hypotheses[at] for at in parents]
        hypotheses = [(source, [*ids, chance.randrange(3, 150)]) for source, ids in hypotheses]
        last = torch.tensor([ids[-1] for _, ids in hypotheses])
        found = model.output(model.decode_step(last, context))
        wanted = model.logits([(source, [*ids, 0]) for source, ids in hypotheses])
        torch.testing.assert_close(
            found, torch.stack([w[-1] for w in wanted]), atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_cached_decoding_is_full_decoding(backbones, family):
    weights, tokenizer = load(backbones[family])
    model = ModularModel(weights, random_trans(weights)).eval().requires_grad_(False)
    examples = random_examples(tokenizer, [(9, 6), (5, 6), (2, 6)])
    sources, expected = [source for source, _ in examples], model.logits(examples)
    layout = model.layout(sources)
    context = model.new_cache()
    context.add(model.transfer(model.encode(sources, layout), layout), layout.lengths)
    owners = torch.arange(3)
    # Tile as a beam does, drop a sentence, then a single hypothesis, as sampling does.
    selections = {0: [0, 0, 1, 1, 2, 2], 2: [1, 0, 5, 4], 4: [0, 2, 3]}
    for step in range(7):
        chosen = torch.tensor(selections.get(step, range(len(owners))))
        context.select(chosen)
        owners = owners[chosen]
        ids = torch.tensor([examples[owner][1][step] for owner in owners])
        found = model.output(model.decode_step(ids, context))
        wanted = torch.stack([expected[owner][step] for owner in owners])
        torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
