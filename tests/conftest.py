import gc
import os
import random
import re
from functools import cache
from types import SimpleNamespace

import hypothesis
import pytest
from helpers import T5_SMALL, WORDS, run, sample_pairs, toy_config, write_pairs, write_toy_corpus
from hypothesis.internal.conjecture import providers
from tiny_models import make_bart, make_bert, make_marian, make_multilingual, make_t5

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# Examples would also be drawn from the constants of whichever modules a worker has imported so far.
providers._get_local_constants = lambda: providers._local_constants
if hasattr(os, "register_at_fork"):
    # Collecting an earlier test's CTranslate2 model would join threads that the child lacks.
    os.register_at_fork(after_in_child=gc.freeze)

MODEL_FIXTURES = {"backbones", "base_model", "berts", "checkpoint"}
# A model can also come by its name in a zoo, or from a command that makes or uses one.
MODEL_IN_CODE = re.compile(r'\b(en-de|de-en)/|Translator|onmt_train|"(demo|serve|translate)"')


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "model: may use a model, so CI runs it under two arithmetics"
    )


@cache
def mentions_a_model(path):
    return bool(MODEL_IN_CODE.search(path.read_text(encoding="utf-8")))


def pytest_itemcollected(item):
    """The whole file counts, because a test can reach a model through a function beside it."""
    if MODEL_FIXTURES.intersection(item.fixturenames) or mentions_a_model(item.path):
        item.add_marker("model")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test sees or changes the cache and zoos of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    os.environ["ONMT_MODULAR_CACHE"] = str(home / "cache")
    os.environ["XDG_DATA_HOME"] = str(home / "data")
    os.environ.pop("ONMT_MODULAR_ZOO", None)


@pytest.fixture(scope="module", autouse=True)
def collected_garbage():
    """The command makes collections rare, so the models of earlier tests would add up."""
    gc.collect()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONMT_MODULAR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    return {
        "t5": make_t5(folder / "t5"),
        "t5-other": make_t5(folder / "t5-other", seed=1),
        "t5-gated": make_t5(
            folder / "t5-gated", feed_forward_proj="gated-gelu", tie_word_embeddings=False, d_kv=6
        ),
        "marian": make_marian(folder / "marian"),
        "marian-relu": make_marian(folder / "marian-relu", activation_function="relu"),
        "marian-separate": make_marian(folder / "marian-separate", separate=True),
        "marian-tags": make_marian(folder / "marian-tags", tags=[">>fra<<", ">>deu<<"]),
        "bart": make_bart(folder / "bart"),
        "bart-headless": make_bart(folder / "bart-headless", headless=True),
        "mbart-25": make_multilingual(folder / "mbart-25", "MBartTokenizer"),
        "mbart-50": make_multilingual(folder / "mbart-50", "MBart50Tokenizer"),
        "m2m100": make_multilingual(folder / "m2m100", "M2M100Tokenizer"),
        "nllb": make_multilingual(folder / "nllb", "NllbTokenizer"),
        "t5-small": T5_SMALL,
        "flan-t5-small": "google/flan-t5-small",
        "t5-base": "google-t5/t5-base",
        "bart-large-cnn": "facebook/bart-large-cnn",
    }


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    return write_toy_corpus(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, backbones, toy_data):
    """A few steps on a tiny random backbone: it translates badly, but in its own way.

    It trains in float32, so that it is the same model on every CPU.
    """
    folder = tmp_path_factory.mktemp("run")
    config = toy_config(folder, backbones["t5"], toy_data, train_steps=6, model_dtype="fp32")
    run("onmt_train", "-config", config)
    return folder / "model_step_6.pt"


@pytest.fixture(scope="session")
def base_model():
    from onmt_modular import Translator

    return Translator("en-de/base")


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """A shuffled pool that is 40% beekeeping, and a sample of that domain."""
    folder, bees = tmp_path_factory.mktemp("mixed"), sample_pairs("train")
    pairs = bees + sample_pairs("other")
    random.Random(0).shuffle(pairs)
    files, like = (
        write_pairs(folder / "pool", pairs),
        write_pairs(folder / "like", sample_pairs("test")),
    )
    return SimpleNamespace(pairs=pairs, files=files, like=like, bees=set(bees))


@pytest.fixture(scope="session")
def berts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("berts")
    words = {"source": WORDS[:8], "target": WORDS[5:], "alignment": WORDS}
    return {
        f"{name}_bert": make_bert(folder / name, known, seed)
        for seed, (name, known) in enumerate(words.items())
    }


@pytest.fixture
def config(tmp_path, backbones, toy_data):
    def make(name="run", backbone=backbones["t5"], **changes):
        return toy_config(tmp_path / name, backbone, toy_data, **changes)

    return make


@pytest.fixture
def train(config):
    def train(name="run", **changes):
        path = config(name, **changes)
        run("onmt_train", "-config", path)
        return path.parent

    return train
