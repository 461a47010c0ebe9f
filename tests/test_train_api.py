"""`onmt_modular.train` and `onmt_modular train`. Only the comparisons need OpenNMT-py."""

import logging
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import SCRIPTS, corpus, refusal, run, spawn, toy_config

from onmt_modular import ModularError, hardware, train
from onmt_modular.errors import is_installed
from onmt_modular.weights.stored.checkpoint import Checkpoint

needs_opennmt = pytest.mark.skipif(not is_installed("onmt"), reason="needs OpenNMT-py")
RANDOM = {"backbone": "random", "hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1}


@pytest.fixture
def config(tmp_path, backbones, toy_data):
    def make(name="run", backbone=backbones["t5"], **changes):
        return toy_config(tmp_path / name, backbone, toy_data, **changes)

    return make


def weights(path):
    return {name: array.tobytes() for name, array in Checkpoint.load(path).trained.items()}


def test_the_result_lists_the_checkpoints_with_their_scores(config, tmp_path):
    steps = {"train_steps": 6, "valid_steps": 2, "save_checkpoint_steps": 1, "keep_checkpoint": 2}
    path = config(**steps, learning_rate=0, model_dtype="fp32", valid_metrics="BLEU")
    result = train(path)
    assert [each.step for each in result.checkpoints] == [2, 5, 6]  # the first of equals is best
    assert {each.path for each in result.checkpoints} == set(path.parent.glob("*.pt"))
    for each in result.checkpoints:
        assert each.scores == Checkpoint.load(each.path).record["valid"]
    assert (result.best.name, result.last.name) == ("model_step_2.pt", "model_step_6.pt")
    assert list(result.validations) == [0, 2, 4, 6] and not result.was_done
    header, _, *rows = str(result).splitlines()
    assert header.split() == ["step", "ppl", "accuracy", "BLEU", "checkpoint"]
    assert rows[0].endswith(f"{result.best} (best)") and rows[1].split()[0] == "5"
    again = train(str(path))
    assert again.was_done and str(again) == str(result) and again.validations == result.validations


def test_a_mapping_may_hold_paths_and_tuples(backbones, toy_data, tmp_path):
    folder = tmp_path / "it's a \\ folder"
    folder.symlink_to(toy_data)
    data = {"toy": {"path_src": folder / "train.src", "path_tgt": folder / "train.tgt"}}
    settings = {"backbone": Path(backbones["t5"]), "src_lang": "en", "tgt_lang": "de", "seed": None}
    settings |= {"data": data, "save_model": tmp_path / "m", "transforms": ("word_noise",)}
    result = train(settings | {"train_steps": 2, "hold_out": 0})
    assert result.best == result.last == tmp_path / "m_step_2.pt"
    assert "best" not in str(result).replace(str(tmp_path), "")


@needs_opennmt
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": "1e-3", "dropout": [0.1], "accum_count": 2, "gram_weight": 1},
        {"full_softmax": False, "copy_attn": False, "param_init": 0, "valid_metrics": "TER"},
        {"transforms": ["uppercase", "filtertoolong"], "upper_corpus_ratio": 1, "seed": 3},
        {"decay_method": "noam", "optim": "adam", "transforms": "word_noise", "word_drop": 0},
        RANDOM | {"share_vocab": True, "src_vocab_size": 50, "post_norm": True},
    ],
)
def test_a_run_is_the_same_through_onmt_train(config, options, caplog):
    caplog.set_level(logging.INFO)
    ours, theirs = config("ours", **options), config("theirs", **options)
    result = train(yaml.safe_load(ours.read_text()))
    run("onmt_train", "-config", theirs)
    found = train(theirs)
    assert found.was_done and weights(found.last) == weights(result.last)
    assert found.validations == result.validations
    caplog.clear()
    run("onmt_train", "-config", ours)
    assert "This run is done" in caplog.text


@needs_opennmt
def test_a_filtered_run_is_the_same_through_onmt_train(config, mixed):
    options = {"transforms": ["domain_filter"], "domain_like_src": str(mixed.like[0])}
    path = config(**options, domain_keep=50, data={"pool": corpus(mixed.files[0].parent, "pool")})
    run("onmt_train", "-config", path)
    assert train(path).was_done


def test_only_the_order_of_the_training_corpora_makes_another_run(config, toy_data):
    first, second, valid = (corpus(toy_data, name) for name in ("train", "test", "valid"))
    settings = yaml.safe_load(config().read_text())
    train(settings | {"data": {"a": first, "b": second, "valid": valid}})
    reordered = {"valid": valid, "a": dict(reversed(first.items())), "b": second}
    assert train(settings | {"data": reordered}).was_done
    with pytest.raises(ModularError, match="differs in `data`"):
        train(settings | {"data": {"b": second, "a": first, "valid": valid}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trans_layer": 2}, "`trans_layer` is not an option. Did you mean 'trans_layers'?"),
        ({"ful_softmax": False}, "Did you mean 'full_softmax'?"),
        ({"backbone": None, "backbne": "t5"}, "Did you mean 'backbone'?"),
        ({"backbone": None, "tgt_lang": None}, "names no model"),
        ({"backbone": None, "src_vocab": "vocab.txt"}, "names no model"),
        ({"data": None}, "`data` needs a corpus"),
        ({"hidden_size": 256}, "`hidden_size` does not apply"),
        ({"src_vocab": "vocab.txt"}, "`src_vocab` does not apply"),
        ({"domain_keep": 5}, "`domain_keep` does not apply"),
        ({"freeze_decoder": False}, "`freeze_decoder` can only be True"),
        ({"param_init": 0.1}, "`param_init` can only be 0."),
        ({"world_size": 2}, "torchrun --nproc-per-node 2 --no-python onmt_modular train"),
        ({"gpu_ranks": [3]}, "gpu_ranks"),
        ({"optim": "fusedadam"}, "`optim` takes shampoo"),
        ({"reset_optim": "some"}, "`reset_optim` takes"),
        ({"model_dtype": "fp16"}, "Use bf16"),
        ({"trans_layers": 0}, "`trans_layers` must be at least 1"),
        ({"train_steps": 2.5}, "`train_steps` must be a whole number, not 2.5."),
        ({"overwrite": "maybe"}, "`overwrite` must be true or false"),
        ({"save_model": ["a", "b"]}, "`save_model` must be one value"),
        ({"dropout": [0.1, 0.2]}, "`dropout` takes one value"),
        ({"transforms": ["sentencepiece"]}, "'sentencepiece' cannot apply"),
        ({"transforms": ["word_nois"]}, "Did you mean 'word_noise'?"),
        ({"transforms": ["word_noise"], "word_drop": 1}, "`word_drop` must be"),
        ({"tgt_lang": False}, 'Write `tgt_lang: "no"`'),
        ({"train_from": "missing.pt"}, "missing.pt does not exist"),
        ({"save_model": f"{os.devnull}/model"}, os.devnull),
    ],
)
def test_a_mistake_raises_a_modular_error(config, options, message, tmp_path):
    with pytest.raises(ModularError) as error:
        train(config(**options))
    assert message in str(error.value) and not list(tmp_path.rglob("*.pt"))


def test_a_config_that_is_missing_or_no_mapping_is_refused(tmp_path):
    (tmp_path / "list.yaml").write_text("- backbone\n")
    assert "No such file" in refusal("onmt_modular", "train", "-config", tmp_path / "gone.yaml")
    assert "must hold options" in refusal(
        "onmt_modular", "train", "-config", tmp_path / "list.yaml"
    )


def test_a_log_is_written_to_its_file_but_never_into_the_config(config, tmp_path):
    train(config(log_file=str(tmp_path / "new/log")))
    assert "Step 4/4" in (tmp_path / "new/log").read_text()
    with pytest.raises(ModularError, match="`log_file"):
        train(config(log_file=str(tmp_path / "run/config.yaml")))


@pytest.mark.parametrize("fails", [False, True])
def test_the_process_is_left_as_it_was(config, fails, monkeypatch, tmp_path):
    logger = logging.getLogger("onmt")
    monkeypatch.setattr(logger, "level", logging.NOTSET)
    monkeypatch.setattr(hardware.ctypes, "CDLL", lambda *_: pytest.fail("retuned the allocator"))

    def state():
        generators = random.getstate(), np.random.get_state()[1].tobytes()
        of_torch = torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()
        return generators, of_torch, logger.level, list(logger.handlers), dict(os.environ)

    path = config(dropout=0.1, valid_metrics=["BLEU"], log_file=str(tmp_path / "log"))
    if fails:
        monkeypatch.setattr(Checkpoint, "save", lambda *_: os.stat(tmp_path / "gone"))
    with torch.no_grad():
        before = state()
        if fails:
            with pytest.raises(ModularError, match="gone"):
                train(path)
        else:
            train(path)
        assert state() == before


def test_training_needs_no_opennmt_unless_the_config_names_a_part_of_it(config, mixed, toy_data):
    data = {
        "pool": corpus(mixed.files[0].parent, "pool", transforms=["domain_filter"]),
        "text": {"path_src": str(toy_data / "train.src"), "lang": "en"},
        "valid": corpus(toy_data, "valid"),
    }
    filtering = {"domain_like_src": str(mixed.like[0]), "domain_keep": 50}
    configs = [
        config("whole", **RANDOM, **filtering, data=data, valid_metrics=["BLEU"]),
        config("trans", valid_metrics=["BLEU"]),
        config("transform", transforms=["filtertoolong"], src_seq_length=3),
        config("schedule", decay_method="noam"),
    ]
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["onmt", "pyonmttok", "configargparse"]))  # unimportable
        from onmt_modular import ModularError, train
        for path in sys.argv[1:]:
            try:
                print(train(path).last.name)
            except ModularError as error:
                print(error)
    """
    done = subprocess.run([sys.executable, "-c", program, *configs], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    whole, trans, transform, schedule = done.stdout.splitlines()
    assert whole == trans == "model_step_4.pt"
    assert "'filtertoolong' needs OpenNMT-py, which is not installed" in transform
    assert "'noam' needs OpenNMT-py, which is not installed" in schedule
    assert done.stderr.count("Step 4/4") == 2  # progress is shown, and only once


def test_the_command_runs_under_torchrun(config):
    options = {"model_dtype": "fp32", "optim": "sgd", "learning_rate": 0.05}
    alone = Checkpoint.load(train(config("alone", accum_count=2, **options)).last).trained
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    command = ["--no-python", SCRIPTS / "onmt_modular", "train", "-config", config(**options)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    printed = spawn("torchrun", *launcher, *command, env=environment, timeout=300).stdout
    [row] = [line for line in printed.splitlines() if "model_step_4.pt" in line]
    shared = Checkpoint.load(row.split()[-2]).trained
    assert max(np.abs(alone[name] - shared[name]).max() for name in alone) < 1e-5
