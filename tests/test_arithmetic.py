"""int8 and bf16, which differ from one kind of CPU to another."""

import json
import os
from pathlib import Path

import ctranslate2
import numpy as np
import pytest
import torch
from helpers import PLAIN, sample_pairs, spawn

from onmt_modular.export.composing import composed_folder
from onmt_modular.nn.modular import CPU
from onmt_modular.nn.precision import best_precision, has_cpu_bf16, has_onednn
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.run import own_precision
from onmt_modular.weights.stored.export_folder import ExportDescription
from onmt_modular.zoo.catalog import ZooCatalog

# The libraries read these once, so each case needs a process of its own.
LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY")
PRODUCTS = """
import json, torch
from onmt_modular.nn.precision import best_precision, float_precision
from onmt_modular.nn.prepacked import prepacked_product

torch.manual_seed(0)
best = best_precision(torch.device("cpu"))
errors = {best: [], float_precision(best): []}
# Operands that are all at their largest are the first to saturate.
for make in (torch.randn, torch.ones, lambda *shape: torch.randn(shape).sign()):
    weight, bias, rows = make(48, 256), make(48), make(33, 256)
    exact = rows @ weight.T + bias
    for precision, own in errors.items():
        found = prepacked_product(weight, bias, precision)(rows)
        own.append(float((found - exact).norm() / exact.norm()))
print(json.dumps(errors))
"""


def precisions_under(**limits):
    """What a new process chooses for frozen weights and for others. Its products must be right."""
    unlimited = {name: value for name, value in os.environ.items() if name not in LIMITS}
    errors = json.loads(spawn("python", "-c", PRODUCTS, env=unlimited | limits).stdout)
    for precision, own in errors.items():
        assert max(own) < {"fp32": 1e-5, "bf16": 0.005, "int8": 0.02}[precision]
    return list(errors)


@pytest.mark.skipif(not has_onednn(CPU), reason="needs AVX2")
@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (
            {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"},
            ["int8", "fp32"],
        ),  # where oneDNN emulates bf16
        ({"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"}, ["int8", "fp32"]),
        ({"ONEDNN_MAX_CPU_ISA": "AVX2"}, ["int8", "fp32"]),
        ({"ATEN_CPU_CAPABILITY": "avx2"}, ["int8", "fp32"]),
        ({"ATEN_CPU_CAPABILITY": "default"}, ["fp32"]),
    ],
)
def test_precision_follows_what_the_libraries_may_use(limits, expected):
    assert precisions_under(**limits) == expected


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_without_limits_bf16_is_chosen_where_the_cpu_has_it():
    flags = Path("/proc/cpuinfo").read_text().split()
    precisions = precisions_under()
    assert (precisions[-1] == "bf16") == ("avx512_bf16" in flags)
    assert (precisions[0] == "int8") == ("avx2" in flags and "amx_bf16" not in flags)


@pytest.mark.skipif(not has_onednn(CPU), reason="needs AVX2")
@pytest.mark.parametrize(("has_amx", "frozen"), [(False, "int8"), (True, "bf16")])
def test_with_bf16_a_whole_model_takes_it_and_trans_only_with_amx(has_amx, frozen, monkeypatch):
    monkeypatch.setattr("onmt_modular.nn.precision.has_cpu_bf16", lambda: True)
    features = {"amx-bf16": has_amx}
    monkeypatch.setattr("onmt_modular.nn.precision.get_host_cpu_features", lambda: features)
    assert own_precision(TrainingOptions(), CPU) == frozen
    assert own_precision(TrainingOptions(train_backbone=True), CPU) == "bf16"


@pytest.mark.parametrize("capability", ["DEFAULT", "NO AVX", "SVE256"])
def test_other_architectures_use_float32(capability, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr("onmt_modular.nn.precision.has_cpu_bf16", has_cpu_bf16.__wrapped__)
    assert best_precision(CPU) == "fp32"


def engine_and_tokenizer(model, quantization):
    folder = composed_folder(model, ZooCatalog(), quantization)
    tokenizer = ExportDescription.load(folder).pipeline(folder).tokenizer
    return ctranslate2.Translator(str(folder)), tokenizer


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("en-de/base", PLAIN),
        ("en-de/base", "Austria is a small country."),
        ("en-de/law", "This Regulation shall enter into force on the day of its publication."),
        ("de-en/general", "Das Haus ist klein."),
    ],
)
def test_lines_whose_exact_translation_is_expected_are_far_from_a_tie(model, line):
    engine, tokenizer = engine_and_tokenizer(model, "float32")
    search = {"beam_size": 8, "num_hypotheses": 2, "length_penalty": 0, "return_scores": True}
    [result] = engine.translate_batch([tokenizer.source_pieces(line)], **search)
    assert result.scores[0] - result.scores[1] > 1  # nats


def test_int8_scores_real_text_about_as_float32_does():
    scores = []
    for quantization in ("float32", "int8"):
        engine, tokenizer = engine_and_tokenizer("en-de/base", quantization)
        pairs = sample_pairs("test")[:20]
        results = engine.score_batch(
            [tokenizer.source_pieces(source) for source, _ in pairs],
            [tokenizer.target_pieces(target) for _, target in pairs],
        )
        scores.append(np.concatenate([result.log_probs for result in results]))
    assert 0 < np.abs(scores[0] - scores[1]).mean() < 0.15  # nats a piece
