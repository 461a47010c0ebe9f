"""Training on a stand-in for a GPU: every tensor is in its place, and the host seldom waits."""

from unittest import mock

import numpy as np
import pytest
import torch
from device_guard import DeviceGuard
from helpers import toy_config

from onmt_modular import ModularError, train
from onmt_modular.training import launch
from onmt_modular.training.run import Run
from onmt_modular.weights.stored.checkpoint import Checkpoint


def test_the_guard_computes_counts_and_refuses():
    with DeviceGuard() as guard:
        there = torch.tensor([1.0, -2.0], device=guard.device)
        assert len(guard.uploads) == 1
        doubled = (there * torch.tensor(2.0)).add_(torch.ones(2).to(there, non_blocking=True))
        assert len(guard.uploads) == 1 and not guard.reads
        assert doubled.tolist() == [3, -3] and float(there[0]) == 1 and len(there[there > 0]) == 1
        assert len(guard.reads) == 3
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(2)
        with pytest.raises((RuntimeError, TypeError)):
            there.numpy()


def train_on_device(config):
    """Return the result, and the guard's reads and uploads in each step."""
    waits, step = {}, Run._step

    def watched(run, number, *arguments):
        guard.reset()
        step(run, number, *arguments)
        waits[number] = list(guard.reads), list(guard.uploads)

    with (
        DeviceGuard() as guard,
        mock.patch.object(launch, "training_device", return_value=guard.device),
        mock.patch.object(Run, "_step", watched),
    ):
        return train(config), waits


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("t5", {"model_dtype": "bf16", "gram_weight": 1, "dropout": 0.1}),
        ("nllb", {"accum_count": 2, "anchor_weight": 1, "valid_metrics": ["BLEU"]}),
        ("marian", {"train_backbone": True}),
    ],
)
def test_a_step_does_not_wait_for_the_device(backbones, toy_data, tmp_path, family, options):
    options = {"train_steps": 6, "batch_size": 8, "model_dtype": "fp32", **options}
    _, waits = train_on_device(toy_config(tmp_path, backbones[family], toy_data, **options))
    reads, uploads = waits[5]  # Shampoo's first four steps each renew its whitening
    assert reads == []
    assert uploads == []
    assert len(waits[6][0]) == 1  # the loss, for the log's last line


def test_the_device_reaches_the_weights_of_the_cpu_across_a_resume(backbones, toy_data, tmp_path):
    options = {"model_dtype": "fp32", "full_softmax": True, "save_checkpoint_steps": 2}
    options |= {"batch_size": 8, "learning_rate": 0.001}
    on_cpu = train(toy_config(tmp_path / "cpu", backbones["t5"], toy_data, **options))
    options["train_from"] = str(on_cpu.checkpoints[0].path)
    resumed, _ = train_on_device(toy_config(tmp_path / "gpu", backbones["t5"], toy_data, **options))
    wanted, found = (Checkpoint.load(result.last).trained for result in (on_cpu, resumed))
    assert max(np.abs(wanted[name] - found[name]).max() for name in wanted) < 1e-4
    assert resumed.validations[4] == pytest.approx(on_cpu.validations[4], rel=1e-3)


@pytest.mark.parametrize("optim", ["adagrad", "shampoo"])
def test_divergence_between_two_reads_is_never_saved(backbones, toy_data, tmp_path, optim):
    options = {"optim": optim, "learning_rate": 1e38, "model_dtype": "fp32", "batch_size": 8}
    with pytest.raises(ModularError, match="diverged"):
        train_on_device(toy_config(tmp_path, backbones["t5"], toy_data, **options))
    assert not list(tmp_path.glob("*.pt"))
