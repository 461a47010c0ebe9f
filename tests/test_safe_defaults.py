"""Defaults that follow the data: holding out, the anchor, and scaling back."""

import logging
import random
from difflib import SequenceMatcher

import numpy as np
import pytest
import torch
from helpers import corpus, largest_difference, random_trans, sample_pairs, trans_of, write_pairs

import onmt_modular
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.training.amount import Amount
from onmt_modular.training.anchor import Anchor
from onmt_modular.training.corpus import Corpus, CorpusFiles
from onmt_modular.training.defaults import options_for_new_run
from onmt_modular.training.hold_out import with_held_out
from onmt_modular.training.safe_defaults import fitted_to_data
from onmt_modular.training.scaling_back import best_factor, swapped_trans
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.trans import initial_trans


def corpus_of(pairs, name="text"):
    return Corpus(CorpusFiles(name, "", ""), pairs)


def options_of(path):
    return Checkpoint.load(path).record["options"]


def test_no_near_duplicate_of_a_held_out_pair_is_trained_on():
    pairs = sample_pairs("train")[:150]
    pairs += [(source.upper() + " 12", target + "!") for source, target in pairs[:100]]
    pairs += [
        (source.replace(" ", " very ", 1), "anders " + target) for source, target in pairs[50:150]
    ]
    random.Random(0).shuffle(pairs)
    rest, held_out = with_held_out([corpus_of(pairs)], 20)
    assert len(held_out) == 20 and len(pairs) - 80 <= len(rest) <= len(pairs) - 40
    assert [pair for pair in pairs if pair in set(rest)] == list(rest)
    for source, _ in held_out:
        likeness = (
            SequenceMatcher(None, source.lower(), other.lower()).ratio() for other, _ in rest
        )
        assert max(likeness) < 0.82


def test_a_small_corpus_beside_a_large_one_loses_no_pair():
    pairs = sample_pairs("train")[:200]
    small, large, held_out = with_held_out([corpus_of(pairs[:60]), corpus_of(pairs)], 20)
    assert list(small) == pairs[:60] and len(held_out) > 10
    assert not set(held_out) & {*small, *large}


def test_nothing_is_held_out_of_one_sentence_with_many_numbers():
    pairs = [(f"Page {number} is missing.", f"Seite {number} fehlt.") for number in range(300)]
    assert [len(each) for each in with_held_out([corpus_of(pairs)], 30)] == [300]


def test_repeats_do_not_count_as_data(backbones):
    pipeline, pairs = (
        Backbone(backbones["t5"]).pipeline(Direction("en", "de")),
        sample_pairs("valid"),
    )
    once, often = (Amount.of([corpus_of(pairs * times)], pipeline) for times in (1, 50))
    assert often.pairs == 30 and often.tokens == pytest.approx(once.tokens, rel=0.1)


def fitted(pairs, perplexity=4, **chosen):
    return fitted_to_data(
        options_for_new_run(chosen), chosen, Amount(pairs, 20 * pairs), perplexity
    )


def test_the_rate_and_the_steps_follow_the_data():
    tiny, small, large = fitted(20), fitted(2000), fitted(100_000)
    assert tiny.train_steps < small.train_steps < large.train_steps
    assert tiny.anchor_weight > small.anchor_weight > 0
    assert large == options_for_new_run({})  # enough data trains as it always has
    short, long = fitted(200, train_steps=40), fitted(200, train_steps=400)
    assert (long.train_steps, long.learning_rate) == (400, pytest.approx(short.learning_rate / 10))
    assert fitted(200, anchor_weight=0, scale_back="never").anchor_weight == 0


def test_a_model_that_does_not_know_the_task_is_not_held_back():
    assert fitted(200, perplexity=300) == options_for_new_run({})
    assert fitted(10, perplexity=300).anchor_weight > 0


@pytest.mark.parametrize(("peak", "expected"), [(2, 1), (0.63, 0.6), (0.08, 0.1), (-1, 0)])
def test_the_best_factor_is_found(peak, expected):
    def merit(factor):
        return -abs(factor - peak)

    assert best_factor(merit, merit(0), merit(1)) == expected


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_the_anchor_draws_trans_back_to_its_start(backbones, family):
    backbone = Backbone(backbones[family])
    model = ModularModel(backbone.weights, random_trans(backbone.weights))
    first = initial_trans(backbone.weights, 1, "identity")
    with swapped_trans(model, first):
        anchor = Anchor(model, backbone.tokenizer(Direction("en", "de")))
    sources = [[5, 9, 14, 20, 7, 1]]
    layout = model.layout(sources)

    @torch.no_grad()
    def drift():
        encoded = model.encode(sources, layout)
        return float((model.transfer(encoded, layout) - model.without_trans(encoded))[:6].norm())

    before, optimizer = drift(), torch.optim.Adam(model.parameters(), 0.01)
    for step in range(30):
        anchor.add_gradients(step, 1.0)
        optimizer.step()
        optimizer.zero_grad()
    assert drift() < before / 2


def test_without_valid_some_pairs_are_held_out(config, toy_data, caplog):
    caplog.set_level(logging.INFO)
    data = {"toy": corpus(toy_data, "train")}
    result = onmt_modular.train(config(data=data))
    assert list(result.validations) == [0, 4] and "Held out" in caplog.text
    start, end = (f"{result.validations[step]['ppl']:.2f}" for step in (0, 4))
    assert f"from the start to the result: ppl {start} -> {end}" in caplog.messages[-1]


def test_a_config_with_its_own_rate_trains_as_written(config, toy_data):
    written = {"data": {"toy": corpus(toy_data, "train")}, "learning_rate": 0.02}
    off = {"hold_out": 0, "anchor_weight": 0, "scale_back": "never"}
    plain, unguarded = (
        onmt_modular.train(config(n, **written, **o)) for n, o in [("a", {}), ("b", off)]
    )
    assert not plain.validations and options_of(plain.last)["learning_rate"] == 0.02
    assert largest_difference(trans_of(plain.last), trans_of(unguarded.last)) == 0


@pytest.fixture
def wrong_data(toy_data, tmp_path):
    write_pairs(tmp_path / "wrong", [("red cat", "? ? ? ?"), ("dog runs", "? ? ?")])
    return {"wrong": corpus(tmp_path, "wrong"), "valid": corpus(toy_data, "valid")}


def test_the_last_checkpoint_is_never_worse_than_the_start(config, wrong_data):
    start = onmt_modular.train(config("start", train_steps=30)).last
    options = {"train_from": str(start), "reset_optim": "all", "data": wrong_data}
    options |= {"learning_rate": 0.05, "train_steps": 10}
    ruined = onmt_modular.train(config("ruined", scale_back="never", **options))
    guarded = onmt_modular.train(config("guarded", **options))
    at_start = guarded.validations[0]["ppl"]
    assert guarded.validations[10]["ppl"] <= at_start < ruined.validations[10]["ppl"]
    # The weights that were saved are those that were scored.
    options |= {"train_from": str(guarded.last), "train_steps": 1}
    again = onmt_modular.train(config("again", **options))
    assert again.validations[0] == pytest.approx(guarded.validations[10])


@pytest.mark.parametrize("from_module", [False, True])
def test_an_anchored_run_resumes_to_the_same_bits(config, checkpoint, wrong_data, from_module):
    options = {"data": wrong_data, "train_steps": 6, "save_checkpoint_steps": 3}
    if from_module:
        options |= {"train_from": str(checkpoint), "reset_optim": "all"}
    path = config(**options)
    unbroken = onmt_modular.train(path)
    weights = trans_of(unbroken.last)
    assert options_of(unbroken.last)["anchor_weight"] > 0
    unbroken.last.unlink()
    resumed = onmt_modular.train(path)
    assert all(np.array_equal(a, weights[name]) for name, a in trans_of(resumed.last).items())
    assert resumed.validations == unbroken.validations


def test_too_few_pairs_are_trained_on_with_caution(config, wrong_data, caplog):
    result = onmt_modular.train(config(data={"wrong": wrong_data["wrong"]}, train_steps=None))
    used = options_of(result.last)
    assert used["train_steps"] == 20 and used["learning_rate"] < 0.001 < used["anchor_weight"]
    assert "too few" in caplog.text
