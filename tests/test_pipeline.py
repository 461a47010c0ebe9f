"""Protection, spelling and splitting, on t5-small's real vocabulary and with scripted engines."""

import unicodedata

import pytest
from helpers import T5_SMALL, translate_with
from hypothesis import given, settings
from hypothesis import strategies as st

from onmt_modular import Translator
from onmt_modular.engines.protocol import Hypothesis
from onmt_modular.text.languages import Direction
from onmt_modular.text.normalizing import clean
from onmt_modular.text.protection import Protector
from onmt_modular.text.splitting import split_sentences
from onmt_modular.weights.backbone import Backbone


@pytest.fixture(scope="module")
def pipeline():
    return Backbone(T5_SMALL).pipeline(Direction("en", "de"))


def copied(pipeline, line):
    prefix = len(pipeline.tokenizer.settings.source_prefix)

    def engine(sources):
        assert all(
            pipeline.tokenizer.source.knows(source) and len(source) <= 256 for source in sources
        )
        return [[Hypothesis(source[prefix:-1])] for source in sources]

    return translate_with(pipeline, [line], engine)[0][0].text


def answered(pipeline, line, answer):
    pieces = pipeline.tokenizer.target_pieces(answer) if isinstance(answer, str) else answer
    return translate_with(pipeline, [line], lambda sources: [[Hypothesis(pieces)]])[0][0].text


@pytest.mark.parametrize(
    ("line", "spans"),
    [
        (r"Open {file} in C:\Temp for Señor Dvořák", ["{file}", r"C:\Temp", "Señor Dvořák"]),
        ("Copy %1 to %2, or %s to %(name)s: %1$d", ["%1", "%2", "%s", "%(name)s", "%1$d"]),
        ('Press <b>Save</b> or <a href="x y">this</a>.', ["<b>", "</b>", '<a href="x y">', "</a>"]),
        ("See https://example.org/a?b=c_d.", ["https://example.org/a?b=c_d"]),
        ("Write to a.b@example.org about /etc/fstab.", ["a.b@example.org", "/etc/fstab"]),
        ("A literal </s> or <blank> or <unk> stays", ["</s>", "<blank>", "<unk>"]),
        ("Keep 10⁶ cells at 5 m² when a < b", ["10⁶", "m²", "<"]),
        ("The word 日本語 and 😀 and ▁ and \uffe8 here", ["日本語", "😀", "▁", "\uffe8"]),
        ("Use X1 and X11 with {{ name }} and ${HOME}", ["X1", "X11", "{{ name }}", "${HOME}"]),
        ("An \x1b[32mopen door\x1b[0m", ["\x1b[32m", "\x1b[0m"]),
        (r"Open C:\Program Files\My App\a.txt now", [r"C:\Program Files\My App\a.txt"]),
        ("Give <path to file> or <br /> here", ["<", "<br />"]),
        ("A 5%ige X11 rise of 50% in and/or km/h", []),
    ],
)
def test_spans_are_found_and_come_back(pipeline, line, spans):
    assert [span.text for span in Protector(pipeline.tokenizer).protect(line).spans] == spans
    assert copied(pipeline, line) == line


PARTS = ["word", " ", " ", ".", ",", "(", "7", "X", "X1", "X2", "%1", "{a}", "<b>", "ñ", "語", "\\"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_any_mix_of_text_and_spans_comes_back(pipeline, line):
    assert copied(pipeline, line) == " ".join(line.split())


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("X2 bekommt X1 jetzt", "{b} bekommt {a} jetzt"),
        ("Gib X1 sofort weiter", "Gib {a} sofort weiter {b}"),
        ("X1 X1 und X2 und X3", "{a} und {b} und"),
        ("", "{a} {b}"),
    ],
)
def test_each_span_comes_back_once_whatever_the_model_does(pipeline, answer, expected):
    assert answered(pipeline, "Give {a} right now to {b}", answer) == expected


def test_a_training_pair_shares_stand_ins_and_holds_no_unknown(pipeline):
    source, target = pipeline.encode_pair(
        "Move {a} to {b} for Dvořák", "Ändere {b} für Dvořák zu {a}"
    )
    assert pipeline.tokenizer.text(source).endswith("Move X1 to X2 for X3")
    assert pipeline.tokenizer.text(target) == "Aendere X2 für X3 zu X1"
    assert pipeline.encode_pair("Good day", "日本語") is None
    assert pipeline.encode_pair("日本語", "Guten Tag") is None


@pytest.mark.parametrize(
    ("line", "answer", "expected"),
    [
        ("Change the oil", "Aenderung am Oel", "Änderung am Öl"),
        ("Mr Oettinger's aerosol", "Oettingers Aerosol", "Oettingers Aerosol"),
        ("STATEMENT BY ISRAEL, OECD", "ERKLAERUNG ISRAELS, OECD", "ERKLÄRUNG ISRAELS, OECD"),
        ("Austria", ["▁", "<unk>", "ster", "reich"], "Österreich"),
        ("Older doctors", ["▁", "<unk>", "ltere", "▁", "<unk>", "rzte"], "Ältere Ärzte"),
        ("Good", ["▁Gut", "▁", "<unk>", "<extra_id_0>", "<pad>"], "Gut"),
    ],
)
def test_capital_umlauts_that_t5_lacks(pipeline, line, answer, expected):
    assert answered(pipeline, line, answer) == expected


def test_text_that_looks_the_same_is_the_same(pipeline):
    messy = unicodedata.normalize("NFD", "\ufeff  Grü\u00adße\u00a0aus\tKöln\u200b ")
    assert pipeline.segments(messy) == pipeline.segments("Grüße aus Köln")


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
    assert split_sentences(marked.replace("|", " "), [], language) == marked.split("|")


def test_only_chinese_itself_is_joined_without_a_space():
    line = "Home • About. See https://a.org/x. Then go.好。是。"
    assert copied(Backbone(T5_SMALL).pipeline(Direction("en", "zh")), line) == line


def test_a_very_long_sentence_is_cut_at_a_clause(pipeline):
    clauses = [f"the {kind} shall be kept for {'very ' * 50}long;" for kind in ("files", "books")]
    assert [part.protected.text for part in pipeline.segments(" ".join(clauses))] == clauses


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
