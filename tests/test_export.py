import json
import shutil
from dataclasses import replace

import ctranslate2
import numpy as np
import pytest
from helpers import lines_of, random_examples, random_trans, refusal, run

from onmt_modular import ModularError, Translator
from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.export import folder as exporter
from onmt_modular.export.folder import export_module
from onmt_modular.export.spec import write_model
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.stored.checkpoint import Checkpoint


def module_on(name, layers=2):
    backbone = Backbone(name)
    trans = random_trans(backbone.weights, layers)
    return TransModule(backbone.reference, Direction("en", "de"), trans), backbone


@pytest.mark.parametrize("family", ["t5", "t5-gated", "marian", "marian-relu", "t5-small"])
def test_plain_ctranslate2_scores_match_torch(backbones, family, tmp_path):
    module, backbone = module_on(backbones[family])
    exporter.export_module(module, backbone, tmp_path / "out", "float32")
    tokenizer = backbone.pipeline(module.direction).tokenizer
    examples = random_examples(tokenizer, [(4, 6), (50, 45), (1, 1)])
    sources = [[tokenizer.vocabulary[at] for at in source] for source, _ in examples]
    targets = [[tokenizer.vocabulary[at] for at in target[1:-1]] for _, target in examples]
    results = ctranslate2.Translator(str(tmp_path / "out")).score_batch(sources, targets)
    logits = ModularModel(backbone.weights, module.trans).logits(examples)
    for result, rows, (_, target) in zip(results, logits, examples, strict=True):
        expected = rows.log_softmax(1)[range(len(rows)), target[1:]].tolist()
        assert result.log_probs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("quantization", ["int8", "float16", "bfloat16", "int8_float16"])
def test_quantising_leaves_the_backbone_as_it_was(backbones, quantization, tmp_path):
    module, backbone = module_on(backbones["marian"])
    exporter.export_module(module, backbone, tmp_path / "out", quantization)
    del backbone.reference
    assert backbone.reference == module.backbone
    assert len(Translator(tmp_path / "out").translate(["red cat"])) == 1


def test_an_export_that_differs_is_not_put_in_place(backbones, tmp_path, monkeypatch):
    module, backbone = module_on(backbones["marian"])
    exporter.export_module(module, backbone, tmp_path / "out")
    before = (tmp_path / "out/model.bin").read_bytes()

    def with_wrong_activation(weights, *rest):
        wrong = replace(weights.architecture, activation="gelu")
        write_model(replace(weights, architecture=wrong), *rest)

    monkeypatch.setattr(exporter, "write_model", with_wrong_activation)
    with pytest.raises(ModularError, match="differs from the torch model"):
        exporter.export_module(module, backbone, tmp_path / "out")
    assert (tmp_path / "out/model.bin").read_bytes() == before
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_an_export_never_removes_the_users_files(checkpoint, tmp_path):
    run("onmt_modular", "export", checkpoint, "-o", tmp_path)
    run("onmt_modular", "export", checkpoint, "-o", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds notes.txt" in refusal("onmt_modular", "export", checkpoint, "-o", tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_release_model_exports_a_folder_that_stands_alone(checkpoint, toy_data, tmp_path):
    run("onmt_release_model", "-m", checkpoint, "-o", tmp_path / "a", "--format", "ctranslate2")
    moved, lines = shutil.move(tmp_path / "a", tmp_path / "b"), lines_of(toy_data / "test.src")
    expected = Translator(checkpoint, quantization="float32").translate(lines)
    assert Translator(moved).translate(lines) == expected


def test_release_model_drops_the_optimizer(checkpoint, tmp_path):
    run("onmt_release_model", "-m", checkpoint, "-o", tmp_path / "small.pt")
    assert Checkpoint.load(tmp_path / "small.pt").state is None


def test_a_newer_export_is_refused(checkpoint, tmp_path):
    run("onmt_modular", "export", checkpoint, "-o", tmp_path)
    path = tmp_path / "onmt_modular.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    assert "format version 99" in refusal("onmt_modular", "translate", tmp_path)


@pytest.mark.parametrize("family", ["t5", "marian", "marian-separate", "bart", "mbart-25", "nllb"])
def test_a_shortlist_gives_a_batch_the_same_result_after_any_other(backbones, family, tmp_path):
    backbone, direction = Backbone(backbones[family]), Direction("en", "de")
    tokenizer, lines = backbone.tokenizer(direction), ["red", "blue dog sleeps here", "green bird"]
    ids = [tokenizer.source.ids(tokenizer.source.segmenter.split(line))[-1] for line in lines]
    links = [(source, target) for n, source in enumerate(ids) for target in range(9, 9 + 20 * n)]
    shortlist = Shortlist(np.arange(60, 70, dtype=np.int32), np.array(sorted(links), np.int32).T)
    module = TransModule(backbone.reference, direction, {})
    export_module(module, backbone, tmp_path / "out", "float32", shortlist=shortlist)

    def pieces(model, line):
        return model.search([tuple(tokenizer.source_pieces(line))])

    def fresh():
        return CTranslate2Engine(tmp_path / "out", "cpu", threads=1, fast=True, beam=2)

    used = fresh()
    assert [pieces(used, line) for line in lines] == [pieces(fresh(), line) for line in lines]


@pytest.mark.parametrize("quantization", ["float16", "int8_float16"])
def test_activations_that_overflow_float16_are_refused(backbones, quantization, tmp_path):
    module, backbone = module_on(backbones["t5"])
    for name in ("inner", "out"):  # each matrix fits in float16, and their product does not
        weight = module.trans[f"0.feed_forward.{name}.weight"]
        weight *= 1000 / np.abs(weight).max()
    with pytest.raises(ModularError, match=r"activations reach .* bfloat16"):
        export_module(module, backbone, tmp_path / "out", quantization)
    assert not list(tmp_path.iterdir())
    export_module(module, backbone, tmp_path / "out", quantization.replace("float", "bfloat"))


def test_a_weight_that_overflows_float16_is_refused_though_no_probe_reads_it(backbones, tmp_path):
    module, backbone = module_on(backbones["t5-gated"])
    backbone.weights.arrays["encoder.embedding"][-1, 0] = -1e5
    with pytest.raises(ModularError, match="embedding reach 100,000"):
        export_module(module, backbone, tmp_path / "out", "float16")


@pytest.mark.parametrize("quantization", ["float16", "bfloat16", "int8_float16", "int8_bfloat16"])
def test_activations_that_16_bits_round_too_coarsely_are_refused(backbones, quantization, tmp_path):
    module, backbone = module_on(backbones["marian"])
    # Both types hold this bias exactly, and a softmax ignores it, but it swamps the logits.
    backbone.weights.arrays["output.bias"][:] = 8192
    with pytest.raises(ModularError, match="float16 export differs"):
        export_module(module, backbone, tmp_path / "out", quantization)


@pytest.mark.parametrize(("quantization", "error"), [("float16", 0.02), ("bfloat16", 0.1)])
def test_16_bits_are_held_to_more_than_int8(backbones, quantization, error, tmp_path):
    module, backbone = module_on(backbones["marian"])
    probes = export_module(module, backbone, tmp_path / "half", quantization)
    off = replace(probes, scores=[score * (1 + error) for score in probes.scores])
    export_module(module, backbone, tmp_path / "int8", "int8", probes=off)
    with pytest.raises(ModularError, match="differs from the torch model"):
        off.check(tmp_path / "half", quantization)
