"""Publishing, downloading and checking, against a server on loopback."""

import json
import shutil
import subprocess
import sys

import ctranslate2
import pytest
from helpers import (
    ROOT,
    SCRIPTS,
    ZooServer,
    corpus,
    is_close,
    lines_of,
    refusal,
    run,
    spawn,
    toy_config,
)

from onmt_modular import ModularError, TestSet, Translator, publish
from onmt_modular.storage import file_sha256
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.backbones import find_backbone
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.locations import BUILT_IN

NAME = "en-de/toy"
LINES = ["red cat sleeps", "blue dog"]
DOMAINS = ["law", "medical", "it", "bible"]


@pytest.fixture(scope="module")
def published(checkpoint, toy_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    test = TestSet.read("toy <b>|", toy_data / "test.src", toy_data / "test.tgt")
    publish(checkpoint, NAME, folder, tests=[test], credit="<script>x</script>", with_ct2=True)
    return folder


@pytest.fixture
def zoo(published, tmp_path, empty_cache):
    return shutil.copytree(published, tmp_path / "zoo")


@pytest.fixture
def server(zoo):
    running = ZooServer(zoo)
    yield running
    running.stop()


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_description(zoo, change):
    """As a publisher would, keeping the index right."""
    path = zoo / NAME / "module.json"
    edit_json(path, change)
    file = {"sha256": file_sha256(path), "size": path.stat().st_size}
    edit_json(zoo / "index.json", lambda i: i["entries"][NAME]["files"].update({path.name: file}))


def test_a_published_module_translates_as_its_checkpoint_does(zoo, checkpoint):
    assert Translator(NAME, zoos=[zoo]).translate(LINES) == Translator(checkpoint).translate(LINES)
    assert len(Translator(NAME, zoos=[zoo], fast=True).translate(LINES)) == 2


def test_with_ct2_publishes_a_folder_for_plain_ctranslate2(zoo):
    assert ctranslate2.Translator(str(zoo / NAME / "ct2")).translate_batch([["▁cat", "</s>"]])


def test_the_card_keeps_text_as_text_and_no_file_names_the_data(zoo, toy_data):
    card = (zoo / NAME / "README.md").read_text()
    assert r"Credit: \<script\>x\</script\>" in card and r"| toy \<b\>\| | 30 |" in card
    assert "| en-de/base | en-de/toy |" in card
    assert str(toy_data) not in card + (zoo / NAME / "module.json").read_text()


def test_the_commands(checkpoint, tmp_path, empty_cache, capsys):
    def output(*arguments):
        run("onmt_modular", "zoo", *arguments, "--zoo", tmp_path / "team")
        return capsys.readouterr().out

    output("add", checkpoint, "--name", NAME, "--summary", "Toy \x1b[2J words")
    listed = output("list")
    assert NAME in listed and "en-de/law" in listed and "Toy  [2J words" in listed
    assert "| trans_layers | 1 |" in output("info", NAME)
    assert output("verify") == f"{NAME}: ok\n"
    folder = output("get", NAME).strip()
    assert ctranslate2.contains_model(folder)
    output("add", checkpoint, "--name", NAME, "--force")
    output("remove", NAME)
    assert NAME not in output("list") and not ctranslate2.contains_model(folder)


def test_a_zoo_that_is_merely_in_use_is_not_changed(zoo, monkeypatch):
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(zoo))
    for name in (NAME, "en-de/law"):
        run("onmt_modular", "zoo", "remove", name)
        assert ZooCatalog().find(name).module().trans


@pytest.mark.parametrize("name", ["toy", "en-de/../x", "en-de/auto", "en-de/base", "de-en/toy"])
def test_a_bad_name_is_refused(checkpoint, tmp_path, name):
    with pytest.raises(ModularError, match="name"):
        publish(checkpoint, name, tmp_path / "zoo")
    assert not (tmp_path / "zoo").exists()


def test_a_download_works_offline_once_cached(server, zoo, checkpoint, empty_cache):
    expected = Translator(checkpoint).translate(LINES)
    assert Translator(NAME, zoos=[server.address]).translate(LINES) == expected
    assert not any("ct2" in path for path in server.requested)
    server.stop()
    shutil.rmtree(empty_cache / "composed")
    run("onmt_modular", "zoo", "get", NAME, "--zoo", server.address)
    assert Translator(NAME, zoos=[server.address]).translate(LINES) == expected


def test_a_download_one_byte_short(server, zoo, empty_cache):
    weights = zoo / NAME / "module.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1])
    for place in (server.address, zoo):
        assert "checksum" in refusal("onmt_modular", "zoo", "get", NAME, "--zoo", place)
    kept = [path for path in (empty_cache / "downloads").iterdir() if path.stat().st_size]
    assert all(file_sha256(path) == path.name for path in kept)
    weights.write_bytes(whole)
    run("onmt_modular", "zoo", "get", NAME, "--zoo", server.address)


def test_two_processes_fetch_at_once(server):
    command = [SCRIPTS / "onmt_modular", "zoo", "get", NAME, "--zoo", server.address]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    (folder,) = {process.communicate()[0].strip() for process in processes}
    assert ctranslate2.contains_model(folder)
    assert server.requested.count(f"/{NAME}/module.safetensors") == 1


def test_the_first_zoo_with_a_name_wins(checkpoint, zoo, tmp_path):
    publish(checkpoint, "en-de/law", tmp_path / "other")
    found = ZooCatalog([zoo, tmp_path / "other"]).entries()
    places = [str(found[name].zoo) for name in (NAME, "en-de/law", "en-de/it")]
    assert places == [str(zoo), str(tmp_path / "other"), "built-in"]


def test_plain_http_is_refused_beyond_loopback():
    with pytest.raises(ModularError, match="https://"):
        ZooCatalog(["http://zoo.invalid/modules"])


@pytest.mark.parametrize(
    "change",
    [
        lambda entries: entries.update({"../../en-de/x": entries[NAME]}),
        lambda entries: entries[NAME]["files"].update({"../x": {"sha256": "0" * 64, "size": 1}}),
        lambda entries: entries[NAME]["files"].update({"/x": {"sha256": "0" * 64, "size": 1}}),
        lambda entries: entries[NAME]["files"]["module.json"].update(sha256="../../x"),
        lambda entries: entries[NAME].pop("files"),
    ],
)
def test_an_index_cannot_point_outside(zoo, change):
    edit_json(zoo / "index.json", lambda index: change(index["entries"]))
    assert "is not valid" in refusal("onmt_modular", "zoo", "list", "--zoo", zoo)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(format_version=99), "format version 99"),
        (lambda description: description.pop("backbone"), "module.json is not valid"),
        (lambda d: d["probes"].update(scores=[-0.5] * len(d["probes"]["scores"])), "differs"),
    ],
)
def test_a_bad_description_is_refused(zoo, change, message):
    edit_description(zoo, change)
    assert message in refusal("onmt_modular", "zoo", "get", NAME, "--zoo", zoo)


def test_a_module_refuses_another_backbone_naming_both(zoo, backbones):
    run("onmt_modular", "zoo", "get", NAME, "--zoo", zoo)
    other = ["--backbone", backbones["t5-other"]]
    message = refusal("onmt_modular", "translate", NAME, "--zoo", zoo, *other)
    assert f"{backbones['t5']} (" in message and f"{backbones['t5-other']} (" in message


def test_a_module_is_the_start_of_further_training(zoo, toy_data, tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(zoo))
    config = toy_config(tmp_path, None, toy_data, train_from=NAME, learning_rate=0)
    run("onmt_train", "-config", config)
    trained = Checkpoint.load(tmp_path / "model_step_4.pt").module.trans
    assert all(
        (array == trained[n]).all() for n, array in ZooCatalog().find(NAME).module().trans.items()
    )


@pytest.mark.parametrize("command", [["onmt_train"], ["onmt_modular", "train"]])
def test_the_zoos_base_is_the_default_backbone(command, backbones, toy_data, tmp_path, monkeypatch):
    publish(backbones["marian"], "en-de/base", tmp_path / "zoo")
    monkeypatch.setenv("ONMT_MODULAR_ZOO", str(tmp_path / "zoo"))
    run(*command, "-config", toy_config(tmp_path, None, toy_data))
    assert Checkpoint.load(tmp_path / "model_step_4.pt").module.backbone.name == backbones["marian"]


def test_a_teams_own_direction_gets_base_and_auto(backbones, toy_data, tmp_path):
    data = {"toy": corpus(toy_data, "train")}
    config = toy_config(tmp_path, backbones["marian"], toy_data, tgt_lang="fr-CA", data=data)
    run("onmt_train", "-config", config)
    publish(tmp_path / "model_step_4.pt", "en-fr/toy", tmp_path / "zoo")
    auto = Translator("en-fr/auto", zoos=[tmp_path / "zoo"])
    lines = ["green bird sleeps here", "Parliament voted on Tuesday."]
    assert auto.route(lines) == ["en-fr/toy", "en-fr/base"]
    assert auto.translate(lines)[1] == auto.translate(lines, "en-fr/base")[1]
    assert find_backbone("en-fr/base", auto.catalog).reference.name == backbones["marian"]
    publish("en-fr/base", "en-fr/base", tmp_path / "zoo", data=(toy_data / "test.src",) * 2)
    assert len(Translator("en-fr/base", zoos=[tmp_path / "zoo"], fast=True).translate(lines)) == 2


ROUTED = {
    "Member States shall notify the Commission of the measures referred to in Article 4.": "law",
    "The recommended dose is 20 mg once daily in patients with renal impairment.": "medical",
    "Click this button to open the configuration dialog.": "it",
    "Yahweh spoke to Moses, saying, Go down to the children of Israel.": "bible",
    "The president told reporters on Tuesday that he would not run for election again.": "base",
}


def test_auto_routes_each_line_and_keeps_the_order(tmp_path):
    lines = [*ROUTED, "", *reversed(ROUTED)]
    (tmp_path / "in").write_text("\n".join(lines))
    files = ["-i", tmp_path / "in", "-o", tmp_path / "out", "--routes", tmp_path / "routes"]
    run("onmt_modular", "translate", "en-de/auto", *files, "--beam", 1)
    routes, translator = lines_of(tmp_path / "routes"), Translator(None, beam=1)
    assert routes[:5] == [f"en-de/{domain}" for domain in ROUTED.values()] == routes[:5:-1]
    pairs = zip(lines, routes, strict=True)
    assert lines_of(tmp_path / "out") == [translator.translate([t], m)[0] for t, m in pairs]


def test_fast_keeps_plain_sentences_and_rare_names():
    lines = ["The house is small.", "Mr Kowalczyk lives in Reykjavik."]
    exact = Translator("en-de/base", fast=True, quantization="float32").translate(lines)
    assert exact[0] == "Das Haus ist klein."
    rounded = Translator("en-de/base", fast=True).translate(lines)
    assert is_close(rounded[0], exact[0])
    assert all("Kowalczyk" in found[1] and "Reykjavik" in found[1] for found in (exact, rounded))


def test_the_built_in_zoo_is_whole_and_small():
    entries = ZooCatalog().entries()
    assert set(entries) == {f"en-de/{domain}" for domain in [*DOMAINS, "base"]} | {"de-en/general"}
    files = [entry.fetch(name) for entry in entries.values() for name in entry.listing.files]
    assert sum(path.stat().st_size for path in files if "en-de" in path.parts) <= 30_000_000
    assert all(path.is_relative_to(BUILT_IN) for path in files)


def test_the_reverse_direction_translates_and_has_no_base():
    lines, expected = ["Das Haus ist klein."], "The house is small."
    assert Translator("de-en/general", quantization="float32").translate(lines) == [expected]
    assert is_close(Translator("de-en/general").translate(lines)[0], expected)
    assert ZooCatalog().base("de-en") is None


def test_the_example_needs_only_ctranslate2_and_sentencepiece():
    folder = spawn("onmt_modular", "zoo", "get", "en-de/law").stdout.strip()
    line = "This Regulation shall enter into force on the day of its publication."
    script = [sys.executable, "-X", "importtime", ROOT / "docs/plain_ctranslate2.py", folder]
    done = subprocess.run(script, input=line, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == Translator("en-de/law").translate([line])
    assert "onmt_modular." not in done.stderr and " torch" not in done.stderr
