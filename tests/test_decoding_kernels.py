"""The kernels of translation, against plain torch on random shapes."""

import math
import os
import random
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from helpers import run, spawn, write_lines
from torch import nn

from onmt_modular.nn.kernels.compiling import kernel
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.modular import CPU
from onmt_modular.nn.output_layer import AllowedPieces, CommonPieces, LogitBonuses, OutputLayer
from onmt_modular.nn.parts import FrozenLinear
from onmt_modular.nn.prepacked import Int8Product
from onmt_modular.weights.architecture import Architecture

pytestmark = pytest.mark.model

SEEDS = range(12)
PLAIN = Architecture(8, 1, 8, 1, 1, True, True, 1e-6, "relu", False, 0.3, 512)


def seeded(seed):
    torch.manual_seed(seed)
    return random.Random(seed)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_int8_product_is_the_float_one_within_its_rounding(seed, threads):
    chance = seeded(seed)
    rows, inputs, outputs = (chance.choice([1, 3, 16, 37, 64, 130, 401]) for _ in range(3))
    weight, bias = torch.randn(outputs, inputs), torch.randn(outputs) if seed % 2 else None
    states = torch.randn(rows, inputs) * torch.logspace(-3, 3, rows)[:, None]
    product = Int8Product(weight, bias)
    errors = product(states) - nn.functional.linear(states, weight, bias)
    assert (errors.abs() < 0.1 * states.norm(dim=1, keepdim=True) + 1e-6).all()
    assert torch.equal(product(states[-1:]), product(states)[-1:])


@pytest.mark.parametrize("active", [0.0, 0.03, 0.5])
def test_skipping_the_zeros_of_a_relu_changes_no_bit(active, threads):
    seeded(0)
    weight, bias, hidden = torch.randn(70, 300), torch.randn(70), torch.rand(45, 300) - 1 + active
    rectified = Int8Product(weight, bias, rectifies=True)(hidden)
    assert torch.equal(rectified, Int8Product(weight, bias)(hidden.relu()))


@pytest.mark.parametrize("size", [0, 1e-24, 1e-10])
def test_a_dead_input_spoils_no_other(size):
    seeded(0)
    weight, states = torch.randn(64, 64), torch.randn(8, 64)
    weight[:, 3] *= size
    exact = states @ weight.T
    assert (Int8Product(weight, None)(states) - exact).norm() < 0.03 * exact.norm()


def test_a_damaged_cache_of_kernels_heals(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def double(number):
        return 2 * number

    assert kernel(double)(2) == 4
    for pattern in ("*.nbi", "*.nbc"):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(b"")
        assert kernel(double)(3) == 6
        loaded = kernel(double)
        assert loaded(4) == 8 and loaded.stats.cache_hits


def test_the_largest_sums_do_not_saturate():
    weight, states = torch.ones(16, 2048), torch.tensor([[1.0], [-1.0]]).expand(2, 2048)
    torch.testing.assert_close(Int8Product(weight, None)(states), states @ weight.T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("seed", SEEDS)
def test_cached_attention_is_plain_torchs_as_sentences_come_and_go(seed, dtype):
    chance = seeded(seed)
    heads, head_width = chance.choice([1, 3, 8]), chance.choice([4, 6, 16, 24, 64])
    inner = heads * head_width
    architecture = replace(
        PLAIN, heads=heads, head_width=head_width, relative_max_distance=9 if seed % 3 else None
    )
    by_distance = torch.randn(heads, 200)
    offsets = torch.randn(9, head_width).to(dtype).float() if seed % 2 else None

    def position_bias(queries, keys):
        return by_distance[None, :, None, torch.tensor(queries) - torch.tensor(keys)]

    layer = nn.Identity()
    fused, plain = caches = [
        KVCache(architecture, position_bias, [layer], dtype, CPU) for _ in "ab"
    ]
    plain.is_fused = False
    for step in range(40):
        if step % 13 == 0:
            lengths = [chance.randint(1, 40) for _ in range(chance.randint(1, 4))]
            source = torch.randn(sum(lengths), 2 * inner)
            for cache in caches:
                cache.add(source, lengths)
        parents = torch.tensor(chance.choices(range(len(fused)), k=chance.randint(1, 20)))
        qkv, found = torch.randn(len(parents), 3 * inner), []
        for cache in caches:
            cache.select(parents)
            cache.advance()
            own = cache.attend_self(layer, qkv, 0.0, offsets)
            found.append((own, cache.attend_source(layer, qkv[:, :inner], 0.0)))
        torch.testing.assert_close(*found, atol=2e-5, rtol=1e-4)


def test_the_cache_reuses_the_slots_of_sentences_that_have_left():
    layer = nn.Identity()
    cache = KVCache(PLAIN, None, [layer], torch.float32, CPU)
    for _ in range(300):
        cache.add(torch.randn(10, 16), [10])
        cache.select(torch.arange(len(cache))[-5:])
        cache.advance()
        cache.attend_self(layer, torch.randn(len(cache), 24), 0.0, None)
    assert len(cache._source.cache(layer)) < 150 and len(cache._target.cache(layer)) < 200
    assert cache._target.slots.shape[1] <= 32


@pytest.mark.parametrize("is_shortlisted", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_likeliest_pieces_are_plain_torchs(seed, precision, is_shortlisted, threads):
    chance = seeded(seed)
    rows, width = chance.choice([1, 5, 70]), chance.choice([6, 32, 50])
    size, k = chance.choice([40, 256, 1031, 40_000]), chance.randint(1, 9)
    bias = torch.randn(size) if seed % 2 else None
    output = FrozenLinear(torch.randn(size, width).bfloat16().float(), bias, precision)
    states = torch.randn(rows, width) * chance.choice([0.1, 1])
    amounts = torch.tensor(chance.choices([-math.inf, 0.0, 3.0, 30.0], k=12))
    bonuses = LogitBonuses(torch.randint(rows, (12,)), torch.randint(size, (12,)), amounts)
    fused, plain = OutputLayer(output), OutputLayer(output)
    plain.is_fused = False
    more = ()
    if is_shortlisted:
        commons = [CommonPieces(np.arange(at, size, 2, dtype=np.int32), output) for at in (0, 1)]
        allowed = [None]
        for at in (0, 1, 0):
            own = sorted(
                chance.sample(range(1 - at, size, 2), chance.randint(0, min(size // 2, 300)))
            )
            allowed.append(AllowedPieces(commons[at], np.array(own, np.int32)))
        more = (fused.shortlists(allowed), torch.randint(len(allowed), (rows,)))
    scores, ids = fused.likeliest(states, k, bonuses, *more)
    every_score, every_id = plain.likeliest(states, size, bonuses, *more)
    by_id = torch.empty(rows, size).scatter_(1, every_id, every_score)
    # The fused layer computes its best pieces again, from weights that are not quantised.
    rounding = 0.1 * float(states.norm(dim=1).max()) if precision == "int8" else 0
    torch.testing.assert_close(scores, every_score[:, :k], atol=1e-4 + rounding, rtol=0)
    torch.testing.assert_close(scores, by_id.gather(1, ids), atol=1e-4 + rounding, rtol=0)
    assert all(len(set(row)) == k for row in ids.tolist())
    exact = nn.functional.linear(states, output.weight, bias)
    exact = exact.index_put_(bonuses[:2], amounts, accumulate=True).gather(1, ids)
    torch.testing.assert_close(scores - scores[:, :1], exact - exact[:, :1], atol=1e-4, rtol=0)
    assert (scores.exp().sum(1) <= 1 + 1e-5).all()


def test_after_compile_kernels_no_default_translation_compiles(tmp_path):
    source = write_lines(tmp_path / "in", ["Open the <b>file</b>.", "It has 3 pages."])
    run("onmt_modular", "compile-kernels")
    command = ("translate", "en-de/it", "-i", source, "--engine", "torch", "--fast")
    logged = spawn("onmt_modular", *command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}).stdout
    assert "data loaded" in logged and "data saved" not in logged
