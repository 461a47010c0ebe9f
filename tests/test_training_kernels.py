"""The CPU kernels of training, against plain torch on random shapes."""

import math
import random
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.nn import functional

from onmt_modular.nn import loss, sparse, unpadded
from onmt_modular.nn.attention import PackedContext
from onmt_modular.nn.kernels import threads
from onmt_modular.nn.layout import Layout
from onmt_modular.nn.parts import FrozenLinear, Norm, Parts, TrainedLinear
from onmt_modular.weights.architecture import Architecture

CPU = torch.device("cpu")
SHAPE = Architecture(32, 2, 16, 1, 1, True, True, 1e-6, "relu", False, 0.3, 512)
TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2e-2}


def assert_close(found, wanted, dtype=torch.float32):
    for own, plain in zip(found, wanted, strict=True):
        scale = TOLERANCE[dtype] * float(plain.detach().abs().max())
        torch.testing.assert_close(own.float(), plain.float(), atol=scale + 1e-6, rtol=0)


def with_gradients(result, inputs):
    direction = torch.randn(result.shape, generator=torch.Generator().manual_seed(0))
    return result, *torch.autograd.grad(result, inputs, direction.to(result.dtype))


@contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def random_layout(chance, sentences):
    lengths = [chance.choice([1, 16, 17, chance.randint(1, 90)]) for _ in range(sentences)]
    return Layout(lengths, [0, sentences], CPU)


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
@pytest.mark.parametrize(
    ("seed", "rate", "dtype"),
    [(0, 0, torch.float32), (1, 0.3, torch.float32), (2, 0.1, torch.bfloat16)],
)
def test_unpadded_attention_is_plain_attention(kind, seed, rate, dtype):
    torch.manual_seed(seed)
    chance = random.Random(f"{kind} {seed}")
    shape = replace(SHAPE, heads=chance.randint(1, 3), head_width=chance.choice([16, 48, 64]))
    inner, table = shape.heads * shape.head_width, torch.randn(shape.heads, 500)

    def bias(queries, keys):
        distances = torch.tensor(keys) - torch.tensor(queries)[:, None]
        hidden = (distances > 0) & (kind == "decoder")
        return table[:, distances].masked_fill(hidden, -math.inf)[None] * (kind != "cross")

    layout = random_layout(chance, 6)
    source = random_layout(chance, 6) if kind == "cross" else layout
    sizes = [(layout.rows, inner), (source.rows, 2 * inner)]
    sizes = sizes if kind == "cross" else [(layout.rows, 3 * inner)]
    inputs = [torch.randn(size).to(dtype).requires_grad_() for size in sizes]
    attention = unpadded.UnpaddedAttention(shape, layout, source, None if kind == "cross" else bias)
    with torch.random.fork_rng():
        mask, starts = unpadded.mask_slices((source.rows, shape.heads), layout.longest + 16, rate)
    found = attention(inputs[0], inputs[1] if kind == "cross" else None, rate)

    def heads(rows):
        return rows.float().unflatten(1, (shape.heads, -1)).transpose(0, 1)

    wanted = []
    sides = layout.split(inputs[0][:, :inner]), source.split(inputs[-1][:, -2 * inner :])
    for queries, memory, own_starts in zip(*sides, source.split(starts), strict=True):
        keys, values = map(heads, memory.chunk(2, 1))
        scores = heads(queries) @ keys.mT * shape.attention_scale
        weights = (scores + bias(range(len(queries)), range(len(memory)))[0]).softmax(2)
        weights = weights * mask[own_starts.T[:, None] + torch.arange(len(queries))[:, None]]
        wanted.append((weights @ values).transpose(0, 1).flatten(1))
    assert_close(with_gradients(found, inputs), with_gradients(layout.join(wanted), inputs), dtype)


@pytest.mark.parametrize("has_openmp", [True, False])
def test_the_number_of_threads_changes_no_bit(has_openmp, monkeypatch):
    if not has_openmp:
        monkeypatch.setattr(threads, "_openmp_parallel", lambda: 0)
    layout = random_layout(random.Random(0), 40)
    qkv = torch.randn(layout.rows, 96, requires_grad=True)
    results = []
    for count in (1, 3):
        with torch_threads(count):
            mixed = unpadded.UnpaddedAttention(SHAPE, layout, layout)(qkv, None, 0)
            results.append(with_gradients(mixed, qkv))
    torch.testing.assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize("relative", [False, True])
def test_a_context_attends_alike_with_and_without_padding(relative, monkeypatch):
    shape = replace(SHAPE, relative_max_distance=128 if relative else None)
    table, masks = torch.randn(2, 200) * relative, []
    layout, source = (Layout(lengths, [0, 2, 4], CPU) for lengths in ([40, 9, 5, 5], [7, 30, 3, 3]))
    qkv, memory = torch.randn(layout.rows, 96), torch.randn(source.rows, 64)
    plain_attention = functional.scaled_dot_product_attention

    def attention(queries, keys, values, mask, *others, **named):
        masks.append(None if mask is None else mask.dtype)
        return plain_attention(queries, keys, values, mask, *others, **named)

    def bias(queries, keys, causal):
        distances = torch.tensor(keys) - torch.tensor(queries)[:, None]
        return table[:, distances].masked_fill((distances > 0) & causal, -math.inf)[None]

    def results():
        encoder = PackedContext(shape, layout, partial(bias, causal=False))
        decoder = PackedContext(shape, layout, partial(bias, causal=True), (source, memory))
        own = [context.attend_self(None, qkv, 0, None) for context in (encoder, decoder)]
        return [*own, decoder.attend_source(torch.clone, qkv[:, :32], 0)]

    monkeypatch.setattr(functional, "scaled_dot_product_attention", attention)
    found = results()
    monkeypatch.setattr("onmt_modular.nn.attention.can_attend_unpadded", lambda *_: False)
    assert_close(found, results())
    # On a GPU, any mask rules out flash attention.
    of_self = [torch.float32] * 4 if relative else [torch.bool, None, None, None]
    assert masks == [*of_self, torch.bool, None]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("rms", [False, True])
def test_a_fused_norm_is_the_plain_one(rms, dtype, monkeypatch):
    chance = random.Random(f"{rms} {dtype}")
    torch.manual_seed(0)
    width, names = 16 * chance.randint(1, 9), ["weight"] if rms else ["weight", "bias"]
    arrays = {name: torch.randn(width).numpy() for name in names}
    norm = Norm(Parts(replace(SHAPE, rms_norm=rms), arrays, "fp32", CPU, trained=True))
    rows = (torch.randn(chance.randint(17, 99), width) * 3 + 10).requires_grad_()

    def results():
        residual, normalized = norm.with_residual(rows, dtype)
        assert normalized.dtype == dtype
        both = with_gradients(residual.sin() + normalized, [rows, *norm.parameters()])
        return [*both, *with_gradients(norm(rows), rows)]

    found = results()
    monkeypatch.setattr("onmt_modular.nn.parts.can_fuse_norm", lambda _: False)
    assert_close(found, results(), dtype)


@pytest.mark.parametrize(
    ("kind", "precision", "dropout"),
    [(TrainedLinear, "fp32", 0), (TrainedLinear, "bf16", 0.5), (FrozenLinear, "fp32", 0.5)],
)
def test_a_sparse_feed_forward_is_the_dense_one(kind, precision, dropout, monkeypatch):
    chance = random.Random(f"{precision} {dropout}")
    torch.manual_seed(0)
    rows, width, units = (
        chance.randint(20, 70),
        16 * chance.randint(1, 3),
        16 * chance.randint(9, 30),
    )
    shapes = [(rows, width), (units, width), (units,), (width, units), (width,)]
    states, *weights = tensors = [torch.randn(shape) for shape in shapes]
    weights[1] -= 8
    states[5] = 0  # a row with no active unit
    inputs = [each.requires_grad_() for each in (tensors if kind is TrainedLinear else [states])]
    inner, out = kind(*weights[:2], precision), kind(*weights[2:], precision)
    hidden = inner(states).relu()
    mask = functional.dropout(torch.ones(hidden.shape), dropout)
    monkeypatch.setattr(sparse, "dropout_mask", lambda *_: mask[hidden > 0])
    results = sparse.relu_feed_forward(states, inner, out, dropout), out(hidden * mask)
    assert_close(*(with_gradients(result, inputs) for result in results), hidden.dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_fused_exponentials_are_the_plain_ones(dtype):
    torch.manual_seed(0)
    logits, labels = (torch.randn(32, 320) * 30 - 200).to(dtype), torch.randint(301, (27,))
    logits[:, 301:] = 0
    labels[:5] = logits[:5, :301].argmax(1)
    found, wanted = (
        [each[:27] for each in function(logits.clone(), 301, labels, dtype)]
        for function in (loss._fused_exponentials, loss._exponentials)
    )
    assert_close(found, wanted, dtype)
    assert found[1][:5].tolist() == [[0]] * 5
