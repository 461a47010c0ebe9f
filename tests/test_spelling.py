"""Capitals, the letters that a vocabulary lacks, and no-break spaces, on t5-small's vocabulary."""

import json
from dataclasses import asdict

import pytest
from helpers import T5_SMALL, lines_of, run, write_pairs
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import answered, shown

from onmt_modular import Translator, export_model, publish, train
from onmt_modular.text.languages import Direction
from onmt_modular.text.missing_letters import MissingLetters
from onmt_modular.text.pairs import encode_pair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.spelling import Spelling
from onmt_modular.weights.backbone import Backbone


@pytest.fixture(scope="module")
def pipeline_for():
    backbone = Backbone(T5_SMALL)

    def pipeline(languages, pairs=None):
        direction = Direction(*languages.split("-"))
        tokenizer = backbone.tokenizer(direction)
        spelling = None if pairs is None else Spelling.learn(tokenizer, direction, pairs)
        return TextPipeline(tokenizer, direction, 512, spelling)

    return pipeline


def as_written(pipeline, source, target):
    """What a model that has learnt a pair by heart gives for its source."""
    side = pipeline.tokenizer.target
    pieces = [
        side.vocabulary[index] for index in side.ids(encode_pair(pipeline, source, target)[1])
    ]
    return answered(pipeline, source, pieces).text


@pytest.mark.parametrize(
    ("line", "read", "answer", "expected"),
    [
        (
            "FRESH BREAD AND CHEESE",
            "Fresh bread and cheese",
            "Frisches Weißbrot und Käse",
            "FRISCHES WEISSBROT UND KÄSE",
        ),
        (
            "THE EU AND GERMANY",
            "The EU and Germany",
            "Die EU und Deutschland",
            "DIE EU UND DEUTSCHLAND",
        ),
        (
            "TAKE 10 mg OF %s DAILY",
            "Take 10 mg of X1 daily",
            "Täglich 10 mg X1 nehmen",
            "TÄGLICH 10 mg %s NEHMEN",
        ),
        (
            "WARNING: it is hot",
            "Warning: it is hot",
            "Warnung: es ist heiß",
            "WARNUNG: es ist heiß",
        ),
        (
            "Type DELETE for the USB disk",
            None,
            "Tippe DELETE für die USB-Platte",
            "Tippe DELETE für die USB-Platte",
        ),
        ("PDF", None, "PDF-Datei", "PDF-Datei"),
    ],
)
def test_capitals_are_read_as_ordinary_text_and_given_back(
    pipeline_for, line, read, answer, expected
):
    pipeline = pipeline_for("en-de")
    assert shown(pipeline, line) == [read or line]
    assert answered(pipeline, line, answer).text == expected


def test_training_reads_capitals_as_translation_does(pipeline_for):
    pipeline = pipeline_for("en-de")
    shouted = encode_pair(pipeline, "THE HOUSE IS HERE", "DAS HAUS IST HIER")
    assert shouted == encode_pair(pipeline, "The house is here", "Das Haus ist hier")


@pytest.mark.parametrize(
    ("languages", "source", "target"),
    [
        ("en-fr", "Christmas", "Noël"),
        ("en-fr", "Are you sure?", "Êtes-vous sûr\u00a0?"),
        ("en-fr", "At the heart of it: maize", "À son cœur\u00a0: le maïs"),
        ("en-de", "Older doctors in Austria", "Ältere Ärzte in Österreich"),
        ("en-cs", "A too yellow horse, 3 pieces", "Příliš žluťoučký kůň, 3 kusy"),
        ("en-tr", "The lights of the city", "Şehrin ışıkları"),
    ],
)
def test_a_module_learns_the_letters_that_its_vocabulary_lacks(
    pipeline_for, languages, source, target
):
    pipeline = pipeline_for(languages, [(source, target)])
    assert as_written(pipeline, source, target) == target
    stored = json.loads(json.dumps(asdict(pipeline.spelling)))
    assert Spelling.from_dict(stored) == pipeline.spelling


_TEXT = st.text(st.sampled_from("ab 01.ëÊœřž"), max_size=12)


@settings(max_examples=500)
@given(st.lists(_TEXT, max_size=5), _TEXT, st.sampled_from(["ëÊœřž", "ëÊœřžčšůňťď"]))
def test_the_spelling_is_reversible_whatever_it_was_learnt_from(corpus, text, letters):
    missing = MissingLetters.learn(letters, corpus)
    assert missing.decode(missing.marked(missing.encode(text))) == text


def test_a_letter_that_its_context_gives_away_needs_no_number():
    missing = MissingLetters.learn("ëœ", ["Noël", "cœur", "nœud"])
    assert missing.encode("Noël, sœur, Noœl") == "Noël, sœur, Noœ1l"


def test_a_source_letter_is_read_if_it_is_the_languages_and_masked_if_it_is_a_names(pipeline_for):
    assert shown(pipeline_for("en-de"), "Özil plays") == ["X1 plays"]
    german = pipeline_for("de-en")
    source = encode_pair(german, "Die Ärzte empfehlen Öl.", "Doctors recommend oil.")[0]
    assert german.tokenizer.text(source).endswith("Die ärzte empfehlen öl.")
    assert answered(german, "Özil spielt", "özil plays").text == "Özil plays"
    words = ["řeka", "tři", "dveře", "moře", "keř"]
    czech = pipeline_for("cs-en", [(word, "word") for word in words])
    assert shown(czech, "Tři pro Señora") == ["Tři pro X1"]


@pytest.mark.parametrize(
    ("line", "answer", "expected"),
    [
        ("Change the oil", "Aenderung am Oel", "Änderung am Öl"),
        ("Mr Oettinger's aerosol", "Oettingers Aerosol", "Oettingers Aerosol"),
        ("Statement by ISRAEL, OECD", "ERKLAERUNG ISRAELS, OECD", "ERKLÄRUNG ISRAELS, OECD"),
        ("Austria", ["▁", "<unk>", "ster", "reich"], "Österreich"),
        ("Older doctors", ["▁", "<unk>", "ltere", "▁", "<unk>", "rzte"], "Ältere Ärzte"),
        ("Good", ["▁Gut", "▁", "<unk>", "<extra_id_0>", "<pad>"], "Gut"),
    ],
)
def test_what_stored_modules_and_the_backbone_write_for_umlauts(
    pipeline_for, line, answer, expected
):
    assert answered(pipeline_for("en-de"), line, answer).text == expected


def test_a_new_german_module_leaves_digraphs_alone(pipeline_for):
    assert answered(pipeline_for("en-de", []), "A town", "Oelde").text == "Oelde"


def test_no_break_spaces_follow_the_training_text_and_the_source(pipeline_for):
    narrow = pipeline_for("en-fr", [("Yes?", "Oui\u202f?")] * 3)
    assert answered(narrow, "Really?", "Vraiment?").text == "Vraiment\u202f?"
    canadian = pipeline_for("en-fr", [("Yes?", "Oui?")] * 3)
    assert answered(canadian, "Really?", "Vraiment?").text == "Vraiment?"
    assert answered(narrow, "See %s at 8:30", "Voir X1 à 8:30").text == "Voir %s à 8:30"
    assert (
        answered(pipeline_for("en-de"), "Take 10\u00a0mg", "Nimm 10 mg").text == "Nimm 10\u00a0mg"
    )


def test_a_modules_spelling_goes_with_it_to_exports_zoos_and_both_translators(tmp_path):
    pairs = [("The horse is yellow.", "Kůň je žlutý."), ("Three doors.", "Tři dveře.")]
    source, target = write_pairs(tmp_path / "czech", pairs * 8)
    config = {"backbone": T5_SMALL, "src_lang": "en", "tgt_lang": "cs", "trans_layers": 1}
    config |= {"data": {"czech": {"path_src": str(source), "path_tgt": str(target)}}}
    config |= {"save_model": str(tmp_path / "model"), "train_steps": 60, "model_dtype": "fp32"}
    train(config | {"batch_size": 4})
    checkpoint, zoo = tmp_path / "model_step_60.pt", tmp_path / "zoo"
    publish(checkpoint, "en-cs/tiny", zoo)
    export_model("en-cs/tiny", tmp_path / "export", quantization="float32", zoos=[zoo])
    sources, expected = map(list, zip(*pairs, strict=True))
    assert Translator(tmp_path / "export").translate(sources) == expected
    run("onmt_translate", "-model", checkpoint, "-src", source, "-output", tmp_path / "out")
    assert lines_of(tmp_path / "out")[:2] == expected
