"""What `onmt_train` refuses, before it trains."""

import pytest
from helpers import (
    corpus,
    refusal,
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trans_layer": 2}, "`trans_layer` is not an option. Did you mean 'trans_layers'?"),
        ({"train_step": 2, "train_steps": None}, "Did you mean 'train_steps'?"),
        ({"backbone": None, "backbne": "t5"}, "Did you mean 'backbone'?"),
        ({"hidden_size": 256}, "`hidden_size` does not apply"),
        ({"src_vocab": "vocab.txt"}, "`src_vocab` does not apply"),
        ({"freeze_decoder": False}, "`freeze_decoder` can only be True"),
        ({"param_init": 0.1}, "`param_init` can only be 0"),
        ({"save_format": "safetensors"}, "`save_format` can only be pytorch"),
        ({"world_size": 2}, "`world_size: 2` needs"),
        ({"gpu_ranks": [3]}, "gpu_ranks"),
        ({"optim": "fusedadam"}, "`optim` takes"),
        ({"model_dtype": "fp16"}, "Use bf16"),
        ({"trans_layers": 0}, "`trans_layers` must be at least 1"),
        ({"trans_layers": "two"}, "trans_layers"),
        ({"dropout": [0.1, 0.2]}, "`dropout` takes one value"),
        ({"transforms": ["sentencepiece"]}, "'sentencepiece' cannot apply"),
        ({"early_stopping_criteria": ["blue"]}, "not blue"),
        ({"tgt_lang": None}, "`tgt_lang` is missing"),
        ({"tgt_lang": "German"}, "'German' is not a language code"),
        ({"tgt_lang": False}, "tgt_lang"),
        ({"backbone": "./no/such/folder"}, "neither a model folder nor a hub name"),
        ({"train_from": "missing.pt"}, "missing.pt does not exist"),
        ({"save_model": "/dev/null/model"}, "/dev/null"),
        ({"transforms": ["filtertoolong"], "src_seq_length": 1}, "filtered out"),
    ],
)
def test_a_bad_option_is_refused_before_training(config, options, message, tmp_path):
    assert message in refusal("onmt_train", "-config", config(**options))
    assert not list(tmp_path.rglob("*.pt"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path_trg": "x"}, "`path_trg`. Did you mean 'path_tgt'?"),
        ({"path_tgt": None}, "needs `path_tgt`"),
        ({"weight": 0.5}, "`weight: 0.5`"),
        ({"path_tgt": "missing.de"}, "missing.de: No such file"),
        ({"path_tgt": "/dev/null"}, "lines but /dev/null has 0"),
        ({"path_src": "/dev/null", "path_tgt": "/dev/null"}, "is empty"),
        ({"transforms": ["filtertolong"]}, "Did you mean 'filtertoolong'?"),
    ],
)
@pytest.mark.parametrize("name", ["toy", "valid"])
def test_a_bad_corpus_is_refused_before_training(config, toy_data, change, message, name):
    data = {"toy": corpus(toy_data, "train"), name: corpus(toy_data, "train", **change)}
    assert message in refusal("onmt_train", "-config", config(data=data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trans_layers": 2, "train_steps": 9}, "`trans_layers: 2` cannot apply"),
        ({"optim": "sgd", "train_steps": 9}, "reset_optim: states"),
        ({"train_steps": 6}, "leaves nothing to do"),
    ],
)
def test_what_cannot_resume_is_refused_by_name(config, checkpoint, options, message):
    assert message in refusal(
        "onmt_train", "-config", config(train_from=str(checkpoint), **options)
    )


def test_further_training_never_replaces_its_own_start(train, config):
    start = train() / "model_step_4.pt"
    again = config(train_from=str(start), reset_optim="all")
    assert "would replace" in refusal("onmt_train", "-config", again)
