"""`adapt`: cleaning, the schedule, the verdict, corrections, resuming and refusals."""

import logging
from unittest import mock

import pytest
import yaml
from helpers import largest_difference, refusal, run, sample_pairs, trans_of, write_lines

from onmt_modular import ModularError, adapt
from onmt_modular.recipes.adapt import recipe
from onmt_modular.recipes.adapt.cleaning import clean_memory
from onmt_modular.recipes.adapt.schedule import Pace
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import Corpus, CorpusFiles
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.backbone import Backbone
from onmt_modular.zoo.catalog import ZooCatalog

LANGUAGES = {"src_lang": "en", "tgt_lang": "de"}
ARGUMENTS = ("--src-lang", "en", "--tgt-lang", "de")


@pytest.fixture(autouse=True)
def own_zoo(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def write_memory(path, pairs):
    return write_lines(path, ["en\tde", *map("\t".join, pairs)])


@pytest.fixture
def memory(tmp_path):
    return write_memory(tmp_path / "bees.tsv", sample_pairs("train")[:160])


@pytest.fixture
def on_tiny_model(memory, backbones):
    """Adapt a model that cannot translate. A stand-in translates, and gains if told to."""
    references = dict(sample_pairs("train"))

    def call(gains, **options):
        def translate(_, checkpoint, sources):
            return [references[source] if checkpoint and gains else source for source in sources]

        with mock.patch.object(recipe.Adaptation, "_translate", translate):
            return adapt(
                memory, **LANGUAGES, name="en-de/bees", backbone=backbones["t5"], **options
            )

    return call


def cleaned(pairs, backbones, seconds=1000):
    corpus = Corpus(CorpusFiles("memory", "", "", languages=("en", "de")), pairs)
    pipeline = Backbone(backbones["t5-small"]).pipeline(Direction("en", "de"))
    return clean_memory(corpus, pipeline, seconds)


def test_cleaning_drops_duplicates_and_bad_pairs_alone(backbones):
    good = sample_pairs("train")[:40]
    good += [("September", "September"), ("Edit Python Script", "Python-Skript bearbeiten")]
    bad = [
        ("Wait for 12 days.", "Warten Sie 21 Tage."),
        ("Open %s now.", "Jetzt öffnen."),
        ("This line was never translated.", "This line was never translated."),
        ("word " * 600, "Wort " * 600),
    ]
    result = cleaned(good + bad + good[:5], backbones)
    assert sorted(result.pairs) == sorted(good)
    assert result.dropped["duplicates"] == 5 and result.dropped.total() == 9
    assert "1 whose numbers differ" in str(result)


def test_cleaning_stops_when_its_time_is_up(backbones):
    result = cleaned(sample_pairs("valid") * 100, backbones, seconds=-1)
    assert result.dropped["for lack of time"] > 0
    assert len(result.pairs) + result.dropped.total() == 3000


def test_steps_fill_the_time_that_is_left():
    pace = Pace(first=1.0, later=0.5)
    assert pace.steps_within(80, steps_per_epoch=100, encoding_seconds=0) == 50
    assert pace.steps_within(180, steps_per_epoch=100, encoding_seconds=0) == 200
    assert pace.steps_within(180, steps_per_epoch=100, encoding_seconds=50) == 66


def test_a_gain_is_published_once_with_a_config_that_repeats_it(on_tiny_model, tmp_path):
    result = on_tiny_model(gains=True, steps=3)
    assert result.published == "en-de/bees@1" and "to 100.0" in result.verdict
    assert len(result.examples) == 3 and result.examples[0].source in str(result)
    assert "BLEU went from" in ZooCatalog().find("en-de/bees").read("README.md").decode()
    assert on_tiny_model(gains=True, steps=3).published == "en-de/bees@1"
    run("onmt_train", "-config", result.config, "-save_model", tmp_path / "again")
    repeated = trans_of(tmp_path / "again_step_3.pt")
    assert largest_difference(repeated, trans_of(result.checkpoint)) == 0


def test_without_a_gain_nothing_is_published(on_tiny_model):
    result = on_tiny_model(gains=False, steps=1)
    assert result.published is None and "Nothing was gained" in str(result)
    assert "en-de/bees" not in ZooCatalog().entries()


def test_a_stopped_call_resumes_with_its_schedule(on_tiny_model, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(recipe, "_SAVE_EVERY", 5)
    step, calls = Trainer.step, iter(range(100))

    def stopping(trainer, batches, rate):
        if rate and next(calls) == 7:  # the steps that are only timed have no rate
            raise KeyboardInterrupt
        step(trainer, batches, rate)

    with mock.patch.object(Trainer, "step", stopping), pytest.raises(KeyboardInterrupt):
        on_tiny_model(gains=False, minutes=1e-6)
    assert "Even 20 steps will take longer" in caplog.text
    with mock.patch.object(Pace, "measure", side_effect=AssertionError):
        result = on_tiny_model(gains=False, minutes=1e-6)
    assert "Going on from its checkpoint of step 5" in caplog.text
    assert yaml.safe_load(result.config.read_text())["train_steps"] == 20


def test_too_few_pairs_publish_nothing(tmp_path, backbones, capsys):
    few = write_memory(tmp_path / "few.tsv", sample_pairs("valid"))
    run(
        "onmt_modular", "adapt", few, *ARGUMENTS, "--name", "en-de/x", "--backbone", backbones["t5"]
    )
    assert "30 pairs are too few" in capsys.readouterr().out
    assert "en-de/x" not in ZooCatalog().entries()


def test_corrections_are_learnt_and_the_domain_is_kept(tmp_path):
    pairs = [("Unmute", "Stumm"), ("Unmute", "Ton einschalten"), ("Discard", "Wegwerfen")]
    memory = write_memory(tmp_path / "corrections.tsv", pairs)
    result = adapt(memory, **LANGUAGES, name="en-de/mine", from_model="en-de/it")
    assert result.verdict.startswith("2 of 2 corrections") and result.published == "en-de/mine@1"
    mine, earlier = (ZooCatalog().find(name) for name in ("en-de/mine", "en-de/it"))
    assert (mine.profile().levels == earlier.profile().levels).all()
    assert mine.description["credit"] == earlier.description["credit"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--name", "product"), "cannot name a module"),
        (("--name", "en-de/base"), "cannot name a module"),
        (("--name", "en-fr/product"), "must begin en-de/"),
        (("--minutes", "0"), "above 0"),
        (("--minutes", "nan"), "above 0"),
        (("--steps", "0"), "at least 1"),
        (("--from", "de-en/general"), "translates de-en"),
        (("--from", "missing.pt"), "missing.pt"),
        (("missing.tmx",), "missing.tmx"),
        ((__file__,), "Join two aligned text files"),
    ],
)
def test_a_mistake_is_refused_before_any_work(memory, arguments, message, tmp_path):
    command = ("onmt_modular", "adapt", memory, *ARGUMENTS, "--name", "en-de/product")
    assert message in refusal(*command, *arguments)
    assert not list(tmp_path.rglob("*.yaml"))


def test_swapped_sides_are_refused(tmp_path):
    swapped = write_memory(tmp_path / "swapped.tsv", [pair[::-1] for pair in sample_pairs("test")])
    with pytest.raises(ModularError, match="swapped"):
        adapt(swapped, **LANGUAGES, name="en-de/product")
