"""Which engine translates a job, and what the torch engine keeps in memory."""

import gc
import os
import random
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers import ROOT, WORDS, lines_of, refusal, run, sample_pairs, write_lines

from onmt_modular import ModularError, Translator, export_model
from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.engines.torch_search import TorchEngine
from onmt_modular.nn.modular import ModularModel
from onmt_modular.translation import engine_choice
from onmt_modular.translation.lines import LINES_AT_ONCE, in_parts
from onmt_modular.weights.stored.checkpoint import Checkpoint

SHORT = ["red cat", "blue dog"]
BULK = [" ".join(random.Random(seed).choices(WORDS, k=6)) for seed in range(12)]
EXACT = {"quantization": "float32", "prune": False, "threads": 1, "checks": False}


@pytest.fixture
def used(monkeypatch):
    """The engines of the searches so far."""
    monkeypatch.setattr(engine_choice, "_BULK_CHARACTERS_PER_CORE", 100)
    monkeypatch.setattr(engine_choice, "_has_fast_torch", lambda: True)
    names = []
    for name, engine in (("ct2", CTranslate2Engine), ("torch", TorchEngine)):

        def search(*arguments, name=name, search=engine.search):
            names.append(name)
            return search(*arguments)

        monkeypatch.setattr(engine, "search", search)
    return names


def test_auto_takes_torch_for_bulk_work_and_exports_nothing_for_it(checkpoint, used, empty_cache):
    translator = Translator(checkpoint, **EXACT)
    found = translator.translate(BULK)
    assert used == ["torch"] and not list(empty_cache.rglob("model.bin"))
    assert translator.translate(BULK[:1] * 50) == found[:1] * 50 and used[1:] == ["ct2"]
    assert Translator(checkpoint, engine="ct2", **EXACT).translate(BULK) == found
    Translator(checkpoint, serving=True, **EXACT).translate(SHORT)
    assert used[2:] == ["ct2", "torch"]


def test_auto_leaves_to_ctranslate2_what_torch_cannot_run(checkpoint, used, tmp_path, monkeypatch):
    export_model(checkpoint, tmp_path / "export")
    Translator(tmp_path / "export", threads=1, checks=False).translate(BULK)
    Translator(checkpoint, quantization="int8_float16", threads=1, checks=False).translate(BULK)
    monkeypatch.setattr(engine_choice, "_has_fast_torch", lambda: False)
    Translator(checkpoint, **EXACT).translate(BULK)
    assert used == ["ct2"] * 3
    with pytest.raises(ModularError, match="only the engine ct2 reads"):
        Translator(tmp_path / "export", engine="torch")
    with pytest.raises(ModularError, match="has no int16"):
        Translator(checkpoint, engine="torch", quantization="int16")
    with pytest.raises(ModularError, match="one of auto, ct2, torch"):
        Translator(checkpoint, engine="onnx")
    source = write_lines(tmp_path / "in", SHORT)
    command = ("onmt_modular", "translate", checkpoint, "-i", source, "--engine", "torch")
    assert "needs a shortlist" in refusal(*command, "--fast")


@pytest.mark.parametrize("is_composed", [False, True])
@pytest.mark.parametrize("change", [os.remove, lambda path: path.write_bytes(b"other")])
def test_a_loaded_model_stays_as_it_was_for_jobs_of_any_size(
    checkpoint, used, tmp_path, empty_cache, change, is_composed
):
    model = shutil.copy(checkpoint, tmp_path / "model.pt")
    if is_composed:
        Translator(model, engine="ct2", **EXACT)
    translator = Translator(model, **EXACT)
    change(model)
    expected = Translator(checkpoint, engine="torch", **EXACT).translate(BULK + SHORT)
    assert translator.translate(BULK) + translator.translate(SHORT) == expected


def test_bulk_work_needs_no_backbone_once_the_model_is_composed(
    train, backbones, used, tmp_path, empty_cache
):
    backbone = shutil.copytree(backbones["t5"], tmp_path / "backbone")
    (model,) = train(backbone=str(backbone), train_steps=1).glob("*.pt")
    expected = Translator(model, engine="ct2", **EXACT).translate(BULK)
    shutil.rmtree(backbone)
    assert Translator(model, **EXACT).translate(BULK) == expected
    with pytest.raises(ModularError, match="If it has moved"):
        Translator(model, engine="torch", **EXACT)


def test_modules_share_one_backbone_whose_float32_weights_are_let_go(monkeypatch, empty_cache):
    built, arrays, build = [], [], ModularModel.__init__

    def counted(model, weights, *arguments):
        built.append(model)
        arrays.extend(weakref.ref(each) for each in weights.arrays.values())
        build(model, weights, *arguments)

    monkeypatch.setattr(ModularModel, "__init__", counted)
    translator = Translator(None, engine="torch", keep_loaded=1)
    for name in ("base", "law", "medical", "it"):
        assert translator.translate(["The house is small."], f"en-de/{name}") == [
            "Das Haus ist klein."
        ]
    gc.collect()
    assert len(built) == 1 and not any(array() is not None for array in arrays)
    assert not list(empty_cache.rglob("model.bin"))


def test_the_same_weights_under_two_names_and_a_whole_model_are_held_once(
    checkpoint, backbones, tmp_path, monkeypatch
):
    arrays, build = [], ModularModel.__init__

    def watched(model, weights, *arguments):
        arrays.append(weakref.ref(weights.arrays["decoder.layers.0.feed_forward.out.weight"]))
        build(model, weights, *arguments)

    monkeypatch.setattr(ModularModel, "__init__", watched)
    module = Checkpoint.load(checkpoint).module
    moved = replace(module.backbone, name=str(shutil.copytree(backbones["t5"], tmp_path / "t5")))
    Checkpoint(replace(module, backbone=moved)).save(tmp_path / "moved.pt")
    translator = Translator(None, engine="torch", checks=False)
    assert translator.translate(BULK, checkpoint) == translator.translate(
        BULK, tmp_path / "moved.pt"
    )
    translator.use(ROOT / "tests/stored/1/whole.pt")
    gc.collect()
    assert [array() for array in arrays] == [None, None]


def test_a_module_with_a_nan_is_refused_by_name(checkpoint, tmp_path):
    module = Checkpoint.load(checkpoint).module
    module.trans["0.feed_forward.out.weight"][1, 2] = float("nan")
    Checkpoint(module).save(tmp_path / "nan.pt")
    with pytest.raises(ModularError, match=r"nan.pt is damaged: 0.feed_forward.out.weight"):
        Translator(tmp_path / "nan.pt", engine="torch")


def test_a_loaded_model_does_not_wait_for_one_that_is_loading(checkpoint, monkeypatch):
    translator = Translator(checkpoint, engine="torch")
    expected, started, release = translator.translate(SHORT), threading.Event(), threading.Event()

    def slow_load(name, catalog):
        started.set()
        raise ModularError("released" if release.wait(60) else "timed out")

    monkeypatch.setattr("onmt_modular.translation.resident_models.load_checkpoint", slow_load)
    with ThreadPoolExecutor(1) as other:
        loading = other.submit(translator.translate, SHORT, "en-de/law")
        assert started.wait(60) and translator.translate(SHORT) == expected
        release.set()
        assert str(loading.exception()) == "released"


def test_a_stream_of_small_blocks_becomes_bulk_work(checkpoint, used):
    choice = Translator(None, threads=1)._engines.choice
    blocks = [[(str(number) * 40, "model")] for number in range(4)]
    assert [is_bulk for _, is_bulk in choice.mark_bulk(blocks, False)] == [False, False, True, True]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_translate_too():
    script = """if True:
        import os, signal
        from onmt_modular import Translator
        lines = ["Open the <b>file</b>."]
        translator = Translator("en-de/it", engine="torch", threads=2)
        expected = translator.translate(lines)
        if not os.fork():
            signal.alarm(120)
            new = Translator("en-de/it", engine="torch", threads=2)
            os._exit(not new.translate(lines) == translator.translate(lines) == expected)
        exit(bool(os.wait()[1]))
    """
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )


def test_a_module_is_refused_on_another_backbone(checkpoint, backbones, tmp_path):
    for source in ("-", write_lines(tmp_path / "empty", [])):
        command = ("translate", checkpoint, "-i", source, "--backbone", backbones["t5-other"])
        assert "whose weights differ" in refusal("onmt_modular", *command)
    with pytest.raises(ModularError, match="whose weights differ"):
        Translator(checkpoint, engine="torch", backbone=str(backbones["t5-other"]))


def test_routed_lines_with_tags_and_retries_are_those_of_ctranslate2(tmp_path):
    lines = [
        *(source for source, _ in sample_pairs("other")[:6]),
        "Do <strong>not</strong> take more than 2 tablets if you are pregnant.",
        "41/ 125 Metacam 5 mg/ ml solution for injection for cattle and pigs",
        "Member States shall bring into force the provisions of this Directive.",
        "Could not open the file %s.",
        "",
    ]
    source, found = write_lines(tmp_path / "in", lines), {}
    for engine in ("ct2", "torch"):
        files = ("-i", source, "-o", tmp_path / "out", "--routes", tmp_path / "routes")
        options = ("--engine", engine, "--no-prune", "-q", "float32")
        run("onmt_modular", "translate", "en-de/auto", *files, *options)
        found[engine] = lines_of(tmp_path / "out")
    assert found["torch"] == found["ct2"] and len(set(lines_of(tmp_path / "routes"))) > 2


def test_large_blocks_are_cut_evenly_and_lose_no_line():
    lines = [str(number) for number in range(2 * LINES_AT_ONCE + 1)]
    *parts, last = in_parts([lines, [], ["a"]])
    assert [line for part in parts for line in part] == lines and last == ["a"]
    assert len(parts) == 3 and max(map(len, parts)) - min(map(len, parts)) <= 1
