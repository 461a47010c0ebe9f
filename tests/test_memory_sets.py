"""A folder, a glob or a list stands wherever one memory does."""

import json
import logging

import pytest
import yaml
from helpers import (
    filter_outputs,
    lines_of,
    refusal,
    run,
    spawn,
    stock_config,
    toy_config,
)

from onmt_modular import ModularError, filter_domain, run_decremental
from onmt_modular.formats.lines import read_pairs
from onmt_modular.formats.memories import members_sha256, pair_files
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.torch_files import load_tensors


def read(paths, languages=("en", "de")):
    return list(read_pairs(*pair_files(paths, None, languages)))


def write_catalog(path, pairs, language=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = [("", f"Language: {language}\n"), *pairs, ("untranslated", "")]
    quoted = ([json.dumps(text, ensure_ascii=False) for text in entry] for entry in entries)
    path.write_text("".join(f"msgid {a}\nmsgstr {b}\n\n" for a, b in quoted), encoding="utf-8")
    return path


def write_tree(folder, pairs):
    """Half of the pairs in each of two applications, which have other languages too."""
    pairs = list(pairs)
    for application, part in (("a", pairs[: len(pairs) // 2]), ("b", pairs[len(pairs) // 2 :])):
        write_catalog(folder / application / "de/LC_MESSAGES/x.po", part)
        for other in ("de_CH", "en_GB", "fr"):
            write_catalog(folder / application / other / "LC_MESSAGES/x.po", [("door", other)])
    return folder


PAIRS = [("door", "Tür"), ("house", "Haus")]


def test_a_locale_tree_gives_just_the_wanted_pair(tmp_path):
    write_tree(tmp_path, PAIRS)
    (tmp_path / "a/fr/LC_MESSAGES/broken.po").write_text("Just text")
    (tmp_path / "a/._x.po").write_text("a resource fork")
    (tmp_path / "~$open.xlsx").write_text("a lock")
    for paths in (tmp_path, f"{tmp_path}/**/*.po", [tmp_path / "a", f"{tmp_path}/*"]):
        assert read(paths) == PAIRS
    assert read(tmp_path, ("de-DE", "en")) == [pair[::-1] for pair in PAIRS]
    assert read(tmp_path, ("en", "de-CH")) == [("door", "de_CH")] * 2
    assert read(tmp_path, ("en", "en-GB")) == [("door", "en_GB")] * 2
    (tmp_path / "a/fr/LC_MESSAGES/broken.po").unlink()
    for languages, message in [
        ((None, None), "catalogs for de, en, fr. Set `src_lang`"),
        (("en", "es"), "catalogs for de, en, fr"),
        (("de", "fr"), "catalogs from en into"),
    ]:
        with pytest.raises(ModularError, match=message):
            read(tmp_path, languages)


def test_a_catalogs_language_may_be_in_its_header_or_its_path(tmp_path):
    write_catalog(tmp_path / "a/de.po", [("1", "de")])
    write_catalog(tmp_path / "a/de_CH.po", [("1", "ch")], "de")
    write_catalog(tmp_path / "a/fr.po", [("1", "fr")])
    write_catalog(tmp_path / "b/german.po", [("2", "de")], "de_DE")
    write_catalog(tmp_path / "c/messages.de.po", [("3", "de")])
    stale = write_catalog(tmp_path / "de/LC_MESSAGES/x.po", [("4", "de")], "en")
    assert read(tmp_path) == [(number, "de") for number in "1234"]
    assert read(stale) == [("4", "de")]


def test_formats_mix_and_files_in_other_languages_are_counted(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("de,en\nTür,door\n", encoding="utf-8")
    (tmp_path / "b.tsv").write_text("en\tfr\ndoor\tporte\n")
    write_catalog(tmp_path / "c.po", PAIRS[1:], "de")
    with caplog.at_level(logging.WARNING):
        assert read(tmp_path) == read(tmp_path) == PAIRS
    assert caplog.messages == [
        f"{tmp_path}: read 2 pair(s); skipped 1 file(s) or sheet(s) in other languages, "
        "1 untranslated."
    ]
    with pytest.raises(ModularError, match="several language pairs"):
        read(tmp_path, (None, None))


def test_a_mistake_in_naming_memories_gets_its_cause(tmp_path):
    good = write_catalog(tmp_path / "a.po", PAIRS)
    (tmp_path / "empty").mkdir()
    for paths, message in [
        (tmp_path / "empty", "There is no TMX"),
        (f"{tmp_path}/*.tmx", "There is no TMX"),
        ([], "no list of paths"),
        ([good, 3], "3 is no path"),
        ([good, tmp_path / "b.po"], "b.po: No such file"),
        ([good, tmp_path / "b.txt"], "b.txt is no TMX"),
    ]:
        with pytest.raises(ModularError, match=message):
            read(paths)
    assert read(good.rename(tmp_path / "a [1].po")) == PAIRS


def test_the_hash_covers_every_member(tmp_path):
    hashes = {members_sha256(write_tree(tmp_path, PAIRS))}
    write_catalog(tmp_path / "b/de/LC_MESSAGES/x.po", [("house", "Gebäude")])
    hashes.add(members_sha256(tmp_path))
    write_catalog(tmp_path / "c/de.po", PAIRS)
    assert len(hashes | {members_sha256(tmp_path)}) == 3


def test_commands_take_several_memories(toy_data, backbones, checkpoint, tmp_path):
    files = toy_data / "valid.src", toy_data / "valid.tgt"
    tree = write_tree(tmp_path / "locale", zip(*map(lines_of, files), strict=True))
    listed = sorted(map(str, tree.glob("*/de/*/*.po")))
    forms = {"folder": str(tree), "glob": f"{tree}/**/*.po", "list": listed}
    data = {name: {"path_src": paths} for name, paths in forms.items()}
    data = dict(sorted(data.items())) | {
        "z": {"path_src": str(files[0]), "path_tgt": str(files[1])}
    }
    config = toy_config(tmp_path, backbones["t5"], toy_data, data=data, train_steps=1)
    run("onmt_train", "-config", config)
    trained = tmp_path / "model_step_1.pt"
    assert len({each["sha256"] for each in Checkpoint.load(trained).record["data"]}) == 1
    for name, data in (("x", []), ("y", ["--data", *listed])):
        publish = ("zoo", "add", trained, *data, "--name", f"en-de/{name}")
        run("onmt_modular", *publish, "--zoo", tmp_path / "zoo")
        assert (tmp_path / "zoo/en-de" / name / "profile.npz").is_file()

    tests = ("--test", "files", *files, "--test", "folder", tree, "--test", "list", *listed)
    run("onmt_modular", "evaluate", *tests, checkpoint, "--beam", 1, "--json", tmp_path / "scores")
    scores = [each["score"] for each in json.loads((tmp_path / "scores").read_text())["scores"]]
    assert scores == scores[:2] * 3
    links = []
    for given in (files, [tree], listed):
        run("onmt_modular", "align", checkpoint, *given, "-o", tmp_path / "links")
        links.append(lines_of(tmp_path / "links"))
    assert links[0] == links[1] == links[2]
    assert "input" in refusal("onmt_modular", "align", checkpoint, tree, "-o", listed[1])


def test_filters_take_several_memories_and_report_skips_once(mixed, tmp_path, capsys):
    pool = write_tree(tmp_path / "pool", filter(all, mixed.pairs))
    like = write_tree(tmp_path / "like", zip(*map(lines_of, mixed.like), strict=True))
    filter_domain(*mixed.files, tmp_path / "plain", like_src=mixed.like[0])
    likes = ("--like-src", like / "a", "--like-src", like / "b")
    options = (*likes, "--src-lang", "en", "--tgt-lang", "de")
    for _ in range(2):  # the second run finds the first one's scores.tsv in the folder
        log = spawn("onmt_modular", "filter", "domain", pool, *options, "-o", pool / "out").stderr
        assert log.count(f"{pool}: read {len(mixed.pairs):,} pair(s); skipped 6 file(s)") == 1
        assert filter_outputs(pool / "out") == filter_outputs(tmp_path / "plain")
    run("onmt_modular", "adaptability", pool / "a", pool / "b", *options)
    run("onmt_modular", "adaptability", *mixed.files, "--like-src", mixed.like[0])
    tables = capsys.readouterr().out.splitlines()
    assert tables[:3] == tables[3:]


@pytest.mark.parametrize("is_filtered", [False, True])
def test_a_stock_model_trains_on_a_list_of_folders(is_filtered, tmp_path):
    tree = write_tree(tmp_path / "locale", PAIRS)
    folders = [str(tree / "a"), str(tree / "b")]
    config = stock_config(tmp_path, tmp_path, data={"toy": {"path_src": folders}})
    settings = {"src_lang": "en", "tgt_lang": "de"}
    if is_filtered:
        settings |= {"transforms": ["domain_filter"], "domain_like_src": folders, "domain_keep": 2}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | settings))
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    run("onmt_train", "-config", config)
    vocabulary = load_tensors(tmp_path / "stock_step_3.pt")["vocab"]
    assert vocabulary["data_task"] == "seq2seq"
    assert {"Tür", "Haus"} <= set(vocabulary["tgt"]) and "fr" not in vocabulary["tgt"]


def test_a_stock_language_model_reads_a_table_as_text(tmp_path):
    (tmp_path / "a.csv").write_text("one,two,three\n")
    data = {"toy": {"path_src": str(tmp_path / "a.csv")}}
    config = stock_config(tmp_path, tmp_path, data=data, model_task="lm")
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    assert lines_of(tmp_path / "vocab")[0].startswith("one,two,three\t")


def test_the_decremental_recipe_takes_several_memories(mixed, tmp_path, monkeypatch):
    pool = write_tree(tmp_path / "pool", mixed.pairs[:200])
    valid = write_tree(tmp_path / "valid", mixed.pairs[:4])
    tiny = {"hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1, "src_vocab_size": 200}
    settings = {
        "src_lang": "en",
        "tgt_lang": "de",
        "pool": {"path_src": [str(pool / "a"), str(pool / "b")]},
        "valid": {"path_src": f"{valid}/**/*.po"},
        "domain": {"like_src": [str(valid / "a"), str(valid / "b")], "keep": 64},
        "quality": {"keep": 32},
        "train": {"backbone": "random", **tiny},
        "epochs": 1,
        "beam": 1,
        "baseline": True,
        "output": str(tmp_path / "out"),
    }
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings))
    outcome = run_decremental(tmp_path / "recipe.yaml")
    assert [stage.pairs for stage in outcome.stages] == [200, 64, 32]
