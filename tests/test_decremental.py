import json
import os

import pytest
import yaml
from helpers import ROOT, corpus, refusal, run, sample_pairs, write_pairs

from onmt_modular import ModularError, run_decremental, train
from onmt_modular.recipes.decremental import models
from onmt_modular.recipes.decremental.config import Config
from onmt_modular.weights.stored.checkpoint import Checkpoint

PLAIN = {"backbone": "random", "hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1}


@pytest.fixture
def trainings(monkeypatch):
    """The configs that the recipe trains."""
    configs = []

    def recording(config):
        configs.append(config)
        return train(config)

    monkeypatch.setattr(models, "train", recording)
    return configs


def recipe(mixed, folder, **changes):
    write_pairs(folder / "valid", sample_pairs("valid")[:3])
    settings = {
        "src_lang": "en",
        "tgt_lang": "de",
        "pool": corpus(mixed.files[0].parent, "pool"),
        "valid": corpus(folder, "valid"),
        "domain": {"like_src": str(mixed.like[0]), "keep": 128},
        "quality": {"keep": "50%"},
        "train": PLAIN | {"src_vocab_size": 200, "valid_steps": 2},
        "epochs": 1,
        "beam": 1,
        "output": str(folder / "out"),
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(settings | changes))
    return folder / "recipe.yaml"


def test_three_stages_of_plain_models_at_equal_epochs(mixed, trainings, tmp_path, capsys):
    train = PLAIN | {"src_vocab_size": 200, "batch_size": 100, "valid_steps": 6}
    config = recipe(mixed, tmp_path, baseline=True, train=train)
    run("onmt_modular", "decremental", "-config", config)
    table = capsys.readouterr().out
    rows = [row.split()[:3] for row in table.splitlines()[2:5]]
    assert rows == [["unfiltered", "1,200", "12"], ["domain", "128", "2"], ["quality", "64", "1"]]
    assert [each["src_lang"] for each in trainings] == ["en", "de"] * 3
    assert trainings[3]["data"]["train"]["path_src"].endswith("quality/kept.tgt")
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")
    stages = json.loads((tmp_path / "out/results.json").read_text())["stages"]
    assert list(stages[0]["models"][0]["curve"]) == ["6", "12"]
    run("onmt_modular", "decremental", "-config", config)
    assert len(trainings) == 6 and capsys.readouterr().out == table
    for damaged in ("quality/en-de-*/*.pt", "quality/de-en-*/test-*.json"):
        os.truncate(next((tmp_path / "out").glob(damaged)), 30)
    run("onmt_modular", "decremental", "-config", config)
    assert len(trainings) == 7 and capsys.readouterr().out == table


def test_trans_modules_resume_in_the_middle_of_a_run(
    mixed, backbones, trainings, tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO")
    train = {"backbone": backbones["t5"], "train_steps": 2, "batch_size": 8, "valid_steps": 1}
    config = recipe(mixed, tmp_path, train=train, backward={"trans_layers": 2})
    save = Checkpoint.save

    def interrupted(checkpoint, path):
        save(checkpoint, path)
        raise ModularError("Stopped.")

    with monkeypatch.context() as patch, pytest.raises(ModularError, match="Stopped"):
        patch.setattr(Checkpoint, "save", interrupted)
        run_decremental(config)
    outcome = run_decremental(config)
    assert "checkpoint of step 1" in caplog.text and len(trainings) == 5
    backward = Checkpoint.load(outcome.stages[-1].models[1].checkpoint)
    assert (
        str(backward.module.direction) == "de-en"
        and backward.record["options"]["trans_layers"] == 2
    )
    run_decremental(
        recipe(mixed, tmp_path, train=train, backward={"trans_layers": 2}, quality={"keep": 9})
    )
    assert len(trainings) == 7  # only the last stage's data changed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"quality": {"keep": 1.5}}, "a share such as"),
        ({"tgt_lang": False}, 'write "no"'),
        ({"train": {"save_model": "x"}}, "the recipe sets `save_model`"),
        ({"train": PLAIN | {"batch_type": "tokens"}}, "`epochs` needs"),
        ({"test": {"path_src": "gone", "path_tgt": "gone"}}, "gone: No such file"),
    ],
)
def test_mistakes_are_refused_before_training(changes, message, mixed, trainings, tmp_path):
    assert message in refusal(
        "onmt_modular", "decremental", "-config", recipe(mixed, tmp_path, **changes)
    )
    assert not trainings


def test_the_shipped_config_reads():
    assert Config.read(ROOT / "yaml_configs/decremental/en-zh-law.yaml").baseline


@pytest.mark.parametrize("name", ["results.json", "curves.png", "quality/kept.src"])
def test_no_file_of_the_users_is_replaced(name, mixed, trainings, tmp_path):
    own = tmp_path / "out" / name
    own.parent.mkdir(parents=True)
    own.write_text("bees\n")
    domain = {"like_src": str(own if "kept" in name else mixed.like[0])}
    config = recipe(mixed, tmp_path, domain=domain)
    assert str(own) in refusal("onmt_modular", "decremental", "-config", config)
    assert own.read_text() == "bees\n" and not trainings
