"""Only a command may retune the allocator, because the tuning lasts as long as the process."""

from unittest import mock

import pytest
from helpers import PLAIN, run, toy_config, write_lines

import onmt_modular
from onmt_modular import hardware


@pytest.fixture
def mallopt(monkeypatch):
    """Record the calls that would tune glibc."""
    glibc = mock.Mock()
    glibc.malloc.return_value = None
    monkeypatch.setattr(hardware, "_load_glibc", lambda: glibc)
    return glibc.mallopt


def test_library_calls_leave_the_allocator_alone(mallopt, tmp_path, backbones, toy_data, mixed):
    checkpoint = onmt_modular.train(toy_config(tmp_path, backbones["t5"], toy_data)).last
    export = tmp_path / "export"
    onmt_modular.export_model(checkpoint, export)
    onmt_modular.Translator(export).translate([PLAIN])
    list(onmt_modular.align(checkpoint, [("red cat", "blue dog")]))
    kept = onmt_modular.filter_domain(
        *mixed.files, tmp_path / "domain", like_src=mixed.like[0], keep=20, workers=1
    )
    onmt_modular.filter_quality(
        kept.source, kept.target, tmp_path / "quality", forward=export, workers=1
    )
    assert not mallopt.called


def test_the_inference_engine_of_opennmt_leaves_it_alone(mallopt, checkpoint):
    import onmt.opts
    from onmt.inference_engine import InferenceEnginePY
    from onmt.utils.parse import ArgumentParser

    parser = ArgumentParser()
    onmt.opts.translate_opts(parser)
    options = parser.parse_args(["-model", str(checkpoint), "-src", "unused", "-max_length", "5"])
    _, translations = InferenceEnginePY(options).infer_list([PLAIN])
    assert len(translations) == 1 and not mallopt.called


@pytest.mark.parametrize(
    "command",
    [
        "onmt_modular train -config {config}",
        "onmt_train -config {config}",
        "onmt_modular translate {model} -i in -o out",
        "onmt_translate -model {model} -src in -output out -max_length 5",
    ],
)
def test_commands_tune_it(mallopt, command, tmp_path, monkeypatch, backbones, toy_data, checkpoint):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "in", [PLAIN])
    config = toy_config(tmp_path, backbones["t5"], toy_data, train_steps=1)
    run(*(word.format(config=config, model=checkpoint) for word in command.split()))
    assert mallopt.called
