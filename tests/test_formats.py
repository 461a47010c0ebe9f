"""What earlier releases stored opens in this one. tools/release/store_examples.py wrote it."""

import json
import shutil

import ctranslate2
import pytest
import torch
from helpers import ROOT, corpus, is_close, lines_of, run, score_rows, toy_config

from onmt_modular import ModularError, Translator, filter_domain
from onmt_modular.evaluation.scores import EvaluationReport
from onmt_modular.filtering.score_store import ScoreStore
from onmt_modular.filtering.scores import UNITS
from onmt_modular.weights.readers.pretrained import Pretrained
from onmt_modular.weights.reference import BackboneReference, content_hash
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.weights.stored.torch_files import load_tensors
from onmt_modular.weights.stored.whole_model import WholeModel
from onmt_modular.zoo.backbones import matching_backbone
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.routing_profile import ByteNgrams, RoutingProfile

STORED = sorted((ROOT / "tests/stored").iterdir())
WHOLE, MODULE = "en-de/whole", "en-de/module"


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(folder := shutil.copytree(request.param, tmp_path / "stored"))
    monkeypatch.setenv("ONMT_MODULAR_ZOO", "zoo")
    return folder


def filter_again():
    return filter_domain("whole.en", "whole.de", "filter", like_tgt="module.de", keep=20)


def translations(lines):
    """For each way to open a stored model, its name and what it makes of the lines."""
    models = {
        WHOLE: WHOLE,
        "whole.pt": WHOLE,
        MODULE: MODULE,
        "module.pt": MODULE,
        "export": MODULE,
    }
    for model, name in models.items():
        yield name, Translator(model, beam=1).translate(lines)
    yield MODULE, Translator(MODULE, beam=1, fast=True).translate(lines)


def expected_translations(stored):
    expected = json.loads((stored / "expected.json").read_text())
    assert expected[WHOLE][0] == "rot Katze" and expected[MODULE][0] == "rot Hund"
    # Version 1 recorded int8 on a CPU without VNNI, whose saturating sums added a word.
    # In float32, that release writes the shorter line too, and is 5 nats from a tie.
    corrected = {"Katze blau rennt": "Katze rennt"}
    return expected | {MODULE: [corrected.get(line, line) for line in expected[MODULE]]}


def test_models_translate_as_they_did(stored, monkeypatch):
    class InFloat32(ctranslate2.Translator):
        """The stored export holds int8 weights, which no option of ours computes in float32."""

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options | {"compute_type": "float32"})

    monkeypatch.setattr(ctranslate2, "Translator", InFloat32)
    expected = expected_translations(stored)
    for name, found in translations(expected["lines"]):
        assert found == expected[name]


def test_models_translate_about_so_in_int8(stored):
    expected = expected_translations(stored)
    for name, found in translations(expected["lines"]):
        assert is_close("\n".join(found), "\n".join(expected[name]))
    run("onmt_modular", "zoo", "verify", "--zoo", "zoo")


def test_a_stored_zoo_has_its_versions(stored):
    numbers = [each.listing.version for each in ZooCatalog().find(MODULE).versions()]
    assert numbers == ([1] if is_first_release(stored) else [2, 1])
    for number in numbers:
        translator = Translator(f"{MODULE}@{number}", beam=1, quantization="float32")
        assert translator.translate(["red cat"]) == ["rot Hund"]


def is_first_release(stored):
    return json.loads((stored / "export/onmt_modular.json").read_text())["format_version"] == 1


def test_a_missing_zoo_backbone_is_not_looked_for_on_the_hub(stored, monkeypatch):
    def fail(name, *arguments, **options):
        pytest.fail(f"{name} was looked for on the hub")

    monkeypatch.setattr(Pretrained, "find", fail)
    monkeypatch.delenv("ONMT_MODULAR_ZOO")
    assert Checkpoint.load("module.pt").module.backbone.name == WHOLE
    with pytest.raises(ModularError, match=f"{WHOLE} is in none of the zoos in use"):
        Translator("module.pt")


def test_a_hub_name_may_look_like_a_zoo_name(stored, monkeypatch):
    def not_found(name, revision, check):
        raise ModularError(f"The hub was asked for {name} at {revision}.")

    monkeypatch.setattr(Pretrained, "find", not_found)
    with pytest.raises(ModularError, match="asked for my-org/t5 at abc"):
        matching_backbone(BackboneReference("my-org/t5", "abc", "0" * 64), ZooCatalog())


def test_a_whole_model_is_written_as_it_was_stored(stored):
    entry = ZooCatalog().find(WHOLE)
    whole = entry.whole_model()
    assert whole.trained.architecture.kind == "transformer"
    assert content_hash(whole.trained) == entry.description["backbone"]["sha256"]
    written = json.loads(whole.pack()["backbone.json"])
    before = json.loads(entry.fetch("backbone.json").read_text(encoding="utf-8"))
    assert written["architecture"] == before["architecture"]


def test_a_profile_still_fits_its_own_text_best(stored):
    profile, own = ZooCatalog().find(MODULE).profile(), lines_of("module.en")
    assert (profile.levels == RoutingProfile.of(own).levels).all()
    assert profile.fit(ByteNgrams(own)).min() > profile.fit(ByteNgrams(["Something else."]))[0]


@pytest.mark.parametrize("name", ["whole", "module"])
def test_a_checkpoint_resumes(stored, name):
    data = {name: corpus(stored, name, path_src=f"{name}.en", path_tgt=f"{name}.de")}
    unset = dict.fromkeys(["train_steps", "batch_size"])
    config = toy_config(stored, None, stored, data=data, train_from=f"{name}.pt", **unset)
    run("onmt_train", "-config", config)
    before, after = map(Checkpoint.load, (f"{name}.pt", "model_step_400.pt"))
    assert after.state["position"]["bucket"] == before.state["position"]["bucket"] + 10
    assert after.state["optimizer"][0]["count"] == 400


def test_scores_open(stored):
    report = EvaluationReport.from_dict(json.loads((stored / "scores.json").read_text()))
    assert report.get(MODULE, "toy", "chrF").score > 80
    [folder] = stored.glob("filter/.scores/*")
    store, table = ScoreStore(folder.parent, None), score_rows(stored / "filter")
    store.folder = folder
    assert list(store.read(range(60))["score"] / UNITS) == [float(row["score"]) for row in table]
    assert filter_again().kept == 20


def raise_version(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 999}))


def newer_checkpoint(stored):
    torch.save(load_tensors("module.pt") | {"onmt_modular_checkpoint": 999}, "module.pt")
    Checkpoint.load("module.pt")


def newer_whole_model(stored):
    raise_version(stored / f"zoo/{WHOLE}/backbone.json")
    WholeModel.unpack(lambda name: (stored / "zoo" / WHOLE / name).read_bytes(), WHOLE)


def newer_index(stored):
    raise_version(stored / "zoo/index.json")
    Translator(MODULE)


def newer_export(stored):
    raise_version(stored / "export/onmt_modular.json")
    Translator("export")


def newer_scores(stored):
    raise_version(stored / "scores.json")
    EvaluationReport.from_dict(json.loads((stored / "scores.json").read_text()))


def newer_filter_scores(stored):
    filter_again()
    for path in stored.glob("filter/.scores/*/about.json"):
        raise_version(path)
    filter_again()


@pytest.mark.parametrize(
    "opening",
    [
        newer_checkpoint,
        newer_whole_model,
        newer_index,
        newer_export,
        newer_scores,
        newer_filter_scores,
    ],
)
def test_a_newer_version_is_refused(stored, opening):
    with pytest.raises(ModularError, match=r"format version 999.*Upgrade"):
        opening(stored)
