"""Discovery in this (editable) install, and stock runs left as they are."""

import os

import pytest
import torch
from helpers import (
    corpus,
    lines_of,
    refusal,
    run,
    spawn,
    stock_config,
    toy_config,
    write_lines,
    write_pairs,
)

from onmt_modular.weights.stored.torch_files import load_tensors

REGISTERED = (
    "print('modular' in onmt.encoders.str2enc, 'modular' in onmt.decoders.str2dec,"
    " 'backbone_tokenize' in onmt.transforms.AVAILABLE_TRANSFORMS)"
)


@pytest.mark.parametrize(
    "start",
    [
        "import importlib.util; importlib.util.find_spec('onmt'); import onmt",
        "import onmt_modular.plugin, onmt",
        "import onmt_modular.plugin.translate, onmt",
    ],
)
def test_the_plugin_is_found(start, tmp_path):
    assert (
        spawn("python", "-c", f"{start}; {REGISTERED}", cwd=tmp_path).stdout == "True True True\n"
    )


def test_python_starts_without_importing_the_package(tmp_path):
    code = "import sys; print([name for name in sys.modules if name.startswith('onmt')])"
    assert spawn("python", "-c", code, cwd=tmp_path).stdout == "['onmt_modular_hook']\n"


def test_spacy_is_imported_only_if_the_terminology_transform_uses_it():
    code = (
        "import sys, onmt; print('spacy' in sys.modules)\n"
        "load = onmt.transforms.terminology.spacy.load; import spacy; print(load is spacy.load)"
    )
    assert spawn("python", "-c", code).stdout == "False\nTrue\n"


def test_a_stock_config_gives_the_same_weights_with_the_plugin_on_and_off(toy_data, tmp_path):
    config = stock_config(tmp_path, toy_data)
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    weights = []
    for disabled in ("1", ""):
        environment = os.environ | {"ONMT_MODULAR_DISABLE": disabled}
        spawn("onmt_train", "-config", config, env=environment)
        stored = load_tensors(tmp_path / "stock_step_3.pt")
        assert ("backbone" in stored["opt"]) != bool(disabled)
        weights.append(stored["model"] | stored["generator"])
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    # Stock cannot open its own checkpoint on torch 2.6 or later.
    model, output = tmp_path / "stock_step_3.pt", tmp_path / "out"
    run("onmt_translate", "-model", model, "-src", toy_data / "test.src", "-output", output)
    assert len(lines_of(output)) == 30
    run("onmt_release_model", "-m", model, "-o", tmp_path / "released.pt")
    assert load_tensors(tmp_path / "released.pt")["optim"] is None


def test_build_vocab_knows_our_transform(backbones, toy_data, tmp_path):
    languages = {"backbone": backbones["t5"], "src_lang": "en", "tgt_lang": "de"}
    config = stock_config(tmp_path, toy_data, transforms=["backbone_tokenize"], **languages)
    spawn("onmt_build_vocab", "-config", config, "-n_sample", -1)
    counts = dict(line.split("\t") for line in lines_of(tmp_path / "vocab"))
    assert int(counts["</s>"]) == len(lines_of(toy_data / "train.src")) and "▁cat" in counts


def test_build_vocab_says_that_the_short_config_needs_none(backbones, toy_data, tmp_path):
    config = toy_config(tmp_path, backbones["t5"], toy_data)
    assert "its own vocabulary" in refusal("onmt_build_vocab", "-config", config)


def test_a_stock_model_with_our_transform_trains_on_a_memory(tmp_path):
    memory = write_lines(tmp_path / "memory.tsv", ["red cat\trote Katze", "dog\tHund", "bird\t"])
    data = {name: {"path_src": str(memory)} for name in ("memory", "valid")}
    config = stock_config(tmp_path, tmp_path, data=data, transforms=["word_noise"], valid_steps=2)
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    run("onmt_train", "-config", config)
    vocabulary = load_tensors(tmp_path / "stock_step_3.pt")["vocab"]
    assert vocabulary["data_task"] == "seq2seq"
    assert "Katze" in vocabulary["tgt"] and "bird" not in vocabulary["tgt"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_stock_model_keeps_its_vocabulary_when_noise_comes_or_goes(toy_data, tmp_path, order):
    before, after = [{}, {"transforms": ["word_noise"]}][::order]
    run("onmt_build_vocab", "-config", stock_config(tmp_path, toy_data), "-n_sample", -1)
    run("onmt_train", "-config", stock_config(tmp_path, toy_data, **before))
    after |= {"train_from": str(tmp_path / "stock_step_3.pt"), "train_steps": 4}
    run("onmt_train", "-config", stock_config(tmp_path, toy_data, **after))
    first, second = (load_tensors(tmp_path / f"stock_step_{n}.pt")["vocab"] for n in (3, 4))
    assert first == second


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path_trg": "x"}, "Did you mean 'path_tgt'"),
        ({"weight": 0.5}, "`weight: 0.5`"),
        ({}, "1 skipped"),
    ],
)
def test_a_stock_corpus_with_our_transform_is_checked(change, message, tmp_path):
    write_pairs(tmp_path / "text", [("red", "rot"), ("blue", " ")])
    settings = {"transforms": ["word_noise"], "skip_empty_level": "error"}
    config = stock_config(
        tmp_path, tmp_path, data={"text": corpus(tmp_path, "text", **change)}, **settings
    )
    assert message in refusal("onmt_train", "-config", config)


@pytest.mark.parametrize(
    "change",
    [{"trans_layers": 1}, {"encoder_type": "modular"}, {"transforms": ["backbone_tokenize"]}],
)
def test_our_options_need_a_backbone(toy_data, tmp_path, change):
    message = refusal("onmt_train", "-config", stock_config(tmp_path, toy_data, **change))
    assert "only to a model with a `backbone`" in message
