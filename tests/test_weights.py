"""Reading backbones and checkpoints, and refusing what does not fit."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from helpers import random_trans
from safetensors.torch import load_file

from onmt_modular import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.weights.alignment.model import Berts, alignment_model
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.torch_files import load_tensors
from onmt_modular.weights.stored.trans_file import pack_trans, unpack_trans
from onmt_modular.weights.stored.whole_model import WholeModel
from onmt_modular.weights.trans import with_trans
from onmt_modular.zoo.backbones import matching_backbone
from onmt_modular.zoo.catalog import ZooCatalog


@pytest.fixture
def marian_copy(backbones, tmp_path):
    return shutil.copytree(backbones["marian"], tmp_path / "copy")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_moved_backbone_in_another_format_is_recognised(backbones, marian_copy, zipped):
    tensors = load_file(marian_copy / "model.safetensors")
    torch.save(tensors, marian_copy / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    (marian_copy / "model.safetensors").unlink()
    wanted = Backbone(backbones["marian"]).reference
    assert (
        matching_backbone(wanted, ZooCatalog(), str(marian_copy)).reference.sha256 == wanted.sha256
    )


def test_another_backbone_of_the_same_shape_is_refused_naming_both(backbones):
    with pytest.raises(ModularError, match=r"/t5 \(.*/t5-other \("):
        matching_backbone(Backbone(backbones["t5"]).reference, ZooCatalog(), backbones["t5-other"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "of type 'gpt2'"),
        ({"activation_function": "mish"}, "'mish' is not supported"),
        ({"decoder_attention_heads": 2}, "decoder_attention_heads: 2"),
        ({"encoder_ffn_dim": 32}, r"encoder.layers.0.fc1.weight is \(64, 32\)"),
        ({"decoder_layers": 3}, "lacks the tensor model.decoder.layers.2"),
    ],
)
def test_a_config_that_cannot_be_reproduced_is_refused(marian_copy, change, message):
    path = marian_copy / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ModularError, match=message):
        _ = Backbone(str(marian_copy)).weights


def test_an_oversized_trans_tensor_is_refused_by_name(backbones):
    weights = Backbone(backbones["t5"]).weights
    trans = random_trans(weights) | {"0.feed_forward.out.weight": np.zeros((40, 64), np.float32)}
    with pytest.raises(ModularError, match=r"0.feed_forward.out.weight is \(40, 64\)"):
        with_trans(weights, trans)


@pytest.mark.parametrize("zipped", [True, False])
def test_loading_runs_no_code(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"x": MakesFolder()}, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(ModularError, match="not plain data"):
        load_tensors(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_a_newer_checkpoint_is_refused(checkpoint, tmp_path):
    torch.save(load_tensors(checkpoint) | {"onmt_modular_checkpoint": 99}, tmp_path / "new.pt")
    with pytest.raises(ModularError, match="format version 99"):
        Checkpoint.load(tmp_path / "new.pt")


def test_the_module_file_rounds_to_8_bits_and_no_more(backbones):
    trans = random_trans(Backbone(backbones["marian"]).weights)
    trans["0.feed_forward.out.weight"][3] = 0
    unpacked = unpack_trans(pack_trans(trans))
    assert unpacked.keys() == trans.keys()
    for name, array in trans.items():
        half_step = np.abs(array).max(-1, keepdims=True) / 254 * (array.ndim == 2)
        assert (np.abs(unpacked[name] - array) <= half_step * 1.001).all()


def test_a_stored_alignment_model_keeps_its_kind_with_no_new_field(berts):
    options = Berts(berts["source_bert"], berts["target_bert"], "random")
    whole = alignment_model(options, Direction("en", "de"), [("red cat", "rot Katze")], seed=0)
    files = whole.pack()
    assert "kind" not in json.loads(files["backbone.json"])["architecture"]
    assert WholeModel.unpack(files.get, "model").trained.architecture.kind == "alignment"
