"""Caches heal, a user's damaged file is named, and what is published names no user's paths."""

import json
import os
import shutil
import zlib
from pathlib import Path

import pytest
from helpers import ROOT, ZooServer, filter_outputs, refusal, run

from onmt_modular import ModularError, TestSet, Translator, export_model, filter_domain, publish
from onmt_modular.export import cache
from onmt_modular.export import composing as models
from onmt_modular.export.composing import composed_folder
from onmt_modular.storage import file_crc32
from onmt_modular.zoo.catalog import ZooCatalog

NAME = "en-de/toy"
LINES = ["red cat sleeps", "blue dog"]
PAIR = ROOT / "tests/stored/1/whole.en", ROOT / "tests/stored/1/whole.de"
NESTED = b"[" * 100_000


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


DAMAGES = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "flipped": flip_a_bit,
    "zeros": lambda content: bytes(len(content)),
    "nested": lambda content: NESTED,
    "list": lambda content: b"[]",
    "missing": None,
}


def damage(path, kind):
    """Keep the file's time, as a failing disk does."""
    if kind == "missing":
        path.unlink()
        return
    before = path.stat()
    path.write_bytes(DAMAGES[kind](path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def zoo(checkpoint, tmp_path_factory):
    publish(checkpoint, NAME, folder := tmp_path_factory.mktemp("zoo"))
    return folder


@pytest.fixture
def server(zoo, empty_cache):
    running = ZooServer(zoo)
    yield running
    running.stop()


@pytest.fixture
def own_backbone(backbones, tmp_path, empty_cache):
    return shutil.copytree(backbones["t5"], tmp_path / "home/models/t5")


def test_the_checksum_is_zlibs(tmp_path):
    (tmp_path / "file").write_bytes(content := os.urandom(1_000_001))
    assert file_crc32(tmp_path / "file") == zlib.crc32(content)


@pytest.mark.parametrize("kind", ["empty", "cut", "flipped", "missing"])
def test_each_file_of_a_composed_model_heals(zoo, empty_cache, kind):
    expected = Translator(NAME, zoos=[zoo]).translate(LINES)
    folder = composed_folder(NAME, ZooCatalog(zoo))
    intact = contents(folder)
    for path in [*folder.iterdir(), folder.with_suffix(".backbone")]:
        damage(path, kind)
        assert Translator(NAME, zoos=[zoo]).translate(LINES) == expected
        assert contents(folder) == intact, path


def test_verify_notices_and_heals_a_composed_model(zoo, empty_cache, capsys):
    folder = composed_folder(NAME, ZooCatalog(zoo))
    intact = contents(folder)
    damage(folder / "model.bin", "flipped")
    for said in (f"{NAME}: ok. A damaged copy in the cache was replaced.\n", f"{NAME}: ok\n"):
        run("onmt_modular", "zoo", "verify", NAME, "--zoo", zoo)
        assert capsys.readouterr().out == said and contents(folder) == intact


@pytest.mark.parametrize("kind", ["empty", "cut", "flipped", "nested"])
@pytest.mark.parametrize("part", ["indexes", "downloads"])
def test_a_cached_index_or_download_heals(server, empty_cache, part, kind):
    expected = Translator(NAME, zoos=[server.address]).translate(LINES)
    shutil.rmtree(empty_cache / "composed")
    for path in (empty_cache / part).iterdir():
        if not path.suffix:
            damage(path, kind)
    server.requested.clear()
    assert Translator(NAME, zoos=[server.address]).translate(LINES) == expected
    assert server.requested


def test_a_hit_loads_nothing_even_if_the_backbone_has_gone(zoo, own_backbone, monkeypatch):
    folder = composed_folder(NAME, ZooCatalog(zoo), backbone=str(own_backbone))
    monkeypatch.setattr(models, "with_backbone", None)
    (own_backbone / "notes.md").write_text("No part of the model.")
    assert composed_folder(NAME, ZooCatalog(zoo), backbone=str(own_backbone)) == folder
    shutil.rmtree(own_backbone)
    assert composed_folder(NAME, ZooCatalog(zoo), backbone=str(own_backbone)) == folder


def test_another_exporter_composes_anew(zoo, empty_cache, monkeypatch):
    first = composed_folder(NAME, ZooCatalog(zoo))
    monkeypatch.setattr(cache, "_EXPORTER_VERSION", cache._EXPORTER_VERSION + 1)
    assert composed_folder(NAME, ZooCatalog(zoo)) != first


def test_a_backbones_new_tokenizer_is_used(checkpoint, own_backbone):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    composed_folder(checkpoint, ZooCatalog(), backbone=str(own_backbone))
    (path,) = own_backbone.glob("*.model")
    tokenizer = ModelProto.FromString(path.read_bytes())
    tokenizer.pieces[-1].score -= 1
    path.write_bytes(tokenizer.SerializeToString())
    folder = composed_folder(checkpoint, ZooCatalog(), backbone=str(own_backbone))
    assert path.read_bytes() in contents(folder).values()


def test_a_zoos_backbone_that_was_published_anew_is_noticed(tmp_path, empty_cache):
    zoo = shutil.copytree(ROOT / "tests/stored/1/zoo", tmp_path / "zoo")
    folder = composed_folder("en-de/module", ZooCatalog(zoo))
    assert cache.is_usable(folder, ZooCatalog(zoo))
    publish(ROOT / "tests/stored/1/whole.pt", "en-de/whole", zoo, data=PAIR, force=True)
    assert not cache.is_usable(folder, ZooCatalog(zoo))


def test_a_backbones_new_weights_are_noticed(checkpoint, own_backbone):
    Translator(checkpoint, backbone=str(own_backbone))
    damage(own_backbone / "model.safetensors", "flipped")
    with pytest.raises(ModularError, match="weights differ"):
        Translator(checkpoint, backbone=str(own_backbone))


@pytest.mark.parametrize("kind", ["empty", "cut", "zeros", "nested", "list", "missing"])
@pytest.mark.parametrize("release", ["first", "this"])
def test_a_damaged_export_is_refused_with_the_files_name(checkpoint, tmp_path, release, kind):
    intact = ROOT / "tests/stored/1/export"
    if release == "this":
        export_model(checkpoint, intact := tmp_path / "intact")
    for name in contents(intact).keys() - {"vmap.txt", "checksums.json"}:
        folder = shutil.copytree(intact, tmp_path / "damaged", dirs_exist_ok=True)
        damage(folder / name, kind)
        with pytest.raises(ModularError, match=name):
            Translator(folder).translate(LINES)


def test_a_flipped_bit_in_an_export_is_noticed_and_exporting_repairs_it(checkpoint, tmp_path):
    export_model(checkpoint, tmp_path)
    intact = contents(tmp_path)
    damage(tmp_path / "model.bin", "flipped")
    assert "model.bin is damaged" in refusal("onmt_modular", "translate", tmp_path)
    damage(tmp_path / "onmt_modular.json", "empty")
    export_model(checkpoint, tmp_path)
    assert contents(tmp_path) == intact


def test_an_export_with_windows_line_ends_is_not_damaged(checkpoint, tmp_path):
    export_model(checkpoint, tmp_path)
    expected = Translator(tmp_path).translate(LINES)
    for path in tmp_path.glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert Translator(tmp_path).translate(LINES) == expected


@pytest.mark.parametrize("pattern", ["about.json", "*.rows"])
def test_a_filters_damaged_scores_are_computed_again(mixed, tmp_path, pattern):
    def outputs():
        filter_domain(*mixed.files, tmp_path, like_src=mixed.like[0], workers=1)
        return filter_outputs(tmp_path)

    expected = outputs()
    for kind in DAMAGES.keys() - {"flipped"}:
        damage(next(tmp_path.glob(f".scores/*/{pattern}")), kind)
        assert outputs() == expected, kind


def test_a_deeply_nested_index_gets_a_message(tmp_path):
    (tmp_path / "index.json").write_bytes(NESTED)
    assert "is not valid" in refusal("onmt_modular", "zoo", "list", "--zoo", tmp_path)


def holding(folder, text):
    files = filter(Path.is_file, folder.rglob("*"))
    return [path.name for path in files if text.encode() in path.read_bytes()]


def test_only_the_way_to_a_local_backbone_is_published(
    checkpoint, own_backbone, toy_data, tmp_path, tmp_path_factory, monkeypatch
):
    test = TestSet.read("toy", toy_data / "test.src", toy_data / "test.tgt")
    options = {"tests": [test], "with_ct2": True, "backbone": str(own_backbone)}
    machine = str(tmp_path_factory.getbasetemp())
    publish(checkpoint, NAME, tmp_path / "shared disk", **options)
    assert holding(tmp_path / "shared disk", machine) == ["module.json"]

    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    entry = publish(checkpoint, NAME, tmp_path / "zoo", **options)
    assert not holding(tmp_path / "zoo", machine)
    assert json.loads((entry / "module.json").read_text())["backbone"]["name"] == "~/models/t5"
    assert len(Translator(NAME, zoos=[tmp_path / "zoo"]).translate(LINES)) == len(LINES)


def test_a_whole_model_and_its_module_are_published_without_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/1", tmp_path / "stored"))
    zoo, data = tmp_path / "zoo", (Path("whole.en").resolve(), Path("whole.de").resolve())
    publish(Path("whole.pt").resolve(), "en-de/whole", zoo, data=data, with_ct2=True)
    publish("module.pt", NAME, zoo, data=data, backbone=str(Path("whole.pt").resolve()))
    export_model("whole.pt", tmp_path / "export")
    assert not holding(zoo, str(tmp_path)) + holding(tmp_path / "export", str(tmp_path))


def test_a_zoos_login_is_neither_stored_nor_shown(server, empty_cache, tmp_path, capsys):
    zoo = ("--zoo", server.address.replace("//", "//someone:sesame@"))
    run("onmt_modular", "export", NAME, "-o", tmp_path / "export", *zoo)
    for verb in ("get", "info", "verify", "remove"):
        run("onmt_modular", "zoo", verb, NAME, *zoo)
    run("onmt_modular", "zoo", "list", *zoo)
    shown = "".join(capsys.readouterr())
    shown += refusal("onmt_modular", "zoo", "add", "x.pt", "--name", NAME, *zoo)
    shown += refusal("onmt_modular", "zoo", "list", "--zoo", f"{zoo[1]}/missing")
    for secret in ("someone", "sesame"):
        assert secret not in shown and not holding(tmp_path, secret)
