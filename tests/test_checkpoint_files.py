"""Damaged checkpoints, and those that are released or averaged."""

import random
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import refusal, run, toy_config
from test_save_model import RANDOM, flip_a_weight, weights

from onmt_modular import ModularError, Translator
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.torch_files import load_tensors


def holds(path, text):
    with zipfile.ZipFile(path) as archive:
        return any(str(text).encode() in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("part", ["weight", "description"])
def test_a_wrong_checksum_is_refused_by_every_command(checkpoint, toy_data, part, tmp_path):
    model, output = Path(shutil.copy(checkpoint, tmp_path)), tmp_path / "out"
    if part == "weight":
        flip_a_weight(model)
    else:
        model.write_bytes(model.read_bytes().replace(b"onmt_modular_check", b"onmt_modulaR_check"))
    source = toy_data / "test.src"
    for command in (
        ("onmt_translate", "-model", model, "-src", source, "-output", output),
        ("onmt_modular", "translate", model, "-i", source, "-o", output),
        ("onmt_modular", "export", model, "-o", output),
        ("onmt_release_model", "-m", model, "-o", output),
        ("onmt_average_models", "-m", checkpoint, model, "-o", output),
        (
            "onmt_train",
            "-config",
            toy_config(tmp_path / "a", None, toy_data, train_from=str(model)),
        ),
        ("onmt_train", "-config", toy_config(tmp_path / "b", str(model), toy_data)),
    ):
        assert f"{model} is damaged" in refusal(*command), command
    assert not output.exists()


def test_no_flipped_bit_gives_other_weights_or_a_traceback(checkpoint, tmp_path):
    run("onmt_release_model", "-m", checkpoint, "-o", model := tmp_path / "model.pt")
    content, sound, chance = model.read_bytes(), weights(model), random.Random(0)
    ends = [*range(200), *range(len(content) - 1200, len(content))]  # the archive's own records
    refused = 0
    for position in [*ends, *chance.sample(range(len(content)), 200)]:
        flipped = bytearray(content)
        flipped[position] ^= 1 << chance.randrange(8)
        model.write_bytes(flipped)
        try:
            assert weights(model) == sound, position
        except ModularError:
            refused += 1
    assert refused > 500


@pytest.mark.skipif(not hasattr(torch.serialization, "set_crc32_options"), reason="old torch")
def test_a_file_that_torch_saved_without_checksums_loads(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"weight": torch.ones(3)}, tmp_path / "model.bin")
    finally:
        torch.serialization.set_crc32_options(True)
    assert load_tensors(tmp_path / "model.bin")["weight"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("command", ["onmt_release_model", "onmt_average_models"])
def test_what_is_handed_on_names_no_folder_and_replaces_no_input(
    command, toy_data, tmp_path, monkeypatch
):
    def trained(name, **options):
        backbone = options.pop("backbone")
        run("onmt_train", "-config", toy_config(tmp_path / name, backbone, toy_data, **options))
        return tmp_path / name / "model_step_4.pt"

    first = trained("first", **RANDOM)
    options = RANDOM | {"src_subword_model": str(first.with_name("model.spm"))}
    whole, module = trained("whole", **options), trained("module", backbone=str(first))
    for output in (module, f"{module.parent}/../module/{module.name}", first):
        before = Path(output).read_bytes()
        assert "input" in refusal(command, "-m", module, "-o", output)
        assert Path(output).read_bytes() == before

    run(command, "-m", whole, "-o", shared := tmp_path / "shared.pt")
    assert holds(whole, toy_data) and not holds(shared, tmp_path.parent)
    trained("further", **options, train_from=str(shared))

    run(command, "-m", module, "-o", shared)
    assert Checkpoint.load(shared).module.backbone.name == str(first)  # it cannot run without
    assert not holds(shared, toy_data)

    monkeypatch.setenv("HOME", str(tmp_path))
    run(command, "-m", module, "-o", shared)
    assert not holds(shared, tmp_path.parent)
    assert Translator(shared).translate(["red cat"]) == Translator(module).translate(["red cat"])

    run("onmt_modular", "zoo", "add", first, "--name", "en-de/first", "--zoo", tmp_path / "zoo")
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(tmp_path / "zoo"))
    run(command, "-m", module, "-o", shared)
    assert Checkpoint.load(shared).module.backbone.name == "en-de/first"
