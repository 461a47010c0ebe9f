"""The checks, on model-written pairs, and the retries, with scripted engines."""

import pytest
from helpers import T5_SMALL
from scripted import ScriptedEngine, answered

from onmt_modular.engines.protocol import Hypothesis
from onmt_modular.text.checks import Checker
from onmt_modular.text.languages import Direction
from onmt_modular.text.no_break_spaces import with_no_break_spaces
from onmt_modular.text.number_formats import NumberFormats
from onmt_modular.text.pairs import EncodedPair
from onmt_modular.text.word_lists import word_list
from onmt_modular.translation.lines import translate_lines
from onmt_modular.weights.backbone import Backbone


def kinds(languages, source, translation):
    problems = Checker(Direction(*languages.split("-"))).problems(source, translation)
    return [problem.kind for problem in problems]


@pytest.mark.parametrize(
    ("languages", "source", "translation"),
    [
        ("en-fr", "It dates from the 19th century.", "Il date du XIXe siècle."),
        ("en-de", "Annex II lists 2 cases.", "Anhang II nennt zwei Fälle."),
        (
            "en-de",
            "It costs $1,249.50 and takes 3.5 hours.",
            "Es kostet 1.249,50 $ und dauert 3,5 Stunden.",
        ),
        ("en-de", "Take at most 1,500 mg.", "Höchstens 1 500 mg nehmen."),
        ("en-de", "Take at most 1,500 mg.", "Höchstens 1500 mg nehmen."),
        ("en-de", "Take 1 1/2 tablets at 10 pm.", "Um 22 Uhr 1½ Tabletten nehmen."),
        ("en-de", "We meet at 8:30 pm today.", "Wir treffen uns um 8.30 Uhr abends."),
        ("en-de", "It was signed on 3 May 2020.", "Es wurde am 03.05.2020 unterzeichnet."),
        ("en-de", "It has 25 rooms and two doors.", "Es hat fünfundzwanzig Räume und 2 Türen."),
        ("en-de", "They paid 1.5 billion euros.", "Sie zahlten 1 500 Millionen Euro."),
        ("en-de", "In 2019 300 people came in the 1990s.", "In den 90ern kamen 300 Leute, 2019."),
        ("en-de", "May I march on foot?", "Darf ich laufend marschieren?"),
        ("en-de", "That is not possible.", "Das ist unmöglich."),
        ("en-de", "Act without delay, please.", "Bitte unverzüglich handeln."),
        ("en-de", "Microsoft Visual Studio Code", "Microsoft Visual Studio Code"),
        ("en-fr", "Do not exceed 2.5 mg on 1 March.", "Ne dépassez pas 2,5 mg le 1er mars."),
        ("en-fr", "It has 92 seats.", "Il a quatre-vingt-douze sièges."),
        ("de-en", "Es sind 1.500 Meter, nicht mehr.", "It is 1,500 metres, no more."),
        ("en-de", "Store at 2°C - 8°C.", "Bei 2 °C –8 °C lagern."),
        ("en-de", "Signed on 03/14/2024.", "Unterzeichnet am 14. März 2024."),
        ("en-de", "It runs May 3-5 this year.", "Es läuft dieses Jahr vom 3. bis 5. Mai."),
        ("en-de", "It opens at 12:30 am.", "Es öffnet um 0:30 Uhr."),
        ("en-de", "It is open from 2-4 pm.", "Es ist von 14 bis 16 Uhr offen."),
        ("en-de", "Take 1/2 tablet, or .5 mg.", "Eine halbe Tablette oder 0,5 mg nehmen."),
        ("en-de", "Take 1 tablet twice a day.", "Zweimal täglich eine Tablette nehmen."),
        ("en-de", "It rose to 10% from 5%.", "Es stieg von 5 v. H. auf 10 v. H."),
        ("en-de", "See paragraph 2 of Article 5.", "Siehe Artikel 5 Absatz 2."),
        ("en-de", "The CO₂ covers 20 m².", "Das CO2 bedeckt 20 m2."),
        ("en-de", "They met a 3rd person.", "Sie trafen eine dritte Person."),
        ("en-de", "Give 5 mg/kg if aged ≥ 18.", "Ab 18 Jahren 5 mg pro kg geben."),
        ("en-fr", "Go step by step, or not.", "Allez pas à pas, ou pas."),
        ("de-en", "Nimm die ersten zwei Dosen.", "Take the first two doses."),
        ("en-de", "Two facing people play.", "Zwei einander Zugewandte spielen."),
        ("de-en", "Es sind -3 Grad.", "It is minus three degrees."),
        ("en-zh", "Article 35 applies for 3 years.", "第三十五条适用三年。"),
        ("en-es", "He has 3 dogs and 250 sheep.", "Tiene tres perros y 250 ovejas."),
        ("en-ar", "The room has 250 seats.", "تحتوي الغرفة على ٢٥٠ مقعدا."),
    ],
)
def test_a_right_translation_passes(languages, source, translation):
    assert kinds(languages, source, translation) == []


@pytest.mark.parametrize(
    ("kind", "languages", "source", "translation"),
    [
        ("number", "en-de", "See Chapter 2 of Title VII.", "Siehe Titel VII des Titels II."),
        ("number", "en-de", "10 patients died.", "Patienten starben."),
        ("number", "en-de", "It costs $1,249.50.", "Es kostet $1,259,50."),
        ("number", "en-de", "Take at most 1,500 mg.", "Höchstens 1,5 mg nehmen."),
        ("number", "en-de", "Take 0.5 mg now.", "Jetzt 5 mg nehmen."),
        ("number", "en-de", "Pay to DE00 1234 0000 00.", "An DE00 1234 0000 0000 00 zahlen."),
        (
            "number",
            "en-de",
            "Take 1/2 now and 1 1/2 later.",
            "Jetzt 1 1/2 und später 1 1/2 nehmen.",
        ),
        ("number", "en-de", "Store it at -20 °C.", "Bei 20 °C lagern."),
        ("number", "en-de", "It cost 2 billion euros.", "Es kostete 2 Billionen Euro."),
        ("number", "en-de", "Take it at 10 pm.", "Um 10 Uhr nehmen."),
        ("number", "en-de", "Take two tablets.", "Drei Tabletten nehmen."),
        ("number", "en-de", "Keep 10⁶ cells.", "Behalte 106 Zellen."),
        ("number", "en-es", "He has 250 sheep.", "Tiene 205 ovejas."),
        ("date", "en-de", "Approved on 12 March 2004.", "Zugelassen am 12. Juli 2004."),
        ("date", "en-fr", "It opens in May.", "Il ouvre en juin."),
        ("date", "en-de", "It opens on Monday.", "Es öffnet am Dienstag."),
        ("unit", "en-de", "The ceiling is 9 feet high.", "Die Decke ist 9 Meter hoch."),
        ("unit", "en-de", "Take 10 mg for 5 days.", "5 mg für 10 Tage nehmen."),
        ("unit", "en-fr", "Wait for three weeks.", "Attendez trois mois."),
        ("unit", "en-de", "Then take 10 mg more.", "Dann noch 10 mehr nehmen."),
        ("negation", "en-de", "Do not take this.", "Nehmen Sie dies ein."),
        (
            "negation",
            "en-de",
            "Neither party is liable unless it lied.",
            "Eine Partei haftet, wenn sie nicht log.",
        ),
        ("negation", "en-de", "You can take this.", "Sie können es nicht nehmen."),
        ("negation", "en-fr", "Don’t take this.", "Prenez ceci."),
        ("negation", "fr-en", "Il ne fume plus.", "He smokes more."),
        ("date", "en-de", "Signed on 3 May 2020.", "Unterzeichnet am 05.03.2020."),
        ("date", "en-de", "Signed on 2020-05-03.", "Unterzeichnet am 05.03.2020."),
        ("date", "de-en", "Unterzeichnet am 03.05.2020.", "Signed on March 5, 2020."),
        ("date", "en-de", "From 3 May to 7 June.", "Vom 7. Mai bis 3. Juni."),
        (
            "number",
            "en-de",
            "Adults take 20 mg, children 10 mg.",
            "Erwachsene nehmen 10 mg, Kinder 20 mg.",
        ),
        (
            "number",
            "en-de",
            "Take 1/2 tablet at 8 and 2 tablets at 9.",
            "2 Tabletten um 8 und 1/2 Tablette um 9.",
        ),
        ("number", "en-de", "Take 2 tablets 3 times a day.", "3 Tabletten 2-mal täglich nehmen."),
        ("number", "en-de", "See Directive 90/220/EEC.", "Siehe Richtlinie 220/90/EWG."),
        ("number", "en-de", "Call 020 7946 0958 now.", "Rufen Sie 020 0958 7946 an."),
        ("number", "en-de", "Take 1 tablet daily.", "Nehmen Sie die Tabletten täglich ein."),
        ("number", "en-de", "Take two tablets daily.", "Täglich eine Tablette nehmen."),
        ("number", "en-de", "Take it twice a day.", "Einmal täglich einnehmen."),
        ("number", "en-de", "Take two tablets of 5 mg.", "Drei Tabletten zu 5 mg nehmen."),
        ("number", "en-de", "Take .5 mg daily.", "Täglich 5 mg nehmen."),
        ("number", "en-de", "Keep 10⁶ cells.", "Behalte 10³ Zellen."),
        ("number", "en-de", "Take ⅛ of it now.", "Nimm jetzt ⅜ davon."),
        ("number", "en-de", "Take 15 mg in the evening.", "Am Abend 3 mg einnehmen."),
        ("number", "en-de", "Keep it < 5 mg.", "Halte es > 5 mg."),
        ("number", "en-de", "Give ≥ 5 mg now.", "Gib jetzt 5 mg."),
        ("number", "en-fr", "Take at least 5 mg.", "Prenez au plus 5 mg."),
        ("number", "en-es", "Take 5 mg every day.", "Tome mg cada día."),
        ("unit", "en-de", "Take 5 mg/kg daily.", "Täglich 5 mg/ml nehmen."),
        ("unit", "en-de", "Take 5 mg/kg daily.", "Täglich 5 mg nehmen."),
        ("unit", "en-de", "Give 100 IU per day.", "Pro Tag 100 mg geben."),
        ("unit", "en-de", "Give 5 l of it.", "Gib 5 ml davon."),
        ("negation", "en-fr", "The driver is not installed.", "Le pilote est installé."),
        (
            "negation",
            "en-de",
            "Do not chew it, swallow it whole.",
            "Nicht kauen, nicht ganz schlucken.",
        ),
        ("empty", "en-de", "Fresh bread", "."),
        ("cut", "en-de", "Shake the bottle well and keep it away from children.", "Die Flasche"),
        (
            "added",
            "en-de",
            "Shake it.",
            "Schütteln Sie es, sagte der Herr zu Mose und seinem Volk.",
        ),
        ("loop", "en-zh", "Keep it in a dry and cool place.", "存放在干燥的的的的的的地方。"),
        ("untranslated", "en-de", "Keep it in a dry place.", "Keep it in a dry Ort."),
        (
            "loop",
            "en-de",
            "Keep it in a dry and cool place.",
            "An einem Ort, einem Ort, einem Ort.",
        ),
    ],
)
def test_a_wrong_translation_is_found(kind, languages, source, translation):
    assert kinds(languages, source, translation) == [kind]


@pytest.fixture(scope="module")
def pipeline():
    return Backbone(T5_SMALL).pipeline(Direction("en", "de"))


def ladder(pipeline, line, module, backbone):
    """Translate with a module and its backbone, which each answer from a table."""
    engines = [ScriptedEngine(pipeline, table.__getitem__) for table in (module, backbone)]
    ((found,),) = translate_lines([line], engines[0], fallback=lambda: engines[1])
    return (
        found.text,
        [str(problem) for problem in found.problems],
        engines[0].asked + engines[1].asked,
    )


def test_a_line_that_passes_is_not_retried(pipeline):
    line = "10 patients died."
    module = {line: ["10 Patienten starben.", "Zehn Patienten starben."]}
    assert ladder(pipeline, line, module, {}) == ("10 Patienten starben.", [], [line])


def test_another_hypothesis_is_the_first_retry(pipeline):
    line = "10 patients died."
    module = {line: ["Patienten starben.", "10 Patienten starben."]}
    assert ladder(pipeline, line, module, {}) == ("10 Patienten starben.", [], [line])


def test_what_pruning_dropped_is_tried_where_masking_cannot_help(pipeline):
    class Pruning(ScriptedEngine):
        prunes = True

        def search(self, sources, progress=None, is_retry=False):
            return [beam if is_retry else beam[:1] for beam in super().search(sources)]

    script = {"It is not safe.": ["Es ist sicher.", "Es ist nicht sicher."]}
    ((best,),) = translate_lines(["It is not safe."], Pruning(pipeline, script.get))
    assert best.text == "Es ist nicht sicher." and not best.problems


def test_masked_numbers_come_back_as_the_target_writes_them(pipeline):
    line, masked = "Pay $1,249.50 by March 3rd, 2024 at 10 pm.", "Pay X1 by X2 at X3."
    module = {line: ["Zahle $1,259,50 bis Juli 2024 um 10."], masked: ["Zahle X1 bis X2 um X3."]}
    expected = "Zahle $1.249,50 bis 3. März 2024 um 22:00."
    assert ladder(pipeline, line, module, {}) == (expected, [], [line, masked])


def test_the_backbone_is_the_last_retry_and_wins_only_if_it_passes(pipeline):
    line = "Do not take this."
    module = {line: ["Nehmen Sie dies ein."]}
    assert ladder(pipeline, line, module, {line: ["Nicht einnehmen."]})[:2] == (
        "Nicht einnehmen.",
        [],
    )
    text, flags, _ = ladder(pipeline, line, module, {line: ["Nimm dies bitte."]})
    assert (text, flags) == ("Nehmen Sie dies ein.", ["negation: “not” may be lost"])


def test_an_unlikely_hypothesis_does_not_win_by_passing(pipeline):
    engine, pieces = ScriptedEngine(pipeline), pipeline.tokenizer.target_pieces
    beam = [Hypothesis(pieces("ogg vorbis"), -0.1), Hypothesis(pieces("Ei vorbei"), -3.0)]
    engine.search = lambda sources, *_: [beam]
    ((found,),) = translate_lines(["ogg vorbis"], engine)
    assert found.text == "ogg vorbis" and found.problems[0].kind == "untranslated"


def test_without_checks_nothing_is_retried_or_flagged(pipeline):
    engine = ScriptedEngine(pipeline, lambda text: ["Patienten starben.", "10 Patienten starben."])
    ((found,),) = translate_lines(["10 patients died."], engine, checks=False)
    assert (found.text, found.problems) == ("Patienten starben.", ())


@pytest.mark.parametrize(
    ("line", "answer", "expected"),
    [
        ("Take 1,500 mg.", "Nimm 1,500 mg.", "Nimm 1.500 mg."),
        (
            "Wait 3.5 hours, see 2.1.",
            "Warte 3.5 Stunden, siehe 2.1.",
            "Warte 3,5 Stunden, siehe 2.1.",
        ),
        ("Take 10.000 mg.", "Nimm 10.000 mg.", "Nimm 10.000 mg."),
        ("Take 1.125 mg.", "Nimm 1.125 mg.", "Nimm 1,125 mg."),
        ("Take 2.5-7.5 mg.", "Nimm 2.5-7.5 mg.", "Nimm 2,5-7,5 mg."),
        ("Model 2.1 has 2.1 kg.", "Modell 2.1 hat 2,1 kg.", "Modell 2.1 hat 2,1 kg."),
        ("See pages 100,200,300.", "Siehe Seiten 100,200,300.", "Siehe Seiten 100,200,300."),
    ],
)
def test_a_copied_amount_gets_the_targets_convention(pipeline, line, answer, expected):
    assert answered(pipeline, line, answer).text == expected


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("41/ 125 Metacam for cattle", "Metacam für Rinder", ["number"]),
        ("Date: 3 May 2004", "Datum: 3. Juli 2004", ["date"]),
        ("Signed on 3 May 2004", "Unterzeichnet am 5.3.2004", ["date"]),
        ("Take 5 mg with 20 mg.", "Mit 20 mg nimmt man 5 mg.", []),
        ("Copy %1 to %2", "Nach %2 kopieren", ["code"]),
        ("Copy it", "Kopiere %s", ["code"]),
        ("%s's %d pages", "%2$d Seiten von %1$s", []),
        ("That is <b>not</b> hard.", "Das ist leicht.", []),
    ],
)
def test_which_pairs_a_model_must_not_learn(pipeline, source, target, expected):
    assert [
        problem.kind for problem in EncodedPair(pipeline, source, target).problems()
    ] == expected


def formats(languages):
    return NumberFormats(*map(word_list, languages.split("-")))


def test_german_decimals_are_converted_and_an_address_is_not():
    line = "1,500 mg, 192.168.100.200"
    assert formats("de-en").localize(line, line) == "1.500 mg, 192.168.100.200"


@pytest.mark.parametrize(
    ("languages", "text", "written"),
    [
        ("en-de", "from 2-4 pm", ["14:00", "16:00"]),
        ("en-de", "9:30 to 5 PM, or 11-1 am", ["9:30", "17:00", "23:00", "1:00"]),
        ("en-de", "at 5 pM and 10⁶ or 1½", ["5", "10⁶", "1½"]),
        ("de-fr", "um 5 am Abend", ["5"]),
        ("en-fr", "on 1 May 2020", ["1er mai 2020"]),
    ],
)
def test_how_masked_numbers_are_written(languages, text, written):
    assert [each for *_, each in formats(languages).find(text)] == written


def test_no_break_spaces_join_no_two_numbers_and_split_no_path():
    text, usual = "En 2019 300 sur 5 000 : C:\\a", {"0 000": "~", " :": "~"}
    assert with_no_break_spaces(text, usual, "") == "En 2019 300 sur 5~000~: C:\\a"


@pytest.mark.parametrize("odd", ["", "²", "① ٣/٤ ۱۲:۳۰ ١٠⁶", "१,२३४.५ 𝟙𝟚", "9" * 400, "٣.٤.٢٠٢٠"])
def test_odd_digits_are_compared_like_any_others(odd):
    assert "number" in kinds("en-de", odd, "Es sind 77.")
    assert "number" not in kinds("en-de", odd, odd)


def test_a_changed_currency_is_retried_with_the_amount_masked(pipeline):
    line, masked = "It costs £3 now.", "It costs X1 now."
    module = {line: ["Es kostet jetzt 3 €."], masked: ["Es kostet jetzt X1."]}
    assert ladder(pipeline, line, module, {}) == ("Es kostet jetzt £3.", [], [line, masked])
