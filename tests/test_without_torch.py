"""Zoos and weights in a process that cannot import the packages of the full install."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT
from safetensors.torch import save_file
from tiny_models import make_opus

from onmt_modular import Translator
from onmt_modular.storage import file_sha256
from onmt_modular.weights.readers import tensors

BLOCK = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onmt", "transformers", "scipy", "matplotlib"]))
import onmt_modular
from onmt_modular.app.cli import main
"""
LINES = ["red cat", "blue dog"]


@pytest.fixture
def stored(tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(folder := shutil.copytree(ROOT / "tests/stored/1", tmp_path / "stored"))
    monkeypatch.setenv("ONMT_MODULAR_ZOO", "zoo")
    return folder


def light_python(code):
    command = [sys.executable, "-c", BLOCK + code]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def light_command(line):
    return light_python(f"sys.argv[1:] = {line.split()!r}; main()")


def spoil_probes(zoo):
    path = zoo / "en-de/module/module.json"
    description = json.loads(path.read_text(encoding="utf-8"))
    description["probes"]["scores"] = [-90.0] * len(description["probes"]["scores"])
    path.write_text(json.dumps(description), encoding="utf-8")
    index = json.loads((zoo / "index.json").read_text(encoding="utf-8"))
    listed = {"sha256": file_sha256(path), "size": path.stat().st_size}
    index["entries"]["en-de/module"]["files"]["module.json"] = listed
    (zoo / "index.json").write_text(json.dumps(index), encoding="utf-8")


def test_zoo_entries_translate_as_they_do_with_torch(stored, monkeypatch, tmp_path):
    names = ["en-de/module", "en-de/whole"]
    code = f"print([onmt_modular.Translator(name).translate({LINES}) for name in {names}])"
    light = light_python(code)
    monkeypatch.setenv("ONMT_MODULAR_CACHE", str(tmp_path / "other-cache"))
    assert light.stdout.strip() == str([Translator(name).translate(LINES) for name in names])


@pytest.mark.parametrize(
    "line", ["zoo get en-de/module", "zoo verify --zoo zoo", "export en-de/module -o exported"]
)
def test_zoo_commands_check_the_stored_probes(stored, line):
    result = light_command(line)
    assert result.returncode == 0, result.stderr
    spoil_probes(stored / "zoo")
    result = light_command(line)
    assert result.returncode and "differs from the torch model" in result.stdout + result.stderr


def test_an_unlisted_base_is_checked_through_its_module(stored, tmp_path, monkeypatch):
    # The built-in zoo lists a base for these languages, so the process goes without that zoo.
    (stored / "empty").mkdir()
    (stored / "empty/index.json").write_text('{"format_version": 1, "entries": {}}')
    code = (
        "import pathlib, onmt_modular.zoo.catalog as catalog\n"
        "catalog.BUILT_IN = pathlib.Path('empty')\n"
        f"print(onmt_modular.Translator('en-de/base').translate({LINES}))"
    )
    light = light_python(code)
    assert light.stdout.strip() == str(Translator("en-de/whole").translate(LINES)), light.stderr
    spoil_probes(stored / "zoo")
    assert "differs from the torch model" in light_python(code).stderr


@pytest.mark.parametrize(
    "call",
    [
        "Translator('module.pt')",
        "publish('module.pt', 'en-de/new', 'zoo')",
        "align('en-de/module', [('a', 'b')]).__next__()",
        "export_model('en-de/module', 'exported', quantization='bfloat16')",
        "export_model('en-de/module', 'exported', quantization='float16')",
    ],
)
def test_what_needs_torch_says_so(stored, call):
    last_line = light_python(f"onmt_modular.{call}").stderr.splitlines()[-1]
    assert "ModularError" in last_line and "needs PyTorch" in last_line


def test_a_backbone_with_pickled_weights_says_that_it_needs_torch(tmp_path):
    folder = make_opus(tmp_path / "opus")
    code = f"from onmt_modular.weights.backbone import Backbone; Backbone({folder!r}).weights"
    assert "pytorch_model.bin needs PyTorch" in light_python(code).stderr


def test_numpy_reads_the_same_weights_as_torch(tmp_path, monkeypatch):
    types = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
    stored = {str(dtype): torch.randn(3, 5).to(dtype) for dtype in types}
    save_file(stored, path := tmp_path / "model.safetensors")
    monkeypatch.setattr(tensors, "is_installed", lambda module: False)
    found = tensors.read_arrays(path)
    for name, tensor in stored.items():
        np.testing.assert_array_equal(found[name], tensor.float().numpy(), strict=True)
