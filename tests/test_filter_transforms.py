from collections import Counter

import pytest
import torch
from helpers import (
    corpus,
    kept_pairs,
    lines_of,
    refusal,
    run,
    sample_pairs,
    stock_config,
    toy_config,
    write_lines,
    write_pairs,
)

from onmt_modular import filter_domain
from onmt_modular.filtering.score_store import ScoreStore
from onmt_modular.weights.stored.checkpoint import Checkpoint


def data(mixed, **more):
    folder = mixed.files[0].parent
    return {"pool": corpus(folder, "pool", **more), "valid": corpus(folder, "like")}


def test_both_filters_in_a_run_of_ours(mixed, backbones, checkpoint, tmp_path, monkeypatch, caplog):
    settings = {
        "data": data(mixed),
        "transforms": ["domain_filter", "quality_filter"],
        "domain_like_src": str(mixed.like[0]),
        "domain_keep": 100,
        "quality_forward": str(checkpoint),
        "quality_keep": 0.5,
        "train_steps": 12,
    }
    config = toy_config(tmp_path, backbones["t5"], tmp_path, **settings)
    run("onmt_train", "-config", config)
    assert Checkpoint.load(tmp_path / "model_step_12.pt").record["data"][0]["pairs"] == 50
    filter_domain(*mixed.files, tmp_path / "command", like_src=mixed.like[0], keep=100)
    assert set(kept_pairs(tmp_path / "model.filters/pool/quality")) < set(
        kept_pairs(tmp_path / "command")
    )
    assert "1,100 off domain" in caplog.text and "'valid': 60 pairs" in caplog.text
    monkeypatch.delattr(ScoreStore, "write")  # a second run scores nothing
    run(
        "onmt_train",
        "-config",
        config,
        "-train_from",
        tmp_path / "model_step_12.pt",
        "-train_steps",
        13,
    )


def test_a_stock_run_sees_the_kept_pairs_only(mixed, tmp_path):
    own = {"transforms": ["domain_filter"], "domain_keep": "10%"}
    links = write_lines(tmp_path / "links", [f"{line}-0" for line in range(1200)])
    settings = {
        "data": data(mixed, **own, path_align=str(links)),
        "domain_like_src": str(mixed.like[0]),
    }
    run(
        "onmt_build_vocab", "-config", stock_config(tmp_path, tmp_path, **settings), "-n_sample", -1
    )
    kept = kept_pairs(folder := tmp_path / "data.filters/pool/domain")
    counted = {word: int(count) for word, count in map(str.split, lines_of(tmp_path / "vocab"))}
    assert len(kept) == 120 and counted == Counter(" ".join(map(" ".join, kept)).split())
    assert [mixed.pairs[int(link[:-2])] for link in lines_of(folder / "kept.align")] == kept


def test_a_stock_model_goes_on_with_a_filter_and_keeps_its_vocabulary(mixed, tmp_path):
    config = stock_config(tmp_path, tmp_path, data=data(mixed))
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    run("onmt_train", "-config", config)
    write_lines(tmp_path / "vocab", lines_of(tmp_path / "vocab")[::-1])
    changes = {
        "transforms": ["domain_filter"],
        "domain_like_tgt": str(mixed.like[1]),
        "train_from": str(tmp_path / "stock_step_3.pt"),
        "train_steps": 4,
        "num_threads": 1,  # an option of onmt_build_vocab
    }
    run("onmt_train", "-config", stock_config(tmp_path, tmp_path, data=data(mixed), **changes))
    before, after = (
        torch.load(tmp_path / f"stock_step_{n}.pt", weights_only=False) for n in (3, 4)
    )
    assert before["vocab"] == after["vocab"]
    assert [path.name for path in (tmp_path / "data.filters").iterdir()] == ["pool"]
    source, _ = write_pairs(tmp_path / "new", sample_pairs("other")[:3])
    files = ("-model", tmp_path / "stock_step_4.pt", "-src", source, "-output", tmp_path / "out")
    run("onmt_translate", *files, "-transforms", "domain_filter", "-max_length", 3)
    assert len(lines_of(tmp_path / "out")) == 3


@pytest.mark.parametrize("is_stock", [False, True])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"domain_kep": 5}, "Did you mean 'domain_keep'"),
        ({"domain_threshold": 98}, "kept no pair"),
        ({"domain_threshold": "high"}, "cannot be high"),
        ({"quality_keep": 5}, "quality_keep"),
        ({"transforms": ["domain_filter", "quality_filter"]}, "Name a model"),
    ],
)
def test_mistakes_are_refused(changes, message, is_stock, mixed, backbones, tmp_path):
    settings = {
        "data": data(mixed),
        "transforms": ["domain_filter"],
        "domain_like_src": str(mixed.like[0]),
    }
    if is_stock:
        config = stock_config(tmp_path, tmp_path, **settings | changes)
    else:
        config = toy_config(tmp_path, backbones["t5"], tmp_path, **settings | changes)
    assert message in refusal("onmt_train", "-config", config)
