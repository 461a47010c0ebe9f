"""Training Enc and Dec themselves: denoising, the RD and PF baselines, and their checkpoints."""

import io
import os
import re
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from helpers import (
    WORDS,
    corpus,
    lines_of,
    random_examples,
    refusal,
    run,
    spawn_two_processes,
    toy_config,
    write_lines,
)
from subword_nmt.learn_bpe import learn_bpe
from torch.nn import functional

from onmt_modular import Translator
from onmt_modular.nn import loss
from onmt_modular.nn.batch import Batch
from onmt_modular.nn.dropout import dropout_mask
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.parts import TrainedLinear
from onmt_modular.text.languages import Direction
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.checkpoint import Checkpoint

TINY = {"hidden_size": 48, "heads": 2, "transformer_ff": 96, "layers": 2, "model_dtype": "fp32"}


def train(folder, backbone, toy_data, steps=4, **changes):
    shape = TINY if backbone == "random" else {}
    run(
        "onmt_train",
        "-config",
        toy_config(folder, backbone, toy_data, train_steps=steps, **shape | changes),
    )
    return folder / f"model_step_{steps}.pt"


def monolingual(folder):
    return {
        "data": {
            "small": {"path_src": f"{folder}/train.src", "lang": "en"},
            "large": {"path_src": f"{folder}/train.tgt", "lang": "de"},
            "valid": {"path_src": f"{folder}/valid.src", "lang": "en"},
        },
        "src_lang": None,
        "tgt_lang": None,
    }


def largest_difference(*paths):
    first, second = (Checkpoint.load(path).trained for path in paths)
    return max(np.abs(first[name] - second[name]).max() for name in first)


def right_lines(model, source, reference):
    found = Translator(model).translate(lines_of(source))
    return sum(a == b for a, b in zip(found, lines_of(reference), strict=True))


@pytest.fixture(scope="module")
def two_languages(toy_data, tmp_path_factory):
    """The toy task with its targets spelt backwards, so that the languages can be told apart."""
    folder = shutil.copytree(toy_data, tmp_path_factory.mktemp("two") / "data")
    for path in folder.glob("*.tgt"):
        path.write_text(re.sub(r"\w+", lambda word: word[0][::-1], path.read_text()))
    return folder


@pytest.fixture(scope="module")
def denoiser(two_languages, tmp_path_factory):
    options = monolingual(two_languages) | {"dropout": 0, "word_shuffle": 0}
    return train(tmp_path_factory.mktemp("denoiser"), "random", two_languages, 250, **options)


@pytest.mark.parametrize(
    ("sides", "languages"), [(("src", "tgt"), ("en", "de")), (("tgt", "src"), ("de", "en"))]
)
def test_trans_on_a_denoiser_learns_either_direction(
    denoiser, two_languages, sides, languages, tmp_path
):
    source, target = (f"{two_languages}/train.{side}" for side in sides)
    options = dict(zip(("src_lang", "tgt_lang"), languages, strict=True))
    data = {"toy": {"path_src": source, "path_tgt": target}}
    model = train(
        tmp_path,
        str(denoiser),
        two_languages,
        150,
        data=data,
        trans_layers=2,
        model_dtype="fp32",
        **options,
    )
    assert right_lines(model, *(two_languages / f"test.{side}" for side in sides)) >= 25


@pytest.mark.parametrize("method", ["RD", "PF"])
def test_a_baseline_learns_the_toy_task_and_stands_alone(method, denoiser, two_languages, tmp_path):
    backbone = "random" if method == "RD" else str(shutil.copy(denoiser, tmp_path))
    model = train(tmp_path / "run", backbone, two_languages, 200, train_backbone=True, dropout=0)
    (tmp_path / denoiser.name).unlink(missing_ok=True)
    moved, source = shutil.move(model, tmp_path / "moved.pt"), two_languages / "test.src"
    assert right_lines(moved, source, two_languages / "test.tgt") >= 27
    run("onmt_translate", "-model", moved, "-src", source, "-output", tmp_path / "out")
    assert lines_of(tmp_path / "out") == Translator(moved, quantization="float32").translate(
        lines_of(source)
    )
    run("onmt_modular", "zoo", "add", moved, "--name", "en-de/whole", "--zoo", tmp_path / "zoo")
    expected = Translator(moved).translate(["red cat"])
    os.remove(moved)
    assert Translator("en-de/whole", zoos=[tmp_path / "zoo"]).translate(["red cat"]) == expected


def test_a_denoiser_in_a_zoo_is_a_backbone(denoiser, two_languages, tmp_path, monkeypatch):
    zoo, local = tmp_path / "zoo", shutil.copy(denoiser, tmp_path)
    earlier = train(tmp_path / "earlier", local, two_languages)
    run("onmt_modular", "zoo", "add", local, "--name", "de-en/backbone", "--zoo", zoo)
    run("onmt_modular", "zoo", "add", earlier, "--name", "en-de/toy", "--zoo", zoo)
    os.remove(local)
    assert str(tmp_path) not in "".join(path.read_text() for path in zoo.rglob("*.json"))
    run("onmt_modular", "zoo", "verify", "--zoo", zoo)
    removal = refusal("onmt_modular", "zoo", "remove", "de-en/backbone", "--zoo", zoo)
    assert "en-de/toy runs on de-en/backbone" in removal
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(zoo))
    later = train(tmp_path / "later", "de-en/backbone", two_languages)
    hashes = {Checkpoint.load(model).module.backbone.sha256 for model in (earlier, later)}
    assert hashes == {Backbone(str(denoiser)).reference.sha256}
    assert all(Translator(m).translate(["red cat"])[0] for m in (earlier, later, "en-de/toy"))
    for model in (denoiser, "de-en/backbone"):
        assert "only learnt to denoise" in refusal("onmt_modular", "translate", model)


def test_noise_is_new_in_each_epoch_and_follows_the_seed(backbones, tmp_path):
    text = write_lines(tmp_path / "one", [" ".join(WORDS)])
    options = {"data": {"one": {"path_src": str(text), "lang": "en"}}, "train_backbone": True}

    def examples(seed):
        with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
            train(tmp_path, backbones["t5"], tmp_path, seed=seed, overwrite=True, **options)
        return [call.args[1][0][0] for call in step.call_args_list]

    first, tokenizer = examples(1), Backbone(backbones["t5"]).tokenizer(Direction("en", "en"))
    assert first == examples(1) != examples(2)
    assert len({tuple(source) for source, _ in first}) == 4
    *prefix, end = tokenizer.source.ids(tokenizer.source_pieces(""))
    for source, target in first:
        assert source[: len(prefix)] == prefix and source[-1] == end
        assert tokenizer.text([tokenizer.vocabulary[at] for at in target]) == " ".join(WORDS)


def test_resumed_pretraining_reaches_the_weights_of_an_unbroken_run(two_languages, tmp_path):
    options = monolingual(two_languages) | {"save_checkpoint_steps": 9, "post_norm": True}
    whole = train(tmp_path / "whole", "random", two_languages, 20, **options)
    halfway = str(whole.with_name("model_step_9.pt"))
    resumed = train(
        tmp_path / "resumed", "random", two_languages, 20, train_from=halfway, **options
    )
    assert largest_difference(whole, resumed) < 1e-5 < largest_difference(whole, halfway) / 100
    run("onmt_average_models", "-m", whole, halfway, "-o", tmp_path / "mean.pt")
    assert largest_difference(whole, tmp_path / "mean.pt") == pytest.approx(
        largest_difference(whole, halfway) / 2, rel=1e-4
    )
    changed = toy_config(tmp_path, "random", two_languages, train_from=halfway, heads=4, **options)
    assert "`heads: 4` cannot apply" in refusal("onmt_train", "-config", changed)


def test_a_resumed_run_repeats_the_bits_of_the_attention_kernel(toy_data, tmp_path):
    # The kernel takes heads whose width is a multiple of 16.
    options = {"heads": 3, "attention_dropout": 0.1, "save_checkpoint_steps": 3}
    whole = train(tmp_path / "whole", "random", toy_data, 6, **options)
    halfway = str(whole.with_name("model_step_3.pt"))
    resumed = train(tmp_path / "resumed", "random", toy_data, 6, train_from=halfway, **options)
    assert largest_difference(whole, resumed) == 0 < largest_difference(whole, halfway)


def test_two_nodes_pretrain_as_one_with_the_same_global_batch(two_languages, tmp_path):
    options = monolingual(two_languages) | {"optim": "sgd", "learning_rate": 0.2, "dropout": 0}
    alone = train(tmp_path / "alone", "random", two_languages, accum_count=[2], **options)
    config = toy_config(tmp_path / "shared", "random", two_languages, **TINY, **options)
    spawn_two_processes(config, nodes=2)
    assert largest_difference(alone, config.with_name(alone.name)) < 1e-5


def test_the_learnt_vocabulary_or_bpe_codes_can_be_given(denoiser, two_languages, tmp_path):
    learnt = str(denoiser.with_name("model.spm"))
    again = train(tmp_path / "spm", "random", two_languages, src_subword_model=learnt)
    assert Checkpoint.load(again).whole.vocabulary == Checkpoint.load(denoiser).whole.vocabulary
    with open(tmp_path / "codes", "w") as codes:
        learn_bpe(io.StringIO(" ".join(WORDS * 3)), codes, 12)
    given = {"src_subword_model": str(tmp_path / "codes"), "src_subword_type": "bpe"}
    tokenizer = Backbone(str(train(tmp_path, "random", two_languages, **given))).tokenizer(
        Direction("en", "de")
    )
    pieces = tokenizer.target_pieces("neerg bird sings")
    assert tokenizer.target.knows(pieces) and "n@@" in pieces
    assert tokenizer.text(pieces) == "neerg bird sings"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trans_layers": 2}, "`trans_layers` is for Trans"),
        ({"gram_weight": 1}, "`gram_weight` is for Trans"),
        ({"freeze_encoder": True}, "`freeze_encoder` can only be False"),
        ({"train_backbone": False}, "has to train"),
        ({"heads": 5}, "multiple of 5 heads"),
        ({"word_vec_size": 8}, "must equal `hidden_size`"),
        ({"src_vocab_size": 5}, "`src_vocab_size: 5` does not fit"),
        ({"src_subword_model": __file__}, "not a valid sentencepiece model"),
        ({"src_subword_model": __file__, "src_subword_type": "bpe"}, "not a valid bpe model"),
        ({"model_dtype": "int8"}, "needs a frozen backbone"),
        ({"transforms": ["word_noise"], "word_drop": 1}, "`word_drop` must be"),
        ({"transforms": ["word_noise", "backbone_tokenize"]}, "must come after"),
    ],
)
def test_a_bad_option_is_refused_before_training(toy_data, options, message, tmp_path):
    config = toy_config(tmp_path, "random", toy_data, **TINY | options)
    assert message in refusal("onmt_train", "-config", config)


def test_denoising_needs_a_backbone_that_trains_and_no_target(backbones, toy_data, tmp_path):
    config = toy_config(tmp_path, backbones["t5"], toy_data, **monolingual(toy_data))
    assert "Add `train_backbone: true`" in refusal("onmt_train", "-config", config)
    config = toy_config(
        tmp_path, "random", toy_data, data={"a": corpus(toy_data, "train", lang="en")}
    )
    assert "remove `path_tgt`" in refusal("onmt_train", "-config", config)


def test_a_translator_that_denoises_one_language_still_translates(backbones, toy_data, tmp_path):
    data = {
        "a": {"path_src": f"{toy_data}/train.tgt", "lang": "de"},
        "valid": corpus(toy_data, "valid"),
    }
    model = train(tmp_path, backbones["t5"], toy_data, data=data, train_backbone=True)
    assert Translator(model).target_language() == "de"
    assert Backbone(str(model)).translates(Direction("en", "de"))
    assert not Backbone(str(model)).translates(Direction("de", "en"))
    unnamed = {"train_backbone": True, "src_lang": None, "tgt_lang": None}
    for corpora, message in ((data, "`src_lang` is missing"), ({"a": data["a"]}, "know de alone")):
        config = toy_config(tmp_path / "new", backbones["t5"], toy_data, data=corpora, **unnamed)
        assert message in refusal("onmt_train", "-config", config)


def test_pairs_in_one_language_give_a_model_that_translates(toy_data, tmp_path):
    assert len(Translator(train(tmp_path, "random", toy_data, tgt_lang="en")).translate(["a"])) == 1


def test_resuming_never_prunes_the_backbone_that_it_starts_from(toy_data, tmp_path):
    first = train(tmp_path, "random", toy_data, keep_checkpoint=1)
    train(tmp_path, "random", toy_data, 40, train_from=str(first), save_checkpoint_steps=10)
    assert {path.name for path in tmp_path.glob("*.pt")} == {first.name, "model_step_40.pt"}


def test_a_whole_model_learns_alike_in_bf16(toy_data, tmp_path):
    models = [train(tmp_path / t, "random", toy_data, 10, model_dtype=t) for t in ("fp32", "bf16")]
    exact, rounded = (Checkpoint.load(model).record["valid"]["ppl"] for model in models)
    assert rounded == pytest.approx(exact, rel=0.05) and exact < 60


def test_a_run_never_replaces_its_backbone(toy_data, tmp_path):
    config = toy_config(tmp_path, str(train(tmp_path, "random", toy_data)), toy_data)
    assert "would replace" in refusal("onmt_train", "-config", config)


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_gradients_of_a_whole_model_are_those_of_transformers(backbones, family):
    backbone = Backbone(backbones[family])
    examples = random_examples(
        backbone.tokenizer(Direction("en", "de")), [(9, 4), (70, 61), (2, 3)]
    )
    model, batch = ModularModel(backbone.weights, {}, train_backbone=True), Batch(examples, CPU)
    states = model(batch)
    states.backward(loss.FusedLoss(model.output, 0.1)(states, batch.labels).gradient)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbones[family]).eval()
    for source, target in (map(torch.tensor, example) for example in examples):
        logits = oracle(input_ids=source[None], decoder_input_ids=target[None, :-1]).logits[0]
        functional.cross_entropy(
            logits, target[1:], reduction="sum", label_smoothing=0.1
        ).backward()
    # The embedding is tied three ways, and its gradient has passed through every layer.
    expected = oracle.get_input_embeddings().weight.grad
    torch.testing.assert_close(model.encoder.embedding.grad, expected, atol=2e-4, rtol=1e-3)


def test_the_sampled_softmax_is_cross_entropy_over_a_weighted_sample():
    torch.manual_seed(0)
    weight, bias, states = (torch.randn(s, requires_grad=True) for s in ((9000, 8), 9000, (300, 8)))
    labels = torch.randint(9000, (300,))
    ids, counts = loss._sample(labels, 9000)
    assert counts.sum() == pytest.approx(9000) and len(ids) < 1400
    logits = (functional.linear(states, weight[ids], bias[ids]) + counts.log()).log_softmax(1)
    wanted = 0.9 * (ids == labels[:, None]) + 0.1 * counts / 9000
    expected = torch.autograd.grad(-(wanted * logits).sum(), (states, weight, bias))
    fused = loss.FusedLoss(TrainedLinear(weight, bias, "fp32"), 0.1, sampled=True)
    found = fused(states, labels).gradient, weight.grad, bias.grad
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_dropout_masks_differ_and_keep_the_mean():
    first, second = (dropout_mask(torch.empty(500, 200), 0.2) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25]
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first * second).mean() == pytest.approx(1, abs=0.02)
