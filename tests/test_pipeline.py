"""Normalising and sentences, on t5-small's real vocabulary and with scripted engines."""

import unicodedata

import pytest
from helpers import T5_SMALL
from scripted import copied, shown

from onmt_modular import Translator
from onmt_modular.text.inline.parsing import parse_line
from onmt_modular.text.inline.segment import as_text
from onmt_modular.text.languages import Direction
from onmt_modular.text.normalizing import clean
from onmt_modular.text.pairs import EncodedPair, encode_pair
from onmt_modular.text.sentences import sentence_ends
from onmt_modular.weights.backbone import Backbone


@pytest.fixture(scope="module")
def pipeline():
    return Backbone(T5_SMALL).pipeline(Direction("en", "de"))


def test_a_training_pair_shares_placeholders_and_holds_no_unknown(pipeline):
    source, target = encode_pair(
        pipeline, "Move <b>{a}</b> to {b} for Dvořák", "&Bring {b} für Dvořák zu <b>{a}</b>"
    )
    assert pipeline.tokenizer.text(source).endswith("Move X1 to X2 for X3")
    assert pipeline.tokenizer.text(target) == "Bring X2 für X3 zu X1"
    assert encode_pair(pipeline, "Good day", "日本語") is None
    assert encode_pair(pipeline, "日本語", "Guten Tag") is None


def test_a_reference_may_hold_a_word_that_looks_like_a_placeholder(pipeline):
    pair = EncodedPair(pipeline, "Start %s on the display", "%s unter X11 starten")
    assert pipeline.tokenizer.text(pair.target) == "X1 unter X11 starten"
    assert "code" not in [problem.kind for problem in pair.problems()]


def test_text_that_looks_the_same_is_the_same(pipeline):
    messy = unicodedata.normalize("NFD", "\ufeff  Grü\u00adße\u00a0aus  Köln\u200b ")
    assert shown(pipeline, messy) == ["Grüße aus Köln"]


@pytest.mark.parametrize(
    "line",
    [
        " ".join(f"This is sentence number {n} of many." for n in range(300)),
        " ".join(["word"] * 5001),
        " ".join(['Click <a title="Go. Now">here</a>, then wait.'] * 60),
    ],
    ids=["paragraph", "no sentence end", "tags"],
)
def test_a_long_line_is_split_and_nothing_is_lost(pipeline, line):
    assert copied(pipeline, line) == line


def test_one_endless_word_is_split_too(pipeline):
    assert copied(pipeline, "xq" * 3000).replace(" ", "") == "xq" * 3000


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        (None, 'Dr. J. Smith came, e.g. on 3. May.|"Why?"|Nobody knows!|好。|是吗？！|是'),
        ("en", "See Article 12.|The rest is in para. 3 of Vol. II.|It costs 5.|Pay it."),
        ("en", "1. Member States shall act.|2.1. They may wait.|IV. Scope"),
        ("en", "Acme Inc. CEO Ann Lee met U.S. Sen. Bo Ray on Oct. 5.|It took approx. 20 min."),
        ("de", "Am 3. Mai kamen z. B. 5 Mio. Euro.|Das war 1999.|Heinrich IV. König"),
        ("en", 'No.|Read it (all of it. Twice) first.|Add this: "1a. For now.'),
        ("de", "Vom 18 . März sind 10 mg (30 I.E.) Somatropin zum 175. Jubiläum."),
        ("en", "Tell us of:|• liver disease.|• heart trouble"),
        ("en", "Not if you can't.|Take vitamin D.|Wait 5 s.|Ask John F. Kennedy or B.|Then go."),
        ("en", "It failed.|%s is missing.|{name} has max. %d.|<b>Stop.</b>|<i>Now</i>."),
        ("de", "Das war 70 n. Chr. in Rom.|- Wirklich?"),
        ("hi", "यह घर है।|वह बड़ा है।"),
        ("ar", "هل هو بيت؟|نعم."),
        (
            "de",
            "Ggf. Arzt in der Goethestr. 5 fragen.|Die max. Dosis steht in Artikel 12.|Sie gilt.",
        ),
        ("de", "Er sagte: »Geh heim.«|Dann ging er.|»Nein.«"),
        ("fr", "Ça va ?|« Oui. »|Bien."),
        ("ja", "「行くぞ！」と彼は言った。|「はい。」"),
        ("zh", "他问：‘好吗？’|设置（默认开启。可关闭）。|<b>警告。</b>|请勿触摸。"),
        ("de", "Es gilt ab dem 1.10. Nachmittags nicht."),
    ],
)
def test_sentence_ends(language, marked):
    segment = parse_line(marked.replace("|", " "))
    sentences = segment.cut(sentence_ends(segment.text, language))
    found = [as_text(sentence.parts()).strip() for sentence in sentences]
    assert list(filter(None, found)) == marked.split("|")


def test_segmented_text_is_not_split_again_but_its_cells_stay_apart(pipeline):
    assert shown(pipeline, "Stop. Go on.\tNow", split=False) == ["Stop. Go on.", "Now"]


def test_only_chinese_itself_is_joined_without_a_space():
    line = "Home • About. See https://a.org/x. Then go.好。是。"
    assert copied(Backbone(T5_SMALL).pipeline(Direction("en", "zh")), line) == line


def test_a_very_long_sentence_is_cut_at_a_clause(pipeline):
    clauses = [f"the {kind} shall be kept for {'very ' * 50}long;" for kind in ("files", "books")]
    assert shown(pipeline, " ".join(clauses)) == clauses


def test_each_sentence_of_a_short_line_is_translated():
    sentences = ["Do not store above 25 degrees.", "Keep it dry.", "Shake well before use."]
    *apart, together = Translator("en-de/medical").translate([*sentences, " ".join(sentences)])
    assert together == " ".join(apart)


def test_a_long_line_is_composed_too_and_a_flood_of_accents_is_not_sorted_whole():
    flood = "\u0301\u0323" * 100_000
    cleaned = clean(f"a\u0308 {flood} o\u0308")
    assert (
        cleaned[:2] + cleaned[-2:] == "ä  ö"
        and cleaned[2:-2] == ("\u0323" * 50 + "\u0301" * 50) * 2000
    )
