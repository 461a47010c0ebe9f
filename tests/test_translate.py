"""Both engines and the Python API, on the real t5-small where the wording matters."""

import itertools
import operator
import shutil
import subprocess
import sys

import onmt.translate
import pytest
import torch
from helpers import (
    PLAIN,
    PLAIN_IN_GERMAN,
    ROOT,
    SCRIPTS,
    is_close,
    lines_of,
    refusal,
    run,
    spawn,
    toy_config,
    write_lines,
)

from onmt_modular import ModularError, Translator, export_model
from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.export.composing import composed_folder
from onmt_modular.hardware import available_cores
from onmt_modular.translation import remote
from onmt_modular.translation.settings import Settings
from onmt_modular.zoo.catalog import ZooCatalog

AWKWARD = [
    PLAIN,
    "",
    " ",
    "\u200b",
    r"Open {file} in C:\Temp for Señor Dvořák",
    "The tag </s> and the tag <blank> are only text.",
    "The first part\u2028and the second\rand third part.",
    "Here is \uffe8 a bar.",
    "Austria is a small country.",
    "%1",
    PLAIN,
]


def with_onmt(model, source, output, *more):
    run("onmt_translate", "-model", model, "-src", source, "-output", output, *more)
    return lines_of(output)


def with_ct2(model, source, output, *more):
    run("onmt_modular", "translate", model, "-i", source, "-o", output, *more)
    return lines_of(output)


engines = pytest.mark.parametrize("engine", [with_onmt, with_ct2])


@pytest.mark.parametrize(
    ("engine", "options", "matches"),
    [
        pytest.param(with_onmt, [], operator.eq, id="onmt"),
        pytest.param(with_ct2, ["-q", "float32"], operator.eq, id="ct2-float32"),
        pytest.param(with_ct2, [], is_close, id="ct2-int8"),
    ],
)
def test_line_n_translates_line_n_and_spans_arrive_intact(engine, options, matches, tmp_path):
    found = engine("en-de/base", write_lines(tmp_path / "in", AWKWARD), tmp_path / "out", *options)
    assert len(found) == len(AWKWARD)
    assert matches(found[0], PLAIN_IN_GERMAN) and found[1:4] == ["", "", ""]
    assert all(span in found[4] for span in ("{file}", r"C:\Temp", "Señor Dvořák"))
    assert "</s>" in found[5] and "<blank>" in found[5] and "\uffe8" in found[7]
    assert matches(found[8], "Österreich ist ein kleines Land.") and "Österreich" in found[8]
    assert found[9:] == ["%1", found[0]]
    assert not any(mark in line for line in found for mark in ("⁇", "<unk>", "\0"))


@engines
def test_a_paragraph_of_2000_words_is_all_translated(engine, tmp_path):
    numbers = [str(1000 + n % 25) for n in range(250)]
    paragraph = " ".join(f"The house has {number} very small red windows." for number in numbers)
    (found,) = engine("en-de/base", write_lines(tmp_path / "in", [paragraph]), tmp_path / "out")
    assert [word for word in found.replace(".", "").split() if word.isdigit()] == numbers


@pytest.mark.parametrize("model", ["en-de/law", "tiny t5", "tiny marian"])
def test_the_engines_agree_in_float32_greedy(model, checkpoint, backbones, toy_data, tmp_path):
    if model == "tiny marian":
        config = toy_config(tmp_path, backbones["marian"], toy_data, model_dtype="fp32")
        run("onmt_train", "-config", config)
    model = {"tiny t5": checkpoint, "tiny marian": tmp_path / "model_step_4.pt"}.get(model, model)
    lines = AWKWARD + lines_of(ROOT / "onmt_modular/recipes/sample/test.en")[:20]
    source = write_lines(tmp_path / "in", lines)
    on_torch = with_onmt(model, source, tmp_path / "a", "-beam_size", 1)
    assert on_torch == with_ct2(model, source, tmp_path / "b", "--beam", 1, "-q", "float32")
    assert len(set(on_torch)) > 3


@engines
def test_order_holds_in_a_long_file_with_blank_lines(engine, checkpoint, tmp_path):
    distinct = ["red cat {%d}" % n for n in range(7)] + [""]  # noqa: UP031
    lines = [distinct[n * n % 11 % 8] for n in range(120_000)]  # more than one block
    found = engine(checkpoint, write_lines(tmp_path / "in", lines), tmp_path / "out")
    assert all(a[-3:] in b and bool(a) == bool(b) for a, b in zip(lines, found, strict=True))


@engines
def test_a_mistake_leaves_the_output_as_it_was(engine, checkpoint, tmp_path):
    source, output = write_lines(tmp_path / "in", ["red"]), write_lines(tmp_path / "out", ["old"])
    (tmp_path / "latin").write_bytes(b"red\n\xfcber\n")
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:1000])
    for model, text, message in [
        (tmp_path / "typo.pt", source, "typo.pt does not exist"),
        (tmp_path / "cut.pt", source, "cut short"),
        ("en-de/lawn", source, "Did you mean 'en-de/law'?"),
        (checkpoint, tmp_path / "missing", "missing: No such file"),
        (checkpoint, tmp_path / "latin", "latin, line 2"),
        (checkpoint, output, "is also an input"),
    ]:
        with pytest.raises(SystemExit) as stop:
            engine(model, text, output)
        assert message in stop.value.code
        assert lines_of(output) == ["old"]


@engines
def test_a_sentence_of_5001_tokens_is_translated(engine, checkpoint, tmp_path):
    source = write_lines(tmp_path / "in", ["{first} " + "red " * 5001 + "{last}"])
    (found,) = engine(
        checkpoint, source, tmp_path / "out", "-beam_size" if engine is with_onmt else "--beam", 1
    )
    assert found.index("{first}") < found.index("{last}")


def test_a_loaded_model_outlives_its_folder(checkpoint, tmp_path):
    lines = ["red cat", "blue dog", "green bird runs"]
    expected = Translator(checkpoint).translate(lines)
    export_model(checkpoint, tmp_path / "model")
    replaced, removed = (Translator(tmp_path / "model", threads=2) for _ in range(2))
    shutil.rmtree(tmp_path / "model")
    assert removed.translate(lines) == expected
    shutil.copytree(composed_folder("en-de/base", ZooCatalog()), tmp_path / "model")
    assert replaced.translate(lines) == expected


def test_a_worker_refuses_another_model_of_the_same_name():
    with pytest.raises(ModularError, match="A worker has another en-de/law"):
        remote._review(
            remote._identity("en-de/it", ZooCatalog()), "en-de/law", Settings(), b"[]", False
        )


@engines
def test_an_empty_file_gives_an_empty_file(engine, checkpoint, tmp_path):
    assert engine(checkpoint, write_lines(tmp_path / "in", []), tmp_path / "out") == []


@engines
def test_a_moved_backbone_can_be_named_again(engine, backbones, toy_data, tmp_path):
    place = shutil.copytree(backbones["t5"], tmp_path / "here")
    run("onmt_train", "-config", toy_config(tmp_path, str(place), toy_data))
    shutil.move(place, tmp_path / "there")
    arguments = tmp_path / "model_step_4.pt", toy_data / "test.src", tmp_path / "out"
    with pytest.raises(SystemExit, match="`backbone` option"):
        engine(*arguments)
    assert len(engine(*arguments, "--backbone", tmp_path / "there")) == 30
    with pytest.raises(SystemExit, match="weights differ"):
        engine(*arguments, "--backbone", backbones["t5-other"])


def test_onmt_translate_n_best_scores_and_sampling(tmp_path):
    source = write_lines(tmp_path / "in", ["The house is small.", "", "I like this book a lot."])
    rows = with_onmt(
        "en-de/base", source, tmp_path / "out", "-n_best", 2, "-with_score", "-replace_unk"
    )
    texts, scores = zip(*(row.split("\t") for row in rows), strict=True)
    assert texts[0] == "Das Haus ist klein." != texts[1] and texts[2:4] == ("", "")
    assert 0 > float(scores[0]) >= float(scores[1]) and len(rows) == 6
    sampling = ["-random_sampling_topk", 5, "-random_sampling_temp", 3, "-seed", 1]
    first, second = (with_onmt("en-de/base", source, tmp_path / "out", *sampling) for _ in range(2))
    assert first == second and first[1] == "" and first[2] != texts[4]


def test_a_narrowed_search_finds_what_stocks_does(tmp_path, monkeypatch):
    source = write_lines(tmp_path / "in", ["Austria is a small country.", "Yes", "Open the file."])
    options = ("-n_best", 3, "-beam_size", 3, "-with_score", "-min_length", 3)
    narrowed = with_onmt("en-de/base", source, tmp_path / "out", *options)
    monkeypatch.setattr("onmt_modular.plugin.search.NarrowedTranslator", onmt.translate.Translator)
    for ours, stocks in zip(
        narrowed, with_onmt("en-de/base", source, tmp_path / "out", *options), strict=True
    ):
        (text, score), (wanted, wanted_score) = ours.split("\t"), stocks.split("\t")
        assert text == wanted and float(score) == pytest.approx(float(wanted_score), abs=1e-5)
    assert narrowed[0].startswith("Österreich ist")


def test_batches_side_by_side_give_what_one_line_at_a_time_does(checkpoint, toy_data, tmp_path):
    threads, files = torch.get_num_threads(), (toy_data / "test.src", tmp_path / "out")
    alone = with_onmt(checkpoint, *files, "-batch_size", 1, "-max_length", 20)
    torch.set_num_threads(2)
    try:
        assert with_onmt(checkpoint, *files, "-max_length", 20) == alone
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_onmt_translate_refuses_what_cannot_apply(checkpoint, toy_data):
    start = ["onmt_translate", "-model", checkpoint, "-src", toy_data / "test.src"]
    assert "`report_align` does not apply" in refusal(*start, "-report_align")
    assert "`transforms` can only be" in refusal(*start, "-transforms", "sentencepiece")


def test_switching_module_needs_no_restart(base_model):
    lines = ["Yahweh spoke to Moses, saying,"]
    translator = Translator("en-de/bible")
    bible = translator.translate(lines)
    translator.use("en-de/base")
    assert translator.translate(lines) == base_model.translate(lines) != bible
    assert translator.translate(lines, "en-de/bible") == bible
    with pytest.raises(ModularError):
        translator.use("en-de/none")
    assert translator.model == "en-de/base"


def test_using_a_path_again_loads_what_is_there_now(checkpoint, tmp_path):
    export_model(checkpoint, tmp_path / "model")
    translator = Translator(tmp_path / "model")
    export_model("en-de/base", tmp_path / "model", quantization="float32")
    translator.use(tmp_path / "model")
    assert translator.translate([PLAIN]) == [PLAIN_IN_GERMAN]


def test_a_model_that_left_the_cache_is_composed_again(checkpoint, empty_cache):
    translator = Translator(checkpoint, keep_loaded=1)
    expected = translator.translate(["red cat"])
    translator.translate(["Good morning."], "en-de/base")
    shutil.rmtree(empty_cache)
    assert translator.translate(["red cat"]) == expected


def test_repeats_are_translated_once_and_input_is_streamed(checkpoint, monkeypatch):
    submitted, submit = [], CTranslate2Engine._submit

    def counting(self, batch, *settings):
        submitted.extend(batch)
        return submit(self, batch, *settings)

    monkeypatch.setattr(CTranslate2Engine, "_submit", counting)
    endless = itertools.cycle(["red cat", "blue dog", "red  cat"])
    assert (
        len(list(itertools.islice(Translator(checkpoint, checks=False).stream(endless), 40_000)))
        == 40_000
    )
    assert len(submitted) == 2


def test_the_api_refuses_a_bare_string(base_model):
    with pytest.raises(ModularError, match="list of lines"):
        base_model.translate("Good morning.")


def test_a_pipe_is_answered_line_by_line(base_model):
    command = [SCRIPTS / "onmt_modular", "translate", "en-de/base"]
    (expected,) = base_model.translate([PLAIN])
    assert is_close(expected, PLAIN_IN_GERMAN)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pipe:
        print(PLAIN, file=pipe.stdin, flush=True)
        assert pipe.stdout.readline() == f"{expected}\n"
    assert pipe.returncode == 0


@pytest.mark.parametrize("arguments", [["translate", "en-de/base"], ["--help"], ["zoo", "list"]])
def test_a_warm_command_imports_nothing_heavy(base_model, arguments):
    script = [sys.executable, "-X", "importtime", SCRIPTS / "onmt_modular", *arguments]
    done = subprocess.run(script, input="Hello.", capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"torch", "onmt", "transformers"}


def test_a_mistake_is_one_line_and_no_traceback():
    done = spawn("onmt_modular", "translate", "nothing.pt", check=False, input="")
    assert done.returncode == 1 and done.stderr.count("\n") == 1


@pytest.mark.parametrize(("quota", "one_core"), [("50000 100000", True), ("max 100000", False)])
def test_a_containers_quota_limits_the_cores(tmp_path, quota, one_core):
    unlimited = available_cores(tmp_path)
    (tmp_path / "cpu.max").write_text(quota)
    assert available_cores(tmp_path) == (1 if one_core else unlimited)


def test_loading_a_model_leaves_torch_its_threads():
    code = (
        "import torch, onmt_modular; torch.set_num_threads(2); torch.ones(9).sum()\n"
        "onmt_modular.Translator('en-de/base'); print(torch.get_num_threads())"
    )
    assert spawn("python", "-c", code).stdout == "2\n"
