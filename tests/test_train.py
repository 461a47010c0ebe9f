"""`onmt_train` with a backbone."""

import logging
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import (
    corpus,
    largest_difference,
    lines_of,
    random_examples,
    run,
    spawn,
    spawn_two_processes,
    trans_of,
    write_lines,
    write_pairs,
)

from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.training.history import History
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.torch_files import load_tensors
from onmt_modular.weights.trans import initial_trans


def saved_steps(folder):
    return sorted(int(path.stem.rpartition("_")[2]) for path in folder.glob("*.pt"))


@pytest.fixture(scope="module")
def copying_backbone(backbones, toy_data, tmp_path_factory):
    """A tiny Marian that `transformers` has taught to copy its input."""
    folder = shutil.copytree(backbones["marian"], tmp_path_factory.mktemp("copier") / "model")
    model = transformers.MarianMTModel.from_pretrained(folder).train()
    tokenizer = transformers.MarianTokenizer.from_pretrained(folder)
    ids = tokenizer(lines_of(toy_data / "train.src"), padding=True, return_tensors="pt")
    labels = ids.input_ids.masked_fill(ids.attention_mask == 0, -100)
    optimizer = torch.optim.Adam(model.parameters())
    torch.manual_seed(0)
    for step in range(500):
        optimizer.param_groups[0]["lr"] = 5e-3 * (1 - step / 500)
        rows = torch.randint(len(labels), (48,))
        model(ids.input_ids[rows], ids.attention_mask[rows], labels=labels[rows]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return str(folder)


def test_a_tiny_model_learns_a_toy_task_through_the_real_commands(
    config, copying_backbone, toy_data, tmp_path
):
    spawn(
        "onmt_train", "-config", config(backbone=copying_backbone, train_steps=300, trans_layers=2)
    )
    model, source = tmp_path / "run/model_step_300.pt", toy_data / "test.src"
    spawn("onmt_translate", "-model", model, "-src", source, "-output", tmp_path / "torch.txt")
    spawn("onmt_modular", "export", model, "-o", tmp_path / "ct2")
    piped = spawn("onmt_modular", "translate", tmp_path / "ct2", input=source.read_text()).stdout
    for output in (lines_of(tmp_path / "torch.txt"), piped.splitlines()):
        pairs = zip(output, lines_of(toy_data / "test.tgt"), strict=True)
        assert sum(found == wanted for found, wanted in pairs) >= 27


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_training_moves_all_of_trans_and_none_of_the_backbone(backbones, family, precision):
    backbone = Backbone(backbones[family])
    start = initial_trans(backbone.weights, 1, "identity")
    model = ModularModel(backbone.weights, start, precision)
    examples = random_examples(backbone.pipeline(Direction("en", "de")).tokenizer, [(5, 6), (3, 3)])

    def frozen_tensors():
        modules = [*model.encoder.modules(), *model.decoder.modules(), model.output]
        return [v for module in modules for v in vars(module).values() if torch.is_tensor(v)]

    before = [tensor.clone() for tensor in frozen_tensors()]
    trainer = Trainer(model, TrainingOptions(), None)
    for _ in range(3):
        trainer.step([examples], 0.01)
    assert len(before) > 30
    assert all(torch.equal(*pair) for pair in zip(before, frozen_tensors(), strict=True))
    untouched = Backbone(backbones[family]).weights.arrays
    assert all(np.array_equal(a, untouched[name]) for name, a in backbone.weights.arrays.items())
    assert all(not np.array_equal(a, start[name]) for name, a in model.trained_arrays().items())


def test_a_checkpoint_holds_trans_and_its_optimizer_only(checkpoint):
    def numbers(value):
        if isinstance(value, dict):
            return sum(map(numbers, value.values()))
        return value.numel() if torch.is_tensor(value) else 0

    content = load_tensors(checkpoint)
    assert numbers(content["trans"]) == 4 * 32 * 32 + 2 * 32 * 64 + 2 * 32
    assert numbers(content) == numbers(content["trans"]) + numbers(content["state"]["optimizer"])
    assert numbers(content) <= 3.01 * numbers(content["trans"])


@pytest.mark.parametrize("optim", [None, "adam"])
def test_a_resumed_run_reaches_the_weights_of_an_unbroken_one(train, optim):
    options = {"train_steps": 60, "save_checkpoint_steps": 23, "dropout": [0.1], "optim": optim}
    whole = train("whole", **options, model_dtype="fp32", learning_rate=0.001, bucket_size=200)
    only_data = dict.fromkeys(["backbone", "src_lang", "tgt_lang", "train_steps", "batch_size"])
    resumed = train("resumed", train_from=str(whole / "model_step_23.pt"), **only_data)
    ends = [trans_of(folder / "model_step_60.pt") for folder in (whole, resumed)]
    assert largest_difference(*ends) < 1e-4
    assert largest_difference(ends[0], trans_of(whole / "model_step_46.pt")) > 1e-3


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({}, {}),
        ({"seed": -1}, {"keep_checkpoint": 1, "encoder_cache_mb": 0, "report_every": 1}),
        ({"seed": -1}, {"overwrite": True}),
    ],
)
def test_the_same_command_goes_on_where_it_was_stopped(train, first, change, caplog):
    caplog.set_level(logging.INFO)
    options = {"train_steps": 6, "save_checkpoint_steps": 2, **first}
    folder = train(**options)
    unbroken = trans_of((folder / "model_step_6.pt").rename(folder / "model_step_6_copy.pt"))
    train(**options, **change)
    assert "Going on from its checkpoint of step 4" in caplog.text
    assert largest_difference(unbroken, trans_of(folder / "model_step_6.pt")) == 0


def test_keep_checkpoint_spares_the_file_that_the_command_starts_from(train, toy_data):
    options = {
        "save_checkpoint_steps": 2,
        "keep_checkpoint": 1,
        "data": {"toy": corpus(toy_data, "train")},
    }
    start = train(**options) / "model_step_4.pt"
    assert saved_steps(train(**options, train_from=str(start), train_steps=10)) == [4, 10]


def test_bleu_validation_keeps_a_reference_with_a_line_separator_whole(train, toy_data, tmp_path):
    scores = []
    for name, space in (("plain", " "), ("odd", "\u2028"), ("odder", "\x85")):
        write_lines(tmp_path / "valid.src", ["red cat", "dog runs"])
        write_lines(tmp_path / "valid.tgt", [f"cat{space}runs", "sleeps here"])
        data = {"toy": corpus(toy_data, "train"), "valid": corpus(tmp_path, "valid")}
        folder = train(name, data=data, valid_metrics=["BLEU", "TER"])
        scores.append(Checkpoint.load(folder / "model_step_4.pt").record["valid"])
    assert scores[0] == scores[1] == scores[2] and "TER" in scores[0]


def test_two_processes_reach_the_weights_of_one_with_the_same_global_batch(config, train):
    options = {"train_steps": 12, "model_dtype": "fp32", "optim": "sgd", "learning_rate": 0.05}
    alone, shared = train("alone", accum_count=[2], **options), config("shared", **options)
    spawn_two_processes(shared)
    half = train("half", **options)
    ends = [trans_of(folder / "model_step_12.pt") for folder in (alone, shared.parent, half)]
    assert largest_difference(ends[0], ends[1]) < 1e-5 < largest_difference(ends[0], ends[2]) / 10


def test_new_options_apply_when_resuming(train, checkpoint):
    options = {"train_steps": 8, "learning_rate": 0, "transforms": ["filtertoolong"]}
    still = train(train_from=str(checkpoint), **options)
    assert largest_difference(trans_of(checkpoint), trans_of(still / "model_step_8.pt")) == 0


@pytest.mark.parametrize("criteria", [None, ["BLEU"], ["accuracy", "TER"]])
def test_early_stopping_keeps_the_best_checkpoint(train, criteria):
    options = {"valid_steps": 2, "save_checkpoint_steps": 2, "keep_checkpoint": 1}
    stopping = {"early_stopping": 2, "early_stopping_criteria": criteria}
    folder = train(train_steps=50, learning_rate=0, model_dtype="fp32", **options, **stopping)
    assert saved_steps(folder) == [2, 6]


def test_lower_perplexity_and_higher_bleu_are_gains():
    history = History()
    assert [history.record(n, {"ppl": v}) for n, v in enumerate([9, 7, 8])] == [True, True, False]
    history = History()
    assert [history.record(n, {"BLEU": v}) for n, v in enumerate([9, 7, 10])] == [True, False, True]


def test_two_lines_with_empty_pairs_and_no_valid_train(train, tmp_path, caplog):
    write_lines(tmp_path / "two.src", ["red cat", "", "dog", "blue\u2028dog"])
    write_lines(tmp_path / "two.tgt", ["cat runs", "here", " ", "dog sleeps"])
    with caplog.at_level(logging.INFO):
        folder = train(data={"two": corpus(tmp_path, "two")}, num_workers=2)
    assert saved_steps(folder) == [4]
    assert "2 pairs, and 2 skipped for an empty side" in caplog.text


def test_a_filter_acts_on_training_data_only(train, caplog):
    options = {"learning_rate": 0, "model_dtype": "fp32"}
    plain = train("plain", **options)
    with caplog.at_level(logging.INFO):
        filtered = train("filtered", transforms=["filtertoolong"], src_seq_length=3, **options)
    scores = [Checkpoint.load(f / "model_step_4.pt").record["valid"] for f in (plain, filtered)]
    assert scores[0] == pytest.approx(scores[1])
    assert "for FilterTooLongTransform" in caplog.text


def test_stock_transforms_take_a_corpus_own_settings(train, toy_data, caplog):
    names = ["normalize", "uppercase", "backbone_tokenize", "filtertoolong"]
    own = corpus(toy_data, "train", transforms=names, upper_corpus_ratio=1.0)
    with caplog.at_level(logging.INFO):
        train(data={"toy": own | {"tgt_seq_length": 7}})
    assert "for FilterTooLongTransform" in caplog.text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 16}, {"batch_size": 16, "batch_type": "sents"}),
        ({"batch_size": 100, "batch_type": "tokens"}, {"batch_size": 100, "batch_type": "tokens"}),
        ({"batch_size": 300, "batch_type": "sents"}, {"batch_size": 300, "batch_type": "sents"}),
        ({"learning_rate": 1.0, "decay_method": "noam"}, {"learning_rate": 1.0}),
        ({"src_lang": "fr", "full_softmax": False, "copy_attn": False}, {"full_softmax": False}),
        ({"accum_count": [2], "seed": 0}, {"accum_count": 2, "seed": 0}),
        ({"src_lang": "de", "tgt_lang": "en"}, {"trans_layers": 3, "full_softmax": True}),
        ({"freeze_encoder": True, "encoder_type": "modular"}, {"trans_layers": 1}),
    ],
)
def test_options_that_the_user_sets_win(train, options, expected):
    used = Checkpoint.load(train(**options) / "model_step_4.pt").record["options"]
    assert {name: used[name] for name in expected} == expected


def test_a_config_in_utf_16_through_a_pipe_with_a_log_in_a_new_folder(config, tmp_path):
    reader, writer = os.pipe()
    os.write(writer, config(log_file=str(tmp_path / "new/log")).read_text().encode("utf-16"))
    os.close(writer)
    run("onmt_train", "-config", f"/dev/fd/{reader}")
    os.close(reader)
    assert "Step 4/4" in (tmp_path / "new/log").read_text()


def test_averaging_gives_the_mean(train, checkpoint, tmp_path):
    other = train(seed=5) / "model_step_4.pt"
    run("onmt_average_models", "-m", checkpoint, other, "-o", tmp_path / "mean.pt")
    mean = {
        name: (array + trans_of(other)[name]) / 2 for name, array in trans_of(checkpoint).items()
    }
    assert largest_difference(mean, trans_of(tmp_path / "mean.pt")) < 1e-6


def test_pairs_whose_numbers_or_codes_differ_are_skipped_and_counted(train, tmp_path, caplog):
    pairs = [("red cat 12", "cat dog"), ("dog 30", "dog 31"), ("red %s", "cat"), ("red 5", "cat 5")]
    write_pairs(tmp_path / "odd", pairs)
    data = {"odd": corpus(tmp_path, "odd")}
    with caplog.at_level(logging.INFO):
        train(data=data)
        assert "skipped 2 for numbers that differ; 1 for codes that differ." in caplog.text
        caplog.clear()
        train(data=data, skip_pair_checks=True, overwrite=True)
    assert "Saved" in caplog.text and "that differ" not in caplog.text


def test_a_module_learns_where_its_targets_have_no_break_spaces(train, tmp_path):
    write_pairs(tmp_path / "spaced", [("red cat?", "cat  dog\u202f?"), ("dog!", "bird !")])
    train(data={"spaced": corpus(tmp_path, "spaced")})
    (saved,) = tmp_path.rglob("model_step_4.pt")
    assert Checkpoint.load(saved).module.spelling.no_break_spaces == {" ?": "\u202f"}
