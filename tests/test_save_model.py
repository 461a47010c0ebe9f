"""`onmt_train` with a `save_model` that is in use."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import (
    corpus,
    refusal,
    run,
    spawn_two_processes,
    toy_config,
    write_lines,
)

from onmt_modular import ModularError
from onmt_modular.training import launch
from onmt_modular.training.data_section import DataSection
from onmt_modular.training.destination import sole_run
from onmt_modular.weights.stored.checkpoint import Checkpoint

RANDOM = {"backbone": "random", "hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1}


class Folder:
    """Runs with one `save_model`, which saves steps 2, 4 and 6."""

    def __init__(self, path, backbone, data):
        self.path, self._backbone, self._data = path, backbone, data

    def config(self, **changes):
        options = {"train_steps": 6, "save_checkpoint_steps": 2} | changes
        options.setdefault("data", {"toy": corpus(self._data, "train")})
        return toy_config(self.path, options.pop("backbone", self._backbone), self._data, **options)

    def train(self, **changes):
        run("onmt_train", "-config", self.config(**changes))
        return self.files()

    def refused(self, **changes):
        before = self.files()
        message = refusal("onmt_train", "-config", self.config(**changes))
        assert self.files() == before
        return message

    def files(self):
        return {path.name: path.read_bytes() for path in self.path.glob("model*") if path.is_file()}

    def step(self, number):
        return self.path / f"model_step_{number}.pt"

    def steps(self):
        return sorted(int(path.stem.rpartition("_")[2]) for path in self.path.glob("model*.pt"))


@pytest.fixture
def folder(tmp_path, backbones, toy_data, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "run").mkdir()
    return Folder(tmp_path / "run", backbones["t5"], toy_data)


def weights(path):
    return {name: array.tobytes() for name, array in Checkpoint.load(path).trained.items()}


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(max(weights(path).values(), key=len)) + 2] ^= 0x40
    path.write_bytes(content)


def as_first_release(path):
    saved = Checkpoint.load(path)
    state = {key: saved.state[key] for key in saved.state.keys() - {"identity", "started"}}
    replace(saved, state=state).save(path)


def stop_after_a_save(monkeypatch):
    save = Checkpoint.save

    def stopping(checkpoint, path):
        monkeypatch.setattr(Checkpoint, "save", save)
        save(checkpoint, path)
        raise ModularError("Stopped.")

    monkeypatch.setattr(Checkpoint, "save", stopping)


@pytest.mark.parametrize("kind", ["finished", "stopped"])
def test_other_options_are_refused_before_any_text_is_read(folder, kind, monkeypatch):
    folder.train()
    if kind == "stopped":
        folder.step(6).unlink()
    monkeypatch.setattr(DataSection, "run_filters", None)
    message = folder.refused(learning_rate=0.5, train_steps=3)
    assert f"{kind} run that differs in `learning_rate`, `train_steps`" in message
    assert all(way in message for way in ("`train_from`", "another `save", "`overwrite: true`"))


@pytest.mark.parametrize("name", ["train", "valid"])
def test_other_text_is_refused_before_the_backbone_loads(
    folder, toy_data, name, tmp_path, monkeypatch
):
    text = shutil.copytree(toy_data, tmp_path / "text")
    data = {"train": corpus(text, "train"), "valid": corpus(text, "valid")}
    folder.train(data=data)
    (text / f"{name}.tgt").write_text("cat " + (text / f"{name}.tgt").read_text())
    monkeypatch.setattr(launch, "start_fresh", None)
    assert f"differs in the text of '{name}'" in folder.refused(data=data)


def test_another_pool_is_refused_before_a_filter_replaces_what_it_kept(folder, mixed, tmp_path):
    pool = [shutil.copy(path, tmp_path) for path in mixed.files]
    options = {"transforms": ["domain_filter"], "domain_like_src": str(mixed.like[0])}
    options["data"] = {"pool": corpus(tmp_path, "pool")}
    folder.train(**options)
    kept = folder.path / "model.filters/pool/domain/kept.src"
    before = kept.read_bytes()
    for path in pool:
        write_lines(tmp_path / path, (tmp_path / path).read_text().splitlines()[:600])
    assert "differs in the text of 'pool" in folder.refused(**options)
    assert kept.read_bytes() == before


def test_other_weights_under_the_backbones_name_are_refused(folder, backbones, tmp_path):
    backbone = str(shutil.copytree(backbones["t5"], tmp_path / "t5"))
    folder.train(backbone=backbone)
    shutil.copytree(backbones["t5-other"], backbone, dirs_exist_ok=True)
    assert "other options, text or weights" in folder.refused(backbone=backbone)


@pytest.mark.parametrize("options", [{}, {"seed": -1}, RANDOM])
def test_the_same_finished_run_is_done(folder, options, caplog):
    assert folder.train(**options) == folder.train(**options, report_every=1, keep_checkpoint=1)
    assert f"This run is done: {folder.step(6)}" in caplog.text


@pytest.mark.parametrize(
    "options", [{"transforms": ["filtertoolong"]}, {"keep_checkpoint": 1}, RANDOM | {"seed": -1}]
)
def test_a_run_that_the_first_release_finished_is_done(folder, options, caplog):
    folder.train(**options)
    for step in folder.steps():
        as_first_release(folder.step(step))
    assert folder.files() == folder.train(**options) and "This run is done" in caplog.text
    assert "is taken" in folder.refused(**options, label_smoothing=0.3)
    assert "is taken" in folder.refused(**options | {"transforms": ["uppercase"]})
    assert "is taken" in folder.refused(**options, tgt_lang="fr")


@pytest.mark.parametrize("kind", ["text", "stock", "cut", "flipped", "released", "folder"])
def test_a_file_that_bears_a_checkpoints_name_is_left_alone(folder, kind):
    folder.train(train_steps=2)
    path = folder.step(2)
    {
        "text": lambda: path.write_text("notes"),
        "stock": lambda: torch.save({"model": {}}, path),
        "cut": lambda: os.truncate(path, 5000),
        "flipped": lambda: flip_a_weight(path),
        "released": lambda: replace(Checkpoint.load(path), state=None).save(path),
        "folder": lambda: (path.unlink(), path.mkdir()),
    }[kind]()
    reason = "is damaged" if kind in ("cut", "flipped") else "is not a checkpoint that this run"
    assert f"{path} {reason}" in folder.refused(train_steps=2)


def test_a_longer_name_is_another_save_model(folder):
    other = write_lines(folder.path / "model_step_1_step_2.pt", ["notes"])
    folder.train(overwrite=True)
    assert other.read_text() == "notes\n"


def test_a_vocabulary_is_replaced_only_if_told(folder):
    vocabulary = write_lines(folder.path / "model.spm", ["the user's own"])
    assert f"{vocabulary} holds another vocabulary" in folder.refused(**RANDOM)
    folder.train(**RANDOM, overwrite=True)
    assert [vocabulary.read_bytes()] == list(Checkpoint.load(folder.step(6)).whole.files.values())


@pytest.mark.parametrize(
    "damage",
    [flip_a_weight, lambda path: os.truncate(path, 5000), lambda path: os.truncate(path, 0)],
)
def test_a_damaged_newest_checkpoint_does_not_lose_the_run(folder, damage, caplog):
    folder.train()
    unbroken = weights(folder.step(6))
    damage(folder.step(6))
    damaged = folder.step(6).read_bytes()
    assert folder.train()["model_step_6.pt.damaged-1"] == damaged
    assert "checkpoint of step 4" in caplog.text and weights(folder.step(6)) == unbroken


def test_overwrite_replaces_the_whole_run_once_it_has_a_checkpoint(folder, monkeypatch, caplog):
    folder.train()
    assert "filtered out" in folder.refused(
        overwrite=True, transforms=["filtertoolong"], src_seq_length=1
    )
    new = {"overwrite": True, "train_steps": 9, "save_checkpoint_steps": 3}
    stop_after_a_save(monkeypatch)
    with pytest.raises(SystemExit, match="Stopped"):
        folder.train(**new)
    folder.train(**new)
    assert "checkpoint of step 3" in caplog.text and folder.steps() == [3, 6, 9]


def test_overwrite_trains_a_finished_run_again_and_resumes_that(folder, monkeypatch, caplog):
    folder.train()
    stop_after_a_save(monkeypatch)
    with pytest.raises(SystemExit, match="Stopped"):
        folder.train(overwrite=True)
    folder.train(overwrite=True)
    assert "checkpoint of step 2" in caplog.text and folder.steps() == [2, 4, 6]


@pytest.mark.parametrize("key", ["backbone", "train_from", "its backbone"])
def test_overwrite_spares_what_the_run_needs(folder, key, toy_data, tmp_path):
    before, needed = folder.train(**RANDOM), str(folder.step(6))
    options = {"backbone": needed}
    if key == "its backbone":
        run("onmt_train", "-config", toy_config(tmp_path / "module", needed, toy_data))
        needed = str(tmp_path / "module/model_step_4.pt")
    if key != "backbone":
        options = {"backbone": None, "train_from": needed, "reset_optim": "all"}
    assert "would replace" in folder.refused(**options, overwrite=True)
    after = folder.train(**options, overwrite=True, train_steps=3, keep_checkpoint=1)
    assert folder.steps() == [3, 6] and after["model_step_6.pt"] == before["model_step_6.pt"]


def test_overwrite_does_not_write_through_a_link(folder, tmp_path):
    elsewhere = write_lines(tmp_path / "best.pt", ["weights"])
    folder.step(2).symlink_to(elsewhere)
    folder.train(overwrite=True)
    assert elsewhere.read_text() == "weights\n"


def test_going_on_from_an_earlier_step_keeps_the_later_ones_unless_told(folder):
    before = folder.train()
    options = {"train_from": str(folder.step(4)), "learning_rate": 0.001, "train_steps": 5}
    assert f"{folder.step(6)} is of a finished run" in folder.refused(**options)
    after = folder.train(**options, overwrite=True)
    assert folder.steps() == [2, 4, 5] and after["model_step_2.pt"] == before["model_step_2.pt"]


def test_keep_checkpoint_deletes_only_what_this_run_wrote(folder, caplog):
    before = folder.train()
    options = {"train_from": str(folder.step(6)), "train_steps": 12, "keep_checkpoint": 1}
    after = folder.train(**options)
    assert folder.steps() == [2, 4, 6, 12] and before.items() <= after.items()
    assert folder.train(**options) == after == folder.train()
    assert caplog.text.count("This run is done") == 2


def test_a_second_run_is_refused_until_the_first_is_killed(folder):
    holding = (
        "import sys; from onmt_modular.training.destination import sole_run\n"
        "with sole_run(sys.argv[1]): print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", holding, folder.path / "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "Another run is training" in folder.refused(overwrite=True)
        first.send_signal(signal.SIGKILL)
    assert len(folder.train()) == 3 and not list(folder.path.glob("*.lock"))


def test_under_torchrun_every_process_is_refused_resumes_or_is_done(folder):
    config = folder.config()
    with sole_run(str(folder.path / "model")), pytest.raises(AssertionError) as failure:
        spawn_two_processes(config, nodes=2)
    assert "Error: Another run is training" in str(failure.value)
    spawn_two_processes(config)
    unbroken = weights(folder.step(6))
    folder.step(6).unlink()
    earlier = folder.files()
    spawn_two_processes(config)
    finished = folder.files()
    assert weights(folder.step(6)) == unbroken and earlier.items() <= finished.items()
    spawn_two_processes(config)
    assert folder.files() == finished and "the number of processes" in folder.refused()


@pytest.mark.parametrize("name", ["train.src", "config.yaml", "model_step_2.pt"])
def test_a_log_is_never_appended_to_an_input_or_a_checkpoint(folder, toy_data, name):
    shutil.copytree(toy_data, folder.path, dirs_exist_ok=True)
    folder.train(train_steps=2)
    log = f"{folder.path}/../run/{name}"
    config = folder.config(data={"toy": corpus(folder.path, "train")}, log_file=log)
    before = (folder.path / name).read_bytes()
    assert "`log_file" in refusal("onmt_train", "-config", config)
    assert (folder.path / name).read_bytes() == before
