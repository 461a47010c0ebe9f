"""Text in the wrong language, and text that the vocabulary cannot spell."""

import logging

import pytest
from helpers import corpus, lines_of, refusal, run, sample_pairs, toy_config, write_pairs

from onmt_modular.training.language_check import other_language

ENGLISH, GERMAN = zip(*sample_pairs("valid"), strict=True)
# Model-written.
NORWEGIAN = [
    "Jeg vet ikke hvorfor toget er forsinket, men vi må vente her til det kommer.",
    "Hun kjøpte noen epler og litt melk på butikken etter at hun var ferdig på jobb.",
    "Hvis du trenger hjelp med å åpne filen, kan du spørre noen i nærheten.",
    "Det ble mye snø i fjellet i går, så veien er fortsatt stengt for biler.",
    "Barna leker ute i hagen mens foreldrene lager middag sammen på kjøkkenet.",
]
CHINESE = [
    "我不知道火车为什么晚点，但是我们必须在这里等它。",
    "她下班以后去商店买了一些苹果和牛奶。",
    "如果你需要帮助打开文件，可以问附近的同事。",
]


@pytest.fixture
def config(tmp_path, backbones):
    write_pairs(tmp_path / "right", sample_pairs("valid"))
    write_pairs(tmp_path / "swapped", zip(GERMAN, ENGLISH, strict=True))
    return lambda **changes: toy_config(tmp_path / "run", backbones["t5"], tmp_path, **changes)


@pytest.mark.parametrize("name", ["train", "valid"])
def test_swapped_files_stop_the_run_unless_it_insists(config, name, tmp_path):
    data = {"train": corpus(tmp_path, "right"), name: corpus(tmp_path, "swapped")}
    message = refusal("onmt_train", "-config", config(data=data))
    assert f"source of the corpus '{name}' looks like German (de), but `src_lang` is en" in message
    assert "swapped?" in message and not list(tmp_path.rglob("*.pt"))
    run("onmt_train", "-config", config(data=data, skip_language_check=True))
    assert list(tmp_path.rglob("*.pt"))


def test_a_wrong_code_stops_the_run(config, tmp_path):
    data = {"train": corpus(tmp_path, "right")}
    message = refusal("onmt_train", "-config", config(data=data, tgt_lang="fr"))
    assert "German (de), but `tgt_lang` is fr" in message and "swapped" not in message
    data["more"] = {"path_src": str(tmp_path / "right.tgt"), "lang": "en"}
    message = refusal("onmt_train", "-config", config(data=data, train_backbone=True))
    assert "'more' looks like German (de), but `lang` is en" in message


@pytest.mark.parametrize(
    ("lines", "expected", "found"),
    [
        *((NORWEGIAN, code, None) for code in ("nb", "no", "nn", "nob_Latn")),
        *((CHINESE, code, None) for code in ("zh", "zh-TW", "zho_Hans")),
        (GERMAN, "de-AT", None),
        (GERMAN, "gsw", None),  # the detector does not know Swiss German
        (GERMAN + ENGLISH, "de", None),  # half of it was left untranslated
        (ENGLISH[:1], "de", None),
        (NORWEGIAN, "de", "no"),
        (CHINESE, "en", "zh"),
        (ENGLISH, "zh", "en"),
    ],
)
def test_only_a_clear_case_counts(lines, expected, found):
    assert other_language(lines, expected) == found


def test_a_toy_task_is_in_any_language(toy_data):
    assert other_language(lines_of(toy_data / "train.tgt"), "de") is None


def test_skipped_pairs_name_the_characters_that_the_vocabulary_lacks(config, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pairs = [("red cat", "cat ⊕ runs ⊕"), ("dog", "⊕ ∑"), ("blue ⊕", "dog ⊕"), ("12", "cat")]
    write_pairs(tmp_path / "odd", [*pairs, ("red", "cat")])
    run("onmt_train", "-config", config(data={"odd": corpus(tmp_path, "odd")}))
    reasons = "(⊕ U+2295 in 2, ∑ U+2211 in 1, a source without words in 1)"
    assert f"skipped 3 for text that the vocabulary cannot spell {reasons}" in caplog.text
