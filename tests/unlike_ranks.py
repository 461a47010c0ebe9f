"""Run under torchrun: train in processes that differ, and write down what each one did."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import yaml
from torch import distributed

from onmt_modular import ModularError, train
from onmt_modular.training import run, start, transforms
from onmt_modular.training.trainer import Trainer

RANK = int(os.environ["RANK"])
initial_trans = start.initial_trans


def own_first_weights(*arguments):
    return {name: array + np.float32(RANK) for name, array in initial_trans(*arguments).items()}


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def observe(config):
    with (
        mock.patch.object(start, "initial_trans", own_first_weights),
        mock.patch.object(run, "best_precision", return_value=("bf16", "fp32")[RANK]),
        spy(Trainer, "step") as step,
        spy(transforms, "tokenize_row") as tokenize,
        spy(distributed, "all_reduce") as all_reduce,
    ):
        train(config)
    model = step.call_args.args[0].model
    return {
        "sources": [[source for source, _ in call.args[1][0]] for call in step.call_args_list],
        "tokenised": tokenize.call_count,
        "all_reduces": all_reduce.call_count,
        "precision": model.precision,
        "weights": [array.tolist() for array in model.trained_arrays().values()],
    }


def main(path):
    config = yaml.safe_load(path.read_text())
    distributed.init_process_group("gloo")
    seen = {"unbroken": observe(config)}
    if RANK == 0:
        Path(f"{config['save_model']}_step_{config['train_steps']}.pt").unlink()
    seen["resumed"] = observe(config)
    if RANK == 1:
        files = config["data"]["toy"]
        files["path_tgt"] = files["path_src"]
    try:
        train(config | {"save_model": str(path.with_name("other"))})
    except ModularError as error:
        seen["refusal"] = str(error)
    path.with_name(f"rank{RANK}.json").write_text(json.dumps(seen))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
