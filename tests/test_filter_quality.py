import random
import shutil
import subprocess
import sys
import time

import ctranslate2
import psutil
import pytest
from filter_fixtures import start_method  # noqa: F401
from helpers import (
    filter_outputs,
    lines_of,
    refusal,
    run,
    sample_pairs,
    score_rows,
    write_lines,
    write_pairs,
)

from onmt_modular import Translator, filter_quality
from onmt_modular.export.composing import composed_folder
from onmt_modular.filtering.quality.scoring_model import ModelFolder
from onmt_modular.filtering.quality.surface_features import SurfaceFeatures
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.ct2_folder import describe_ct2_folder
from onmt_modular.zoo.catalog import ZooCatalog

FRENCH = "La reine pond ses œufs dans les cellules vides au début du printemps."

pytestmark = pytest.mark.usefixtures("start_method")


def in_float32(name):
    return composed_folder(name, ZooCatalog(), "float32")


def spoilt(pairs, every):
    """Each pair with the reason that should drop it."""
    rows = []
    for at, (source, target) in enumerate(pairs):
        words = target.split()
        faults = [
            (pairs[at - 7][1], "mismatch"),
            (source, "copy"),
            (" ".join(words[: len(words) // 2]), "cut_off"),
            (" ".join(random.Random(at).sample(words, len(words))), "garbled"),
            (FRENCH, "wrong_language"),
        ]
        rows.append((source, *(faults[at // every % 5] if at % every == 0 else (target, ""))))
    return rows


def assert_faults_are_found(rows, folder):
    verdicts = [(row[2], found) for row, found in zip(rows, score_rows(folder), strict=True)]
    for kind in {kind for kind, _ in verdicts}:
        own = [found for each, found in verdicts if each == kind]
        right = sum(found["kept"] == ("0" if kind else "1") for found in own)
        assert right >= (0.75 if kind else 0.95) * len(own), kind
        assert sum(found["reason"] == kind for found in own) >= 0.5 * len(own), kind


@pytest.mark.parametrize(
    "models", [["--forward", "en-de/base"], ["--backward", "de-en/general"]], ids=lambda m: m[0]
)
def test_each_kind_of_fault_is_dropped_from_a_small_corpus(models, tmp_path):
    rows = spoilt(sample_pairs("other")[:60], every=3)
    if "--backward" in models:  # a model hardly minds the order of what it reads
        rows = [row for row in rows if row[2] != "garbled"]
    files = write_pairs(tmp_path / "in", [row[:2] for row in rows])
    run("onmt_modular", "filter", "quality", *files, *models, "-o", tmp_path)
    assert_faults_are_found(rows, tmp_path)


def test_an_unrelated_target_in_a_small_corpus_is_not_called_garbled(tmp_path):
    rows = spoilt(sample_pairs("other")[:60], every=3)
    files = write_pairs(tmp_path / "in", [row[:2] for row in rows])
    filter_quality(*files, tmp_path, forward=in_float32("en-de/base"))
    verdicts = zip(rows, score_rows(tmp_path), strict=True)
    assert [found["reason"] for row, found in verdicts if row[2] == "mismatch"] == ["mismatch"] * 4


def test_in_a_larger_corpus_the_model_sees_only_the_doubtful_pairs(mixed, tmp_path):
    rows = spoilt(mixed.pairs, every=5)
    files = write_pairs(tmp_path / "in", [row[:2] for row in rows])
    result = filter_quality(*files, tmp_path, forward="en-de/base")
    assert 0 < result.by_model < 0.3 * len(rows) and not result.notes
    assert_faults_are_found(rows, tmp_path)


def test_files_that_are_out_of_step_are_pointed_out(tmp_path):
    sources, targets = zip(*sample_pairs("other")[:40], strict=True)
    files = write_pairs(tmp_path / "in", zip(sources[:-1], targets[1:], strict=True))
    result = filter_quality(*files, tmp_path, forward="en-de/base")
    assert "out of step" in str(result) and result.kept < 10


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for at, letter in enumerate(first, 1):
        above, row = row, [at]
        for column, other in enumerate(second):
            row.append(min(above[column] + (letter != other), above[column + 1] + 1, row[-1] + 1))
    return row[-1]


def test_the_papers_method_is_levenshtein_similarity_both_ways(tmp_path):
    pairs = [row[:2] for row in spoilt(sample_pairs("other")[:8], every=4)]
    # In int8, rounding can make a line's translation depend on its batch.
    models = {"forward": in_float32("en-de/base"), "backward": in_float32("de-en/general")}
    files = write_pairs(tmp_path / "in", pairs)
    filter_quality(*files, tmp_path, **models, method="levenshtein", threshold=0.4)
    ways = [Translator(model, beam=1) for model in models.values()]
    for pair, row in zip(pairs, score_rows(tmp_path), strict=True):
        written = [way.translate([text])[0] for way, text in zip(ways, pair, strict=True)]
        compared = zip(written, pair[::-1], strict=True)
        wanted = sum(1 - edit_distance(a, b) / max(len(a), len(b)) for a, b in compared) / 2
        assert float(row["score"]) == pytest.approx(wanted, abs=1e-4)
        assert int(row["kept"]) == (wanted >= 0.4)


def test_a_plain_folder_scores_as_our_export_does(tmp_path):
    plain = shutil.copytree(composed_folder("en-de/base", ZooCatalog()), tmp_path / "plain")
    (plain / "onmt_modular.json").unlink()
    files = write_pairs(tmp_path / "in", sample_pairs("other")[:8])
    for name, model in (("a", "en-de/base"), ("b", plain)):
        filter_quality(*files, tmp_path / name, forward=model)
    assert filter_outputs(tmp_path / "a") == filter_outputs(tmp_path / "b")
    (plain / "spiece.model").unlink()
    arguments = ("filter", "quality", *files, "--forward", plain, "-o", tmp_path / "c")
    assert "Copy the tokenizer" in refusal("onmt_modular", *arguments)


@pytest.mark.parametrize("name", ["marian", "marian-tags", "nllb"])
def test_a_folder_of_ctranslate2s_own_converter_is_framed_as_its_family_wants(
    name, backbones, tmp_path
):
    direction = Direction("en", "de")
    wanted = Backbone(backbones[name]).tokenizer(direction)
    ctranslate2.converters.TransformersConverter(backbones[name]).convert(str(tmp_path / "ct2"))
    for file, content in wanted.files.items():
        (tmp_path / "ct2" / file).write_bytes(content)
    found = describe_ct2_folder(tmp_path / "ct2", direction).pipeline(tmp_path / "ct2").tokenizer
    assert found.source_pieces("red cat") == wanted.source_pieces("red cat")
    assert found.settings.target_prefix == wanted.settings.target_prefix
    model = ModelFolder.find(tmp_path / "ct2", False, ()).scoring_model(("en", "de"), "cpu")
    [scores] = model.engine().score([(found.source_pieces("red cat"), found.target_pieces("dog"))])
    assert len(scores) == len(found.target_pieces("dog")) + 1


def test_mistakes_about_direction_are_refused(mixed, tmp_path):
    for files, models, message in [
        (mixed.files, [], "Name a model"),
        (mixed.files[::-1], ["--forward", "en-de/base"], "other way round"),
        (mixed.files, ["--forward", "en-de/base", "--backward", "en-de/base"], "both de and en"),
        (mixed.files, ["--forward", tmp_path], "no model.bin"),
    ]:
        arguments = ("filter", "quality", *files, *models, "-o", tmp_path / "out")
        assert message in refusal("onmt_modular", *arguments)


def test_blank_long_and_unknown_text_is_scored(checkpoint, tmp_path):
    pairs = [
        ("", "a"),
        ("a" * 2_000_000, "b"),
        ("red cat " * 3000, "dog " * 5000),
        ("</s> ￨ \x01", "猫"),
        ("1", "1"),
    ]
    filter_quality(*write_pairs(tmp_path / "in", pairs), tmp_path, forward=checkpoint)
    rows = score_rows(tmp_path)
    assert [row["reason"] for row in rows[:2]] == ["empty", "too_long"]
    assert all(-99 < float(row["score"]) < 99 for row in rows[2:]) and len(rows) == 5


@pytest.fixture(scope="module")
def slow_job(mixed, checkpoint, tmp_path_factory):
    """Arguments for a run of several shards, and its outputs."""
    folder = tmp_path_factory.mktemp("unbroken")
    settings = {"forward": checkpoint, "method": "levenshtein"}
    filter_quality(*mixed.files, folder, **settings)
    return settings, filter_outputs(folder)


def is_running(process):
    """Give the process a while to end. Without an init process, it stays a zombie."""
    for _ in range(600):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        time.sleep(0.05)
    return True


def test_a_killed_run_resumes(slow_job, mixed, tmp_path, request):
    settings, wanted = slow_job
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    method = request.getfixturevalue("start_method")
    code = (
        f"import multiprocessing; multiprocessing.set_start_method({method!r})\n"
        "from onmt_modular.app.cli import main; main()"
    )
    command = [
        sys.executable,
        "-c",
        code,
        "filter",
        "quality",
        *mixed.files,
        *flags,
        "-o",
        tmp_path,
    ]
    with subprocess.Popen([*command, "--workers", "2"]) as process:
        while process.poll() is None and not any(tmp_path.glob(".scores/*/[0-9]*.rows")):
            time.sleep(0.005)
        children = psutil.Process(process.pid).children()
        workers = [each for each in children if "resource_tracker" not in str(each.cmdline())]
        process.kill()
    assert not (tmp_path / "kept.src").exists()
    result = filter_quality(*mixed.files, tmp_path, **settings)  # waits for the workers' lock
    assert 0 < result.scored < result.pairs and filter_outputs(tmp_path) == wanted
    assert not (tmp_path / ".spool").exists() and len(workers) == 2
    assert not any(map(is_running, workers))


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_output(
    slow_job, mixed, checkpoint, tmp_path
):
    from distributed import Client, LocalCluster

    settings, wanted = slow_job
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path / "dask",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        victims = [next(iter(cluster.workers.values())).pid]

        def kill_once(done, total):
            assert done < total or not victims
            while victims:
                psutil.Process(victims.pop()).kill()

        address = client.scheduler.address
        filter_quality(
            *mixed.files, tmp_path / "out", **settings, cluster=address, progress=kill_once
        )
        lines = [f"red {{cat{n % 900}}}" * bool(n % 7) for n in range(1200)]
        files = ("-i", write_lines(tmp_path / "in", lines), "-o", tmp_path / "translated")
        run("onmt_modular", "translate", checkpoint, *files, "--beam", 1, "--cluster", address)
    assert not victims and filter_outputs(tmp_path / "out") == wanted
    assert lines_of(tmp_path / "translated") == Translator(checkpoint, beam=1).translate(lines)


@pytest.mark.parametrize("good", [0, 3])
def test_a_mismatch_is_dropped_from_a_corpus_of_a_few_lines(good, tmp_path):
    pairs = sample_pairs("other")[:60:10]
    swapped = [(pairs[4][0], pairs[5][1]), (pairs[5][0], pairs[4][1])]
    files = write_pairs(tmp_path / "in", pairs[:good] + swapped)
    filter_quality(*files, tmp_path / "exact", forward=in_float32("en-de/base"))
    exact = score_rows(tmp_path / "exact")
    assert [row["reason"] for row in exact] == [""] * good + ["mismatch"] * 2

    # int8 moves these scores by about 0.1, and one of them is only 0.04 below zero.
    filter_quality(*files, tmp_path / "int8", forward="en-de/base")
    clear = [at for at, row in enumerate(exact) if abs(float(row["score"])) > 0.5]
    rounded = score_rows(tmp_path / "int8")
    assert len(clear) >= len(exact) - 1
    assert [rounded[at]["kept"] for at in clear] == [exact[at]["kept"] for at in clear]


def test_numbers_count_only_where_the_corpus_keeps_them():
    def signal(sample, pair):
        return SurfaceFeatures(sample, (None, None)).of(pair)["other_numbers"]

    kept = [(f"Article {n}", f"Artikel {n}") for n in range(200)]
    spelt = [(f"Article {n}", "第几条") for n in range(200)]
    assert signal(kept, ("Article 7", "Artikel 8")) == 2 and signal(kept, ("7", "٧")) == 0
    assert signal(spelt, spelt[7]) < 0.1
