"""Backbones and zoos from a stand-in hub. Its client reads its settings once for each process."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ZooServer, spawn, toy_config
from stand_in_hub import COMMIT, TOKEN, StandInHub
from tiny_models import make_opus

from onmt_modular import ModularError, Translator, publish
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.editing import new_version
from onmt_modular.zoo.hosts import HubHost, parse_host

NAME, CARD = "en-de/toy", "# A card\n"


@pytest.fixture
def hub(tmp_path, monkeypatch, empty_cache):
    server = StandInHub()
    for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", server.address)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    yield server
    server.stop()


def write_zoo(folder, card=CARD, listed_size=None):
    (folder / NAME).mkdir(parents=True, exist_ok=True)
    (folder / NAME / "README.md").write_text(card)
    file = {"sha256": hashlib.sha256(card.encode()).hexdigest(), "size": listed_size or len(card)}
    entry = {"kind": "module", "summary": "", "files": {"README.md": file}}
    (folder / "index.json").write_text(json.dumps({"format_version": 1, "entries": {NAME: entry}}))
    return folder


def card_from(place):
    """The card, or else the message."""
    done = spawn("onmt_modular", "zoo", "info", NAME, "--zoo", place, check=False)
    assert "Traceback" not in done.stderr
    return done.stdout.strip() + "\n" if done.returncode == 0 else done.stderr


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def find_each(*arguments):
    """For each name and revision, the commit that was found, or the message."""
    return python(f"""
from onmt_modular import ModularError
from onmt_modular.weights.readers.pretrained import Pretrained
for name, revision in {arguments!r}:
    try:
        print(Pretrained.find(name, revision).revision)
    except ModularError as error:
        print(error)
""")


def test_a_backbone_that_is_not_delivered_says_why_and_what_to_do(hub, backbones, monkeypatch):
    names = ["gated/model", "private/model"]
    hub.repositories = dict.fromkeys([*names, "team/model"], Path(backbones["t5"]))
    expected = {
        ("gated/model", None): f"gated. Ask for access at {hub.address}/gated/model, then log in",
        ("private/model", None): "or it is private. Check the spelling; for a private one, log in",
        ("team/modle", None): "no repository of that name",
        ("team/model", "v9"): "at revision v9 is not a folder here. The repository has no such",
        ("blocked/model", None): "forbidden (403). Check that your token may read it",
        ("team/mo--del", None): "neither a model folder nor a hub name",
    }
    for message, part in zip(find_each(*expected), expected.values(), strict=True):
        assert part in message and "Client Error" not in message
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "refused your token" in find_each(("team/model", None))[0]
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert find_each(*((name, None) for name in names)) == [COMMIT, COMMIT]


def test_a_backbone_fetched_by_commit_is_found_by_name_offline(hub, backbones, monkeypatch):
    hub.repositories["team/model"] = Path(backbones["t5"])
    assert find_each(("team/model", COMMIT)) == [COMMIT]
    hub.stop()
    found, other = find_each(("team/model", None), ("team/other", None))
    assert found == COMMIT and f"Downloading from {hub.address} failed" in other
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    found, pinned, short = find_each(
        ("team/model", None), ("team/model", "1" * 40), ("model", None)
    )
    assert found == COMMIT and "HF_HUB_OFFLINE is set" in pinned
    assert "Did you mean 'team/model'?" in short


def test_a_damaged_backbone_in_the_hubs_cache_heals(hub, backbones):
    hub.repositories["team/model"] = Path(backbones["t5"])
    healed = python("""
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.readers.pretrained import Pretrained
from onmt_modular.zoo.backbones import matching_backbone
from onmt_modular.zoo.catalog import ZooCatalog

wanted, folder = Backbone("team/model").reference, Pretrained.find("team/model").folder
for name, damage in [
    ("config.json", lambda content: b""),
    ("spiece.model", lambda content: content[:999]),
    ("model.safetensors", lambda content: content[:-1]),
    ("model.safetensors", lambda content: content[:-4] + b"flip"),
]:
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(damage(content))
    matching_backbone(wanted, ZooCatalog()).tokenizer(Direction("en", "de"))
    print((folder / name).read_bytes() == content)
""")
    assert healed == ["True"] * 4


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("hf:team/zoo", ("model", "team/zoo", None, "")),
        ("hf://models/team/zoo/", ("model", "team/zoo", None, "")),
        ("hf://datasets/team/zoo@v1.0", ("dataset", "team/zoo", "v1.0", "")),
        ("hf://spaces/team/zoo/a/b/index.json", ("space", "team/zoo", None, "/a/b")),
        ("hf://team/zoo@refs/pr/3/tree", ("model", "team/zoo", "refs/pr/3", "/tree")),
        ("hf://team/zoo/tree/a", ("model", "team/zoo", None, "/tree/a")),
        ("https://huggingface.co/datasets/team/zoo", ("dataset", "team/zoo", None, "")),
        ("https://huggingface.co/team/zoo/tree/v2/a", ("model", "team/zoo", "v2", "/a")),
    ],
)
def test_hub_addresses(address, parts):
    assert parse_host(address) == HubHost(*parts) == parse_host(str(HubHost(*parts)))


@pytest.mark.parametrize("address", ["hf://zoo", "hf://team/zoo@", "hf://team/zoo/../x"])
def test_a_malformed_hub_address_is_shown_its_form(address):
    with pytest.raises(ModularError, match="OWNER/NAME"):
        parse_host(address)


@pytest.mark.parametrize(
    ("address", "repository", "index"),
    [
        ("hf://team/zoo/modules", "team/zoo", "main/modules/index.json"),
        ("hf://datasets/team/zoo@new%2Fone/modules", "datasets/team/zoo", "new%2Fone/modules/"),
    ],
)
def test_a_zoo_in_a_repository(hub, tmp_path, address, repository, index):
    hub.repositories[repository] = write_zoo(tmp_path / "repository/modules").parent
    hub.revisions.add("new/one")
    assert card_from(address) == CARD
    assert any(line.startswith(f"GET /{repository}/resolve/{index}") for line in hub.requested)


def test_a_hub_zoo_obeys_offline_mode(hub, tmp_path, monkeypatch, empty_cache):
    hub.repositories["team/zoo"] = write_zoo(tmp_path / "zoo")
    assert card_from("hf://team/zoo") == CARD
    python(f"""
from huggingface_hub import hf_hub_download
for name in ("index.json", "{NAME}/README.md"):
    hf_hub_download("team/zoo", name)
""")
    hub.requested.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert NAME in spawn("onmt_modular", "zoo", "list", "--zoo", "hf://team/zoo").stdout
    assert "HF_HUB_OFFLINE is set" in card_from("hf://team/other")
    shutil.rmtree(empty_cache)
    assert card_from("hf://team/zoo") == CARD  # from what the hub's own client downloaded
    assert not hub.requested


def test_a_hub_zoo_that_is_not_delivered_says_why(hub, tmp_path, monkeypatch):
    hub.repositories["private/zoo"] = write_zoo(tmp_path / "zoo")
    hub.repositories["team/large"] = write_zoo(tmp_path / "large", "x" * 99, listed_size=9)
    assert "or it is private" in card_from("hf://private/zoo")
    assert "It has no modules/index.json" in card_from("hf://team/large/modules")
    assert "sends over 9 bytes" in card_from("hf://team/large")
    assert f"GET /team/large/resolve/main/{NAME}/README.md" not in hub.requested
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert card_from("hf://private/zoo") == CARD


def test_a_cached_zoo_imports_no_download_library(hub, tmp_path):
    hub.repositories["team/zoo"] = write_zoo(tmp_path / "zoo")
    code = f"""
import sys
from onmt_modular.zoo.catalog import ZooCatalog
ZooCatalog("hf://team/zoo").find("{NAME}").fetch("README.md")
print(sorted({{"huggingface_hub", "pooch", "requests"}} & set(sys.modules)))
"""
    assert "huggingface_hub" in python(code)[0] and python(code) == ["[]"]


@pytest.fixture
def web_zoo(tmp_path, empty_cache):
    server = ZooServer(write_zoo(tmp_path / "zoo"))
    yield server
    server.stop()


def read_card(address):
    return ZooCatalog(address).find(NAME).fetch("README.md").read_text()


@pytest.mark.parametrize("folder", ["indexes", "downloads"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b.replace(b"a", b"b")])
def test_a_damaged_index_or_download_heals(web_zoo, empty_cache, folder, damage):
    assert read_card(web_zoo.address) == CARD
    (path,) = (path for path in (empty_cache / folder).iterdir() if not path.suffix)
    content = path.read_bytes()
    path.write_bytes(damage(content))
    assert read_card(web_zoo.address) == CARD and path.read_bytes() == content


def test_a_zoo_that_changed_behind_its_cached_index_is_read_anew(web_zoo, tmp_path):
    ZooCatalog(web_zoo.address).entries()
    write_zoo(tmp_path / "zoo", "# Another\n")
    with pytest.raises(ModularError, match="checksum"):
        read_card(web_zoo.address)
    assert read_card(web_zoo.address) == "# Another\n"


def test_a_password_is_sent_and_never_shown(hub, empty_cache):
    with pytest.raises(ModularError, match="cannot be read") as refused:
        ZooCatalog(hub.address.replace("//", "//ann:s%40cret@")).entries()
    assert "cret" not in str(refused.value) and "ann:" not in str(refused.value)
    assert hub.logins == [f"Basic {base64.b64encode(b'ann:s@cret').decode()}"]


def test_a_hub_zoo_has_versions(hub, tmp_path):
    for card in ("# First\n", "# Second\n"):
        with new_version(tmp_path / "zoo", NAME, "module", "") as folder:
            (folder / "README.md").write_text(card)
    hub.repositories["team/zoo"] = tmp_path / "zoo"
    shown = spawn("onmt_modular", "zoo", "info", f"{NAME}@1", "--zoo", "hf://team/zoo").stdout
    assert shown == "# First\n"


OPUS = "Helsinki-NLP/opus-mt-en-es"


@pytest.fixture
def opus(hub, tmp_path):
    folder = hub.repositories[OPUS] = Path(make_opus(tmp_path / "opus"))
    stated = {"source_lang": "en", "target_lang": "es"}
    (folder / "tokenizer_config.json").write_text(json.dumps(stated))
    return folder


def test_any_pair_translates_with_no_set_up_and_then_offline(hub, opus, tmp_path):
    def translate():
        options = ["-q", "float32", "--beam", 1, "--no-checks"]
        done = spawn("onmt_modular", "translate", "en-es/base", *options, input="know why\n")
        assert done.stderr.count(f"en-es/base is {OPUS} at revision {COMMIT[:7]}") == 1
        assert "No files matched" not in done.stderr
        return done.stdout.splitlines()

    first = translate()
    hub.requested.clear()
    assert translate() == first and not hub.requested
    publish(opus, "en-es/base", tmp_path / "zoo")
    options = {"quantization": "float32", "beam": 1, "checks": False, "zoos": [tmp_path / "zoo"]}
    assert first == Translator("en-es/base", **options).translate(["know why"])


def test_the_pair_picks_the_backbone_or_offers_choices(hub, opus, toy_data, tmp_path, empty_cache):
    hub.repositories["Helsinki-NLP/opus-mt-en-it"] = opus
    config = toy_config(tmp_path, None, toy_data, tgt_lang="es-MX", skip_language_check=True)
    *_, missing, other, wrong, healed = python(f"""
import pathlib
from onmt_modular import ModularError, Translator, train
from onmt_modular.zoo.catalog import ZooCatalog
train({str(config)!r})
for name in ("en-fi/base", "de-en/base", "en-it/base"):
    try:
        Translator(name)
    except ModularError as error:
        print(error)
[record] = pathlib.Path({str(empty_cache)!r}).glob("hub/en-es/base/*")
record.write_text(record.read_text().replace("en-es", "en-et"))
print(ZooCatalog().find("en-es/base").module().backbone.name)
""")
    trained_on = Checkpoint.load(tmp_path / "model_step_4.pt").module.backbone
    assert (trained_on.name, trained_on.revision) == (OPUS, COMMIT)
    assert "the hub has no Helsinki-NLP/opus-mt-en-fi." in missing and "m2m100" in missing
    assert "train from de-en/general" in other
    assert "opus-mt-en-it does not translate en-it" in wrong
    assert healed == OPUS


def test_a_pair_says_when_the_hub_is_out_of_reach(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = spawn("onmt_modular", "translate", "en-es/base", check=False, input="")
    assert f"{OPUS} could not be fetched. HF_HUB_OFFLINE is set" in done.stderr
