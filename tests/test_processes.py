"""Two real processes on gloo, which start with other weights and would pick other precisions."""

import json

import pytest
from helpers import ROOT, corpus, lines_of, spawn_two_processes, toy_config, write_pairs

PAIRS, STEPS_PER_EPOCH = 48, 6  # two processes, with batches of four


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, backbones, toy_data):
    folder = tmp_path_factory.mktemp("ranks")
    pairs = zip(lines_of(toy_data / "train.src"), lines_of(toy_data / "train.tgt"), strict=True)
    write_pairs(folder / "few", list(pairs)[:PAIRS])
    options = {"train_steps": 2 * STEPS_PER_EPOCH, "save_checkpoint_steps": 7, "batch_size": 4}
    options |= {"data": {"toy": corpus(folder, "few")}, "bucket_size": 24, "full_softmax": True}
    config = toy_config(folder, backbones["t5"], toy_data, learning_rate=0.001, **options)
    spawn_two_processes(config, program=[ROOT / "tests/unlike_ranks.py"])
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


def test_each_example_comes_once_an_epoch(ranks):
    for first in (0, STEPS_PER_EPOCH):
        epoch = [rank["unbroken"]["sources"][first : first + STEPS_PER_EPOCH] for rank in ranks]
        sources = [tuple(source) for batches in epoch for batch in batches for source in batch]
        assert len(sources) == len(set(sources)) == PAIRS


def test_each_process_tokenises_half(ranks):
    assert [rank["unbroken"]["tokenised"] for rank in ranks] == [PAIRS, PAIRS]  # of two epochs


def test_a_step_has_one_all_reduce(ranks):
    assert ranks[0]["unbroken"]["all_reduces"] == 2 * STEPS_PER_EPOCH


def test_all_take_the_precision_that_each_has(ranks):
    assert [rank["unbroken"]["precision"] for rank in ranks] == ["fp32", "fp32"]


def test_all_end_with_the_same_weights(ranks):
    assert ranks[0]["unbroken"]["weights"] == ranks[1]["unbroken"]["weights"]


def test_a_resumed_run_takes_the_same_batches_to_the_same_weights(ranks):
    for rank in ranks:
        assert rank["resumed"]["sources"] == rank["unbroken"]["sources"][7:]
        assert rank["resumed"]["weights"] == rank["unbroken"]["weights"]


def test_other_text_in_one_process_ends_all(ranks):
    for rank in ranks:
        assert "rank 0 and 1 differ in the text of 'toy'" in rank["refusal"]
