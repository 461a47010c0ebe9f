"""Files as users have them, through every command and function that reads text."""

import gzip
import json
import re
from types import SimpleNamespace

import pytest
from helpers import lines_of, run, sample_pairs, score_rows, stock_config, toy_config

import onmt_modular
from onmt_modular import ModularError
from onmt_modular.weights.stored.checkpoint import Checkpoint

PAIRS = [("Grüße red cat", "blue dog"), ("", ""), (" ", " "), *sample_pairs("test")[:5]]
SOURCE, TARGET = ("".join(f"{line}\n" for line in side) for side in zip(*PAIRS, strict=True))


def command(case, *arguments):
    run("onmt_modular", *arguments, "--encoding", case.encoding)


def translate(case):
    command(case, "translate", case.model, "-i", case.source, "-o", case.output, "--beam", 1)
    return lines_of(case.output)


def onmt_translate(case):
    files = ("-src", case.source, "-output", case.output, "-encoding", case.encoding)
    run("onmt_translate", "-model", case.model, *files, "-beam_size", 1, "-max_length", 9)
    return lines_of(case.output)


def translate_file(case):
    translator = onmt_modular.Translator(case.model, beam=1)
    translator.translate_file(case.source, case.output, encoding=case.encoding)
    return lines_of(case.output)


def corpus(case):
    return {"path_src": str(case.source), "path_tgt": str(case.target), "encoding": case.encoding}


def onmt_train(case):
    data = {"text": corpus(case), "valid": corpus(case)}
    config = toy_config(case.output, case.backbone, case.output, data=data, train_steps=1)
    run("onmt_train", "-config", config)
    record = Checkpoint.load(case.output / "model_step_1.pt").record
    return record["data"][0]["sha256"], record["valid"]


def stock_run_with_our_transform(case):
    case.output.mkdir()
    settings = {"data": {"text": corpus(case)}, "transforms": ["word_noise"]}
    settings |= {"word_shuffle": 0, "word_drop": 0, "word_blank": 0}
    run(
        "onmt_build_vocab",
        "-config",
        stock_config(case.output, case.output, **settings),
        "-n_sample",
        -1,
    )
    return lines_of(case.output / "vocab")


def evaluate(case):
    test = ("--test", "t", case.source, case.target)
    command(case, "evaluate", case.model, *test, "--json", case.output, "--beam", 1)
    return json.loads(case.output.read_text())


def align(case):
    command(case, "align", case.model, case.source, case.target, "-o", case.output)
    return lines_of(case.output)


def filter_domain(case):
    files = (case.source, case.target, "--like-src", case.like)
    command(case, "filter", "domain", *files, "--keep", 99, "--workers", 1, "-o", case.output)
    return score_rows(case.output)


def filter_quality(case):
    onmt_modular.filter_quality(
        *(case.source, case.target, case.output),
        forward=case.model,
        encoding=case.encoding,
        keep=99,
        workers=1,
    )
    return score_rows(case.output)


def domain_sample(case):
    files = (case.like, case.like, "--like-src", case.source)
    command(case, "filter", "domain", *files, "--workers", 1, "-o", case.output)
    return score_rows(case.output)


def adaptability(case):
    likes = {"like_src": case.source, "like_tgt": case.target}
    return onmt_modular.adaptability(case.source, case.target, **likes, encoding=case.encoding)


def zoo_add(case):
    place = ("--name", "en-de/x", "--zoo", case.output)
    command(case, "zoo", "add", case.model, *place, "--data", case.source, case.target)
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:+]+", "TIME", (case.output / "index.json").read_text())


def decremental(case):
    config = {"src_lang": "en", "tgt_lang": "de", "pool": corpus(case), "baseline": True}
    config |= {"valid": {"path_src": str(case.like), "path_tgt": str(case.like)}}
    config |= {"domain": {"like_src": str(case.like)}, "train": {"backbone": case.backbone}}
    path = case.output.with_suffix(".yaml")
    path.write_text(json.dumps(config | {"output": str(case.output)}))
    run("onmt_modular", "decremental", "-config", path)


TRANSLATORS = [translate, onmt_translate, translate_file]
FILTERS = [filter_domain, filter_quality]
OF_PAIRS = [
    onmt_train,
    stock_run_with_our_transform,
    evaluate,
    align,
    *FILTERS,
    adaptability,
    zoo_add,
]
READERS = [*TRANSLATORS, domain_sample, *OF_PAIRS]


@pytest.fixture
def through(tmp_path, checkpoint, backbones, toy_data):
    def through(reader, save=str.encode, source=SOURCE, target=TARGET, encoding="utf-8", ending=""):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        files = {"source": folder / f"text.en{ending}", "target": folder / f"text.de{ending}"}
        for path, text in zip(files.values(), (source, target), strict=True):
            path.write_bytes(save(text))
        given = {"model": checkpoint, "backbone": backbones["t5"], "like": toy_data / "test.src"}
        return reader(SimpleNamespace(**files, **given, encoding=encoding, output=folder / "out"))

    return through


def message(through, *arguments, **keywords):
    with pytest.raises((SystemExit, ModularError)) as stop:
        through(*arguments, **keywords)
    assert "\n" not in str(stop.value)
    return str(stop.value)


@pytest.mark.parametrize("reader", READERS)
def test_a_resaved_file_gives_what_the_clean_one_does(through, reader):
    def on_windows(text):
        return text.replace("\n", "\r\n")

    clean = through(reader)
    assert through(reader, lambda text: on_windows(text[:-1]).encode("utf-8-sig")) == clean
    packed = through(reader, lambda t: gzip.compress(on_windows(t).encode("utf-16")), ending=".gz")
    assert packed == clean
    assert through(reader, lambda text: text.encode("cp1252"), encoding="windows-1252") == clean
    if reader in (*TRANSLATORS, align):
        assert len(clean) == len(PAIRS) and clean[1:3] == ["", ""] and any(clean[3:])


@pytest.mark.parametrize("reader", READERS)
def test_only_a_line_feed_ends_a_line(through, reader):
    source = SOURCE
    for inner in "\r\u2028\x85\f":
        source = source.replace("e ", f"e{inner}", 1)
    found, clean = through(reader, source=source), through(reader)
    if reader in FILTERS:
        assert [row["kept"] for row in found] == [row["kept"] for row in clean]
    elif reader is stock_run_with_our_transform:  # stock splits at plain spaces only
        assert {row.split("\t")[0] for row in found} >= set(" ".join(PAIRS[-1]).split())
    elif reader is align:  # its words are what plain spaces set apart
        assert len(found) == len(clean) and found[-1] == clean[-1]
    else:
        assert found == clean


@pytest.mark.parametrize("reader", [*READERS, decremental])
def test_an_ambiguous_file_is_refused_with_its_cause(through, reader):
    assert "carriage return" in message(through, reader, lambda t: t.replace("\n", "\r").encode())
    refused = message(through, reader, lambda text: f"a\n{text}".encode("cp1252"))
    assert "text.en, line 2" in refused and "`encoding`" in refused


@pytest.mark.parametrize("reader", [*READERS, decremental])
def test_a_line_of_10_mb_is_refused_by_number_or_dropped_by_a_filter(through, reader):
    texts = {"source": f"{SOURCE}{'word ' * 2_000_000}\n", "target": f"{TARGET}Wort\n"}
    if reader in FILTERS:
        assert through(reader, **texts)[-1]["reason"] == "too_long"
    else:
        assert "text.en, line 9: longer than" in message(through, reader, **texts)


@pytest.mark.parametrize("reader", [*OF_PAIRS, decremental])
def test_unequal_files_are_refused_with_both_paths_and_counts(through, reader):
    refused = message(through, reader, target=f"{TARGET}one more\n")
    assert "text.en has 8 lines" in refused and "text.de has 9" in refused


@pytest.mark.parametrize("reader", [*READERS, decremental])
def test_an_empty_file_gives_an_empty_one_or_a_message(through, reader):
    if reader in (*TRANSLATORS, align):
        assert through(reader, source="", target="") == []
    else:
        refused = message(through, reader, source="", target="")
        assert "empty" in refused or "no text" in refused


@pytest.mark.parametrize("reader", READERS)
def test_special_tokens_and_the_feature_mark_are_text(through, reader):
    line = "red </s> <blank> <unk> =1+1 <script> \uffe8 cat"
    found = through(reader, source=f"{SOURCE}{line}\n", target=f"{TARGET}{line}\n")
    assert found
    if reader in TRANSLATORS:
        assert all(word in found[-1] for word in ("</s>", "<blank>", "<unk>", "<script>", "\uffe8"))
