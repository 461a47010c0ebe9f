"""No command replaces or deletes what the user did not name as its output."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import SCRIPTS, lines_of, refusal, run, write_lines

from onmt_modular import ModularError, Translator, export_model, filter_domain, publish
from onmt_modular.export import cache
from onmt_modular.storage import atomic_folder, atomic_write
from onmt_modular.zoo.catalog import ZooCatalog

NAME = "en-de/toy"


def snapshot(folder):
    """Return the content of each file below a folder, locks apart."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_lines(path, [text])


@pytest.fixture(scope="module")
def original(tmp_path_factory, checkpoint, backbones):
    folder = tmp_path_factory.mktemp("outputs")
    shutil.copy(checkpoint, folder / "module.pt")
    shutil.copytree(backbones["t5"], folder / "backbone")
    export_model(checkpoint, folder / "export")
    publish(checkpoint, NAME, folder / "zoo", with_ct2=True)
    write(folder / "in.en", "red cat")
    write(folder / "in.de", "cat dog")
    write(folder / "memories/one.tsv", "en\tde\nred cat\tcat dog")
    (folder / "sub").mkdir()
    return folder


@pytest.fixture
def work(original, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(original, tmp_path / "work"))
    os.symlink("in.en", "soft")
    os.link("in.en", "hard")
    return folder


WRITERS = {
    "translate": "onmt_modular translate module.pt -i in.en -o",
    "routes": "onmt_modular translate module.pt -i in.en --routes",
    "onmt_translate": "onmt_translate -model module.pt -src in.en -output",
    "align": "onmt_modular align module.pt in.en in.de -o",
    "heat map": "onmt_modular align module.pt in.en in.de --heat-map",
    "evaluate": "onmt_modular evaluate module.pt --test t in.en in.de --json",
}


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_an_input_is_no_output_under_any_name(work, command):
    before = snapshot(work)
    for output in ("in.en", "sub/../in.en", "missing/../in.en", "soft", "hard", "module.pt"):
        assert "is also an input" in refusal(*command.split(), output)
    assert snapshot(work) == before and not Path("missing").exists()


@pytest.mark.parametrize(
    "command",
    [
        "onmt_modular translate export -i in.en -o export/model.bin",
        "onmt_modular translate export -i in.en -o export/onmt_modular.json",
        "onmt_modular evaluate export --test t in.en in.de --json export/config.json",
        f"onmt_modular translate {NAME} --zoo zoo -i in.en -o zoo/{NAME}/module.safetensors",
        "onmt_modular translate en-de/auto --zoo zoo -i in.en -o zoo/index.json",
        "onmt_modular translate module.pt --backbone backbone -i in.en -o backbone/config.json",
        f"{WRITERS['onmt_translate']} backbone/config.json -backbone backbone",
        "onmt_modular align module.pt memories -o memories/one.tsv",
        "onmt_modular evaluate module.pt --test t memories/*.tsv --json memories/one.tsv",
    ],
)
def test_the_files_of_models_and_memories_are_inputs(work, command):
    before = snapshot(work)
    assert "is also an input" in refusal(*command.split())
    assert snapshot(work) == before


def test_a_log_is_not_appended_to_an_input_or_to_the_output(work):
    write(work / "out")
    before = snapshot(work)
    for log in ("hard", "missing/../in.en", "module.pt", "out"):
        assert "Name another file" in refusal(
            *WRITERS["onmt_translate"].split(), "out", "-log_file", log
        )
    assert snapshot(work) == before


def test_a_checkpoints_own_backbone_is_an_input(work, backbones):
    config = Path(backbones["t5"], "config.json")
    for command in ("translate", "onmt_translate", "align", "evaluate"):
        assert "is also an input" in refusal(*WRITERS[command].split(), config)


def test_an_output_of_its_own_name_may_lie_in_the_models_folder(work):
    for _ in range(2):
        Translator("export").translate_file("in.en", "export/out.de")
    assert len(lines_of("export/out.de")) == 1


@pytest.mark.parametrize(
    "command",
    [
        "translate export -i in.en -o out --routes missing/../out",
        "translate export -i in.en -o in.de --routes in.de",
        "translate export -i in.en --routes -",
        "align module.pt in.en in.de -o out.png --heat-map ./out.png",
        "evaluate export --test t in.en in.de --json out.png --heat-map out.png",
    ],
)
def test_two_outputs_are_not_one_file(work, command):
    before = snapshot(work)
    assert "Two outputs" in refusal("onmt_modular", *command.split())
    assert snapshot(work) == before


def shell(arguments):
    command = f"'{SCRIPTS}/onmt_modular' translate export {arguments}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "arguments",
    [
        "-o in.en < in.en",
        "-i /dev/stdin -o in.en < in.en",
        "-i in.en >> in.en",
        "-o /dev/stdout < in.en >> hard",
    ],
)
def test_a_redirected_input_is_no_output(work, arguments):
    done = shell(arguments)
    assert done.returncode == 1 and "is also an input" in done.stderr
    assert lines_of("in.en") == ["red cat"]


def test_both_streams_may_go_to_one_log(work):
    assert shell("--routes /dev/stderr < in.en >> log 2>&1").returncode == 0
    assert lines_of("log")[1:] == ["export", "1 of 1 segments flagged."]


def test_the_python_api_refuses_too(work):
    with pytest.raises(ModularError, match="is also an input"):
        Translator("export").translate_file(Path("in.en"), Path("missing/../soft"))
    assert lines_of("in.en") == ["red cat"]


def add(name=NAME, *options):
    return ("onmt_modular", "zoo", "add", "module.pt", "--name", name, "--zoo", "zoo", *options)


REMOVE = ("onmt_modular", "zoo", "remove", NAME, "--zoo", "zoo")


@pytest.mark.parametrize("own", [["corpus.en", "model_step_4.pt"], ["README.md", "module.json"]])
def test_a_folder_that_merely_has_the_entrys_name_is_left_alone(work, own):
    for name in own:
        write(work / "zoo/en-de/mine" / name)
    before = snapshot(work)
    for options in ([], ["--force"]):
        assert "does not list it" in refusal(*add("en-de/mine", *options))
    assert snapshot(work) == before


def test_the_users_files_inside_an_entry_stay(work, capsys):
    entry = work / "zoo" / NAME
    own = ["notes.txt", "ct2/notes.txt", "data/corpus.en"]
    for name in own:
        write(entry / name)
    os.symlink(work / "memories", entry / "link")
    run(*add(NAME, "--force"))
    listed = ZooCatalog(["zoo"]).find(NAME).listing.files
    assert snapshot(entry).keys() == {*own, *listed} and "ct2/model.bin" not in listed
    run("onmt_modular", "zoo", "verify", NAME, "--zoo", "zoo")
    run(*REMOVE)
    assert snapshot(entry) == dict.fromkeys(own, b"mine\n") and (entry / "link/one.tsv").is_file()
    assert "are still in" in capsys.readouterr().out


def test_an_entry_does_not_grow_over_a_file_of_the_users(work):
    run(*add(NAME, "--force"))
    write(work / "zoo" / NAME / "ct2/config.json")
    before = snapshot(work)
    assert "config.json is in the way" in refusal(*add(NAME, "--force", "--with-ct2"))
    assert snapshot(work) == before


@pytest.mark.parametrize("linked", ["", "ct2", "module.safetensors"])
@pytest.mark.parametrize("command", [REMOVE, add(NAME, "--force", "--summary", "New")])
def test_no_link_is_followed_out_of_an_entry(work, linked, command):
    path, outside = work / "zoo" / NAME / linked, work / "outside"
    outside.mkdir()
    path.symlink_to(path.rename(outside / "moved"))
    before = snapshot(outside)
    run(*command)
    assert snapshot(outside) == before and not path.is_symlink()
    assert (work / "zoo" / NAME).exists() == (command != REMOVE)


def test_adding_again_finishes_an_entry_that_a_kill_left_unlisted(work):
    run(*add("en-de/new"))
    index = json.loads(Path("zoo/index.json").read_text())
    del index["entries"]["en-de/new"]
    Path("zoo/index.json").write_text(json.dumps(index))
    run(*add("en-de/new"))
    assert ZooCatalog(["zoo"]).find("en-de/new").module().trans


def test_hidden_folders_that_look_like_drafts_stay(work):
    own = [".previous-out/notes", ".partial-20240101-out/notes", ".partial-my-draft-out/out"]
    for name in own:
        write(work / name)
    for _ in range(2):
        export_model("module.pt", "out")
    assert all(lines_of(name) == ["mine"] for name in own)
    assert len(list(work.glob(".p*"))) == len(own)


def test_a_folder_that_a_kill_left_aside_is_restored(tmp_path):
    write(tmp_path / ".partial-0123abcd-out/.previous-out/model.bin", "old")
    with pytest.raises(KeyError), atomic_folder(tmp_path / "out"):
        raise KeyError
    assert snapshot(tmp_path) == {"out/model.bin": b"old\n"}


def test_a_live_draft_is_not_taken_for_an_abandoned_one(tmp_path):
    with atomic_write(tmp_path / "out") as slow:
        with atomic_write(tmp_path / "out") as quick:
            quick.write_text("quick")
        slow.write_text("slow")
    assert snapshot(tmp_path) == {"out": b"slow"}


def test_a_file_that_arrives_during_an_export_stays(work, monkeypatch):
    monkeypatch.setattr(
        "onmt_modular.export.folder.write_checksums", lambda _: write(work / "export/notes")
    )
    assert "holds notes" in refusal("onmt_modular", "export", "module.pt", "-o", "export")
    assert lines_of("export/notes") == ["mine"]


def filter_into(folder, mixed, like=None):
    return filter_domain(*mixed.files, folder, like_src=like or mixed.like[0], workers=1)


@pytest.mark.parametrize("name", ["kept.src", "kept.tgt", "scores.tsv", "report.html"])
def test_a_filter_replaces_only_what_a_filter_wrote(mixed, tmp_path, name):
    write(tmp_path / name)
    with pytest.raises(ModularError, match=f"{name} was not written by a filter"):
        filter_into(tmp_path, mixed)
    assert snapshot(tmp_path) == {name: b"mine\n"}


def test_a_filter_shares_its_folder_with_the_users_files(mixed, tmp_path):
    own = [write(tmp_path / name) for name in (".spool/notes", ".scores/notes", ".lock", "spool")]
    like = shutil.copy(mixed.like[0], tmp_path)
    assert filter_into(tmp_path, mixed, like).kept == filter_into(tmp_path, mixed, like).kept > 0
    assert all(lines_of(path) == ["mine"] for path in own)
    assert not list(tmp_path.glob(".partial-*"))
    with pytest.raises(ModularError, match="is also an input"):
        filter_into(tmp_path / "missing/..", mixed, like=tmp_path / "kept.src")
    write(tmp_path / "report.html")
    with pytest.raises(ModularError, match="was not written by a filter"):
        filter_into(tmp_path, mixed)


def test_a_cache_in_the_users_folder_deletes_only_its_own(work, monkeypatch):
    monkeypatch.setenv("ONMT_MODULAR_CACHE", str(work))
    monkeypatch.setattr(cache, "_FOLDERS_KEPT", 1)
    own = ["checkpoints/best", "checkpoints/0123456789abcdef", f"composed/{NAME}/best"]
    for name in own:
        shutil.copytree("export", name)
    for quantization in ("int8", "float32"):
        Translator("module.pt", quantization=quantization, engine="ct2")
    Translator(NAME, zoos=["zoo"], engine="ct2")
    run(*REMOVE)
    assert all(snapshot(name) == snapshot("export") for name in own)
    assert len(list(work.glob("checkpoints/*/model.bin"))) == 3
    assert len(list(work.glob(f"composed/{NAME}/*/model.bin"))) == 1
