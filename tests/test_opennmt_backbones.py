"""Checkpoints of stock `onmt_train` as backbones, against OpenNMT-py's own model and transforms."""

import io
import shutil

import pytest
import torch
from helpers import WORDS, assert_both_translators_agree, run, stock_config, toy_config
from onmt.inputters.inputter import dict_to_vocabs
from onmt.inputters.text_utils import numericalize, process
from onmt.model_builder import build_base_model
from onmt.transforms import get_transforms_cls, make_transforms
from safetensors.torch import load_file
from subword_nmt.learn_bpe import learn_bpe
from tiny_models import train_sentencepiece

from onmt_modular import ModularError
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.subword_learning import learn_sentencepiece
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.torch_files import load_tensors

SOURCE, TARGET = "red cat sleeps here green bird sings", "dog runs here blue red"
_ONMTTOK = "{'mode': 'aggressive', 'joiner_annotate': True, 'case_markup': True}"
VARIANTS = {
    "sentencepiece": {
        "transforms": ["sentencepiece"],
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "add_qkvbias": True,
    },
    "bpe": {
        "transforms": ["bpe"],
        "share_vocab": False,
        "position_encoding": False,
        "max_relative_positions": 3,
        "add_ffnbias": True,
        "pos_ffn_activation_fn": "gelu",
    },
    "pyonmttok": {
        "transforms": ["onmt_tokenize"],
        **{f"{side}_subword_type": "bpe" for side in ("src", "tgt")},
        **{f"{side}_onmttok_kwargs": _ONMTTOK for side in ("src", "tgt")},
        "position_encoding_type": "SinusoidalConcat",
        "layer_norm": "rms",
        "norm_eps": 0.01,
        "pos_ffn_activation_fn": "silu",
    },
    "words": {"num_kv": 1, "pos_ffn_activation_fn": "gated-gelu", "save_format": "safetensors"},
}


@pytest.fixture(scope="module")
def stock_checkpoints(tmp_path_factory, toy_data):
    paths = {}
    for name, options in VARIANTS.items():
        folder = tmp_path_factory.mktemp(name)
        if name == "sentencepiece":
            (folder / "subwords").write_bytes(train_sentencepiece())
        else:
            with open(folder / "subwords", "w") as codes:
                learn_bpe(io.StringIO(" ".join(WORDS * 3)), codes, 12)
        files = {f"{side}_subword_model": str(folder / "subwords") for side in ("src", "tgt")}
        files["tgt_vocab"] = str(folder / "target_vocab")
        config = stock_config(folder, toy_data, param_init=0.4, layers=2, **files, **options)
        run("onmt_build_vocab", "-config", config, "-n_sample", -1)
        run("onmt_train", "-config", config)
        paths[name] = folder / "stock_step_3.pt"
    return paths


def stock_ids_and_logits(path):
    stored = load_tensors(path)
    opt, vocabs = stored["opt"], dict_to_vocabs(stored["vocab"])
    example = {"src": SOURCE.split(), "tgt": TARGET.split(), "cid": "toy", "cid_line_number": 0}
    for transform in make_transforms(opt, get_transforms_cls(opt._all_transform), vocabs).values():
        example = transform.apply(example)
    (example,) = process("train", [(example, _NoTransform(), "toy")])
    example = numericalize(vocabs, example)
    ids = example["src"]["src_ids"], example["tgt"]["tgt_ids"]
    model = build_base_model(opt, vocabs)
    if "model" in stored:
        model.load_state_dict(stored)
    else:  # stock cannot load the safetensors that it saves
        torch.nn.Module.load_state_dict(model, load_file(path.with_suffix(".safetensors")))
    source, target = (torch.tensor([side])[:, :, None] for side in ids)
    with torch.no_grad():
        states, _ = model.eval()(source, target, torch.tensor([len(ids[0])]))
        return ids, model.generator(states)[0]


class _NoTransform:
    def batch_apply(self, bucket, **_):
        return bucket


@pytest.mark.parametrize("variant", VARIANTS)
def test_tokens_and_logits_are_those_of_opennmt(stock_checkpoints, variant):
    backbone = Backbone(str(stock_checkpoints[variant]))
    tokenizer = backbone.tokenizer(Direction("en", "de"))
    example = tokenizer.example(tokenizer.source_pieces(SOURCE), tokenizer.target_pieces(TARGET))
    ids, expected = stock_ids_and_logits(stock_checkpoints[variant])
    assert example == ids
    assert tokenizer.text([tokenizer.vocabulary[at] for at in example[1]]) == TARGET
    (logits,) = ModularModel(backbone.weights, {}).logits([example])
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_both_translators_agree_after_training(stock_checkpoints, variant, toy_data, tmp_path):
    run("onmt_train", "-config", toy_config(tmp_path, str(stock_checkpoints[variant]), toy_data))
    model, source = tmp_path / "model_step_4.pt", toy_data / "test.src"
    assert_both_translators_agree(model, source, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copy_attn": True}, "`copy_attn: True`"),
        ({"encoder_type": "rnn"}, "`encoder_type: rnn`"),
        ({"self_attn_type": "average"}, "`self_attn_type: average`"),
        ({"max_relative_positions": -1}, "`max_relative_positions: -1`"),
        ({"data": {"toy": {"transforms": ["prefix", "sentencepiece"]}}}, "`prefix`"),
        ({"src_subword_model": "gone/joint.spm"}, "beside the checkpoint, as source.spm"),
        ({"max_relative_positions": 4}, "`max_relative_positions: 4`"),
        ({"lora_embedding": True}, "`lora_embedding: True`"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(stock_checkpoints, options, message, tmp_path):
    stored = load_tensors(stock_checkpoints["sentencepiece"])
    vars(stored["opt"]).update(options)
    torch.save(stored, tmp_path / "changed.pt")
    with pytest.raises(ModularError, match=message):
        Backbone(str(tmp_path / "changed.pt")).pipeline(Direction("en", "de"))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"src_subword_model": r"C:\mt\a.spm"}, "a.spm"),
        ({"data": {}, "transforms": []}, "source.spm"),
    ],
)
def test_a_subword_model_is_found_beside_the_checkpoint(stock_checkpoints, change, name, tmp_path):
    original = stock_checkpoints["sentencepiece"]
    stored = load_tensors(original)
    vars(stored["opt"]).update(change)
    torch.save(stored, tmp_path / "moved.pt")
    shutil.copy(original.with_name("subwords"), tmp_path / name)
    tokenizer = Backbone(str(tmp_path / "moved.pt")).tokenizer(Direction("en", "de"))
    assert tokenizer.source_pieces("red cat") == ["▁red", "▁cat"]


def test_the_subword_model_of_another_backbone_is_refused(stock_checkpoints, tmp_path):
    moved = shutil.copy(stock_checkpoints["sentencepiece"], tmp_path)
    (tmp_path / "source.spm").write_bytes(learn_sentencepiece(["ganz andere Wörter"], 50, "bpe"))
    with pytest.raises(ModularError, match="is not the subword model"):
        Backbone(moved).tokenizer(Direction("en", "de"))


def test_an_encoder_that_cannot_read_the_target_does_not_align(stock_checkpoints, tmp_path):
    stored = load_tensors(stock_checkpoints["bpe"])
    stored["vocab"]["tgt"][4:] = [f"Ж{at}" for at in range(len(stored["vocab"]["tgt"]) - 4)]
    torch.save(stored, tmp_path / "russian.pt")
    with pytest.raises(ModularError, match="reads ru too"):
        Backbone(str(tmp_path / "russian.pt")).target_language_tokenizer(Direction("en", "ru"))
