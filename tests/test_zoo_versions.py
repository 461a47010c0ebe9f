"""Versions in a zoo: kept, listed, pinned, restored and removed, locally and from a server."""

import json
import multiprocessing
import os
import shutil
import signal
import sys
from dataclasses import replace
from itertools import count

import pytest
from fastapi.testclient import TestClient
from helpers import ROOT, ZooServer, refusal, run, toy_config

from onmt_modular import ModularError, Translator, publish
from onmt_modular.app.server.api import create_app
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.editing import new_version, remove_versions, restore_version
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.models import load_module

STORED = ROOT / "tests/stored/1"
MODULE, WHOLE, NAME = "en-de/module", "en-de/whole", "en-de/toy"
FIRST, SECOND = ["rot Hund"], ["rot Katze"]  # "red cat" in the stored module, and in its backbone
EXACT = {"beam": 1, "quantization": "float32"}
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


@pytest.fixture(scope="module")
def published_again(tmp_path_factory):
    """The first release's zoo, with a second version of its module that has learnt nothing."""
    folder = tmp_path_factory.mktemp("versions")
    zoo, saved = (
        shutil.copytree(STORED / "zoo", folder / "zoo"),
        Checkpoint.load(STORED / "module.pt"),
    )
    trans = {name: array * (".out." not in name) for name, array in saved.module.trans.items()}
    replace(saved, module=replace(saved.module, trans=trans)).save(folder / "blank.pt")
    publish(folder / "blank.pt", MODULE, zoo, summary="Blank")
    return zoo


@pytest.fixture
def zoo(published_again, tmp_path, empty_cache):
    return shutil.copytree(published_again, tmp_path / "zoo")


def translated(name, zoo):
    return Translator(name, zoos=[zoo], **EXACT).translate(["red cat"])


def add(zoo, text, extra=()):
    """Publish an entry whose files all hold this text."""
    with new_version(zoo, NAME, "module", text) as folder:
        for name in ("module.json", "README.md", *extra):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)


def text_of(entry):
    (text,) = {entry.read(name).decode() for name in entry.listing.files}
    return text


def versions(zoo):
    """The current version's text, and that of each version by its number."""
    entry = ZooCatalog(zoo).find(NAME)
    return text_of(entry), {each.listing.version: text_of(each) for each in entry.versions()}


def test_versions_are_listed_pinned_restored_and_removed(zoo, capsys):
    def output(*arguments):
        run("onmt_modular", "zoo", *arguments, "--zoo", zoo)
        return capsys.readouterr().out

    found = [translated(MODULE + pin, zoo) for pin in ("", "@1", "@2")]
    assert found == [SECOND, FIRST, SECOND]
    listed = output("list", MODULE)
    assert f"{MODULE}@2 (current)" in listed and f"{MODULE}@1 " in listed and WHOLE not in listed
    assert "Blank" in output("info", MODULE) and "Blank" not in output("info", f"{MODULE}@1")
    assert f"{MODULE}@1: ok" in output("verify")

    assert f"kept as {MODULE}@2" in output("restore", f"{MODULE}@1")
    assert [translated(MODULE + pin, zoo) for pin in ("", "@2")] == [FIRST, SECOND]
    for path in (STORED / "zoo" / MODULE).iterdir():
        assert (zoo / MODULE / path.name).read_bytes() == path.read_bytes()

    output("remove", f"{MODULE}@2")
    assert translated(MODULE, zoo) == FIRST and not (zoo / f"{MODULE}@2").exists()
    output("remove", MODULE)
    assert [path.name for path in (zoo / "en-de").iterdir()] == ["whole"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", f"{MODULE}@3"], "has no version 3 in the zoo"),
        (["translate", "en-de/law@2"], "in the zoo built-in, which has: "),
        (["translate", "en-de/modul@1"], f"Did you mean '{MODULE}'?"),
        (["translate", "en-de/auto@1"], "has no versions"),
        (["translate", f"{MODULE}@latest"], "A version is a number"),
        (["translate", "en-es"], "Did you mean 'en-es/base'?"),
        (["translate", "en-en/base"], "languages are the same"),
        (["zoo", "list", "en-de/x"], "No entry's name begins"),
        (["zoo", "restore", MODULE], "Name the version"),
        (["zoo", "restore", "en-de/law@1"], "Only your own zoo"),
        (["zoo", "remove", f"{MODULE}@2"], "is the current version"),
        (["zoo", "remove", "en-es/base"], "has not been fetched"),
        (["zoo", "add", STORED / "module.pt", "--name", f"{MODULE}@3"], "numbers the versions"),
    ],
)
def test_mistakes_change_nothing(zoo, arguments, message):
    law = ZooCatalog().find("en-de/law").listing.version  # the built-in zoo has one version
    pins = {"en-de/law@1": f"en-de/law@{law}", "en-de/law@2": f"en-de/law@{law + 1}"}
    before = (zoo / "index.json").read_bytes()
    words = [pins.get(word, word) for word in arguments]
    assert message in refusal("onmt_modular", *words, "--zoo", zoo)
    assert (zoo / "index.json").read_bytes() == before


def test_a_pinned_name_serves_wherever_a_name_does(zoo, toy_data, tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(zoo))
    monkeypatch.chdir(tmp_path)
    name = f"{MODULE}@1"
    (tmp_path / "in").write_text("red cat\n")
    run("onmt_translate", "-model", name, "-src", "in", "-output", "out", "-beam_size", 1)
    assert (tmp_path / "out").read_text().splitlines() == FIRST
    run("onmt_modular", "export", name, "-o", "export", "-q", "float32")
    assert translated("export", zoo) == FIRST
    kept = zoo / name / "README.md"
    assert "also an input" in refusal("onmt_modular", "translate", name, "-i", "in", "-o", kept)
    config = toy_config(tmp_path, None, toy_data, train_from=name, learning_rate=0)
    run("onmt_train", "-config", config)
    assert translated("model_step_4.pt", zoo) == FIRST


def test_the_server_takes_a_pin_of_a_model_that_it_offers(zoo):
    def ask(name, *offered):
        client = TestClient(create_app(Translator(None, zoos=[zoo], **EXACT), offered))
        reply = client.post("/api/translate", json={"model": name, "text": "red cat"})
        return reply.json().get("translations", reply.status_code)

    assert [ask(MODULE + pin) for pin in ("", "@1", "@3")] == [SECOND, FIRST, 404]
    assert ask(f"{MODULE}@1", MODULE) == 404 and ask(f"{MODULE}@1", f"{MODULE}@1") == FIRST
    assert ask("en-es/base") == 404  # a client cannot start a download


def test_a_module_keeps_the_version_of_its_backbone(zoo):
    saved = Checkpoint.load(STORED / "whole.pt")
    saved.whole.trained.arrays["decoder.final_norm.weight"] *= -1
    saved.save(zoo.parent / "other.pt")
    publish(zoo.parent / "other.pt", WHOLE, zoo)
    assert load_module(MODULE, ZooCatalog(zoo))[1].reference.name == f"{WHOLE}@1"
    assert translated(f"{MODULE}@1", zoo) == FIRST
    removal = refusal("onmt_modular", "zoo", "remove", f"{WHOLE}@1", "--zoo", zoo)
    assert f"runs on {WHOLE}@1" in removal


def test_no_number_is_given_twice_and_none_to_the_same_files(tmp_path):
    for text in "abb":
        add(tmp_path, text)
    restore_version(tmp_path, NAME, 1)
    remove_versions(tmp_path, NAME, [2])
    add(tmp_path, "c")
    assert versions(tmp_path) == ("c", {1: "a", 3: "c"})
    remove_versions(tmp_path, NAME, [1, 3])
    add(tmp_path, "d")
    assert versions(tmp_path) == ("d", {4: "d"})


def test_the_first_release_is_kept_out_only_of_a_zoo_with_versions(tmp_path):
    for text, format_version in (("a", 1), ("b", 2)):
        add(tmp_path, text)
        assert json.loads((tmp_path / "index.json").read_text())["format_version"] == format_version


def test_publishing_repairs_a_damaged_entry_and_keeps_an_edited_file(tmp_path):
    add(tmp_path, "a")
    (tmp_path / NAME / "module.json").unlink()
    add(tmp_path, "a")
    assert versions(tmp_path) == ("a", {1: "a"})
    (tmp_path / NAME / "README.md").write_text("edited")
    add(tmp_path, "b")
    assert (tmp_path / f"{NAME}@1/README.md").read_text() == "edited"
    with pytest.raises(ModularError, match="checksum"):
        restore_version(tmp_path, NAME, 1)
    assert text_of(ZooCatalog(tmp_path).find(NAME)) == "b"


@pytest.mark.parametrize("is_link", [False, True])
def test_a_users_folder_with_a_versions_name_is_left_alone(tmp_path, is_link):
    add(zoo := tmp_path / "zoo", "a")
    mine = tmp_path / "mine" if is_link else zoo / f"{NAME}@1"
    mine.mkdir()
    (mine / "README.md").write_text("mine")
    if is_link:
        (zoo / f"{NAME}@1").symlink_to(mine)
    with pytest.raises(ModularError, match="in the way"):
        add(zoo, "b")
    assert [path.read_text() for path in mine.iterdir()] == ["mine"]
    assert versions(zoo) == ("a", {1: "a"})


@pytest.mark.parametrize(
    "change",
    [
        {"version": "../x"},
        {"version": -1},
        {"version": True},
        {"version": 2},
        {"files": {"../x": {}}},
    ],
)
def test_an_index_with_a_bad_version_is_refused(zoo, change):
    index = json.loads((zoo / "index.json").read_text())
    index["entries"][MODULE]["others"][0].update(change)
    (zoo / "index.json").write_text(json.dumps(index))
    assert "is not valid" in refusal("onmt_modular", "zoo", "list", "--zoo", zoo)


def test_a_remote_zoo_has_versions_even_with_an_old_index_in_the_cache(tmp_path, empty_cache):
    add(zoo := tmp_path / "zoo", "a")
    server = ZooServer(zoo)
    try:
        ZooCatalog(server.address).entries()
        add(zoo, "b")
        assert text_of(ZooCatalog(server.address).find(f"{NAME}@1")) == "a"
        add(zoo, "c")
        assert text_of(ZooCatalog(server.address).find(f"{NAME}@3")) == "c"
        assert versions(server.address) == ("c", {1: "a", 2: "b", 3: "c"})
    finally:
        server.stop()
    assert versions(server.address) == ("c", {1: "a", 2: "b", 3: "c"})


def test_a_reader_keeps_its_version_while_another_is_published(tmp_path, monkeypatch):
    add(tmp_path, "a")
    entry, fetch = ZooCatalog(tmp_path).find(NAME), ZooEntry.fetch

    def fetch_and_then_publish(*arguments):
        path = fetch(*arguments)
        add(tmp_path, "b")
        return path

    monkeypatch.setattr(ZooEntry, "fetch", fetch_and_then_publish)
    assert text_of(entry) == "a"


def forked(action, *arguments):
    process = multiprocessing.get_context("fork").Process(target=action, args=arguments)
    process.start()
    return process


def killed_at(step, action, zoo):
    """Run the action, and kill it just before that change to the names on the disk."""
    changes = count()

    def before(event, _):
        if event in ("os.rename", "os.remove") and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(before)
    action(zoo)


@needs_fork
@pytest.mark.parametrize(
    ("action", "after"),
    [
        (lambda zoo: add(zoo, "c", ["new"]), ("c", {1: "a", 2: "b", 3: "c"})),
        (lambda zoo: restore_version(zoo, NAME, 1), ("a", {1: "a", 2: "b"})),
        (lambda zoo: remove_versions(zoo, NAME, [1]), ("b", {2: "b"})),
    ],
)
def test_a_kill_at_any_point_loses_nothing(tmp_path, action, after):
    for step in count():
        add(zoo := tmp_path / str(step), "a")
        add(zoo, "b", ["ct2/model.bin"])
        process = forked(killed_at, step, action, zoo)
        process.join()
        left = versions(zoo)
        assert left in (("b", {1: "a", 2: "b"}), after)
        add(zoo, "next")
        assert versions(zoo) == ("next", left[1] | {max(left[1]) + 1: "next"})
        if process.exitcode != -signal.SIGKILL:
            break
    assert step > 1 and left == after


@needs_fork
def test_publishing_at_the_same_time_loses_nothing(tmp_path):
    for process in [forked(add, tmp_path, text) for text in "abcde"]:
        process.join()
    current, found = versions(tmp_path)
    assert sorted(found) == [1, 2, 3, 4, 5] and set(found.values()) == set("abcde")
    assert current == found[5]
