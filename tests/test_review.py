"""Hard lines through the zoo's real modules, and the reports on them.

int8 rounds differently between CPUs, so these tests ask for properties, never for exact text.
"""

import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from helpers import ROOT, lines_of, refusal, run, write_lines

from onmt_modular import Translator
from onmt_modular.text.checks import Problem
from onmt_modular.translation.report import report_writer
from onmt_modular.translation.review import Review

CASES = ROOT / "tests/cases"


@pytest.fixture(scope="module")
def review():
    translator = Translator(None)
    return lambda model, line: next(translator.review([line], f"en-de/{model}"))


@pytest.mark.parametrize(
    ("model", "line", "pattern"),
    [
        (
            "medical",
            "41/ 125 Metacam 5 mg/ ml solution for injection for cattle and pigs",
            r"41/ ?125 .* 5 mg",
        ),
        ("medical", "10 Patients died in the study.", r"\b10 Patienten"),
        (
            "medical",
            "Take 1/2 tablet at 8 am and 1 1/2 tablets at 10 pm.",
            r"(?<!1 )1/2 .*8.* 1 1/2 .*22",
        ),
        ("auto", "Date of first authorisation: 17 October 2005", r"17\.? Oktober 2005"),
        ("law", "The repair costs $1,249.50 and takes 3.5 hours.", r"1[. ]?249,50.* 3,5 "),
        (
            "law",
            "Invoice no. 2024-00017-A, IBAN DE00 1234 5678 0000 0000 00, is overdue.",
            "2024-00017-A.* DE00 1234 5678 0000 0000 00\\b(?! 0)",
        ),
        ("auto", "TERMS AND CONDITIONS OF SALE", "^[^a-z]*BEDINGUNGEN"),
        (
            "auto",
            "DO NOT TAKE THIS MEDICINE IF YOU ARE PREGNANT",
            "^(?=.*NICHT)(?=.*SCHWANGER)[^a-z]*$",
        ),
        ("law", "FRESH BREAD AND CHEESE", "BROT"),
        ("law", "We won the match. 🎉 The party starts at eight.", r"gewonnen\. 🎉 .*acht"),
        ("auto", r"Could not save the file.\nTry again later.", r"Datei.*\.\\n.*später"),
        ("it", "Name\tPrice\tQuantity", r"^Name\tPreis\t\w+$"),
        ("it", "  Total: ", r"^  \w+: $"),
        (
            "auto",
            "Do <strong>not</strong> take this medicine if you are pregnant.",
            "<strong>nicht</strong>",
        ),
        (
            "auto",
            "The <em>competent authority</em> shall inform the <em>applicant</em>.",
            "<em>zuständige Behörde</em> .* <em>Antragsteller</em>",
        ),
        (
            "auto",
            "<button disabled>Send the message</button>",
            "^<button disabled>.*Nachricht.*</button>$",
        ),
        ("auto", "<code>git commit --amend</code>", "^<code>git commit --amend</code>$"),
        ("it", "%s's %d pages", r"%s.*%d|%2\$d.*%1\$s"),
        (
            "it",
            "{count, plural, one {# file} other {# files}}",
            r"^\{count, plural, one \{# Datei\} other \{# Dateien\}\}$",
        ),
        ("it", "Sa&ve changes", r"^(?=.*speicher)[^&]*&\w[^&]*$"),
        ("auto", "> Run `make clean` before you build.", "^> .*`make clean`"),
        (
            "auto",
            "Read [the manual](https://example.org).",
            r"\[[^\]]*Handbuch\]\(https://example.org\)",
        ),
    ],
)
def test_hard_lines_come_out_right(review, model, line, pattern):
    assert re.search(pattern, review(model, line).translation)


@pytest.mark.parametrize(
    ("model", "line", "pattern"),
    [
        (
            "medical",
            "Do not exceed 1,500 mg in 24 hours.",
            r"(?i)^(?=.*nicht)(?=.*1[. ]?500 mg)(?=.*24 Stunden)",
        ),
        ("law", "Neither party shall be liable unless it acted wilfully.", "(?i)keine|weder"),
        ("auto", "The ceiling is 9 feet high.", "9 Fuß"),
    ],
)
def test_hard_lines_are_right_or_flagged(review, model, line, pattern):
    found = review(model, line)
    assert found.flags or re.search(pattern, found.translation)


def test_tags_are_well_formed_and_placeholders_unchanged(review):
    for line in lines_of(CASES / "tags.en"):
        found = ElementTree.fromstring(f"<r>{review('auto', line).translation}</r>")
        wanted = ElementTree.fromstring(f"<r>{line}</r>")
        assert sorted((e.tag, *e.attrib.items(), bool(e.text)) for e in found) == sorted(
            (e.tag, *e.attrib.items(), bool(e.text)) for e in wanted
        )
    codes = r"%minutes%|\$\w+|\$[{(]\w+[})]|\{\{.*\}\}|:attribute|%L?\d\$?@?|"
    codes += r"--[\w-]+|\w+_\w+|\w+\(\)|\w+\.json|Ctrl\S+\w|YYYY-MM-DD|&&"
    for line in lines_of(CASES / "placeholders.en"):
        assert sorted(re.findall(codes, review("it", line).translation)) == sorted(
            re.findall(codes, line)
        )


def test_a_source_with_letters_that_the_vocabulary_lacks_is_translated():
    (found,) = Translator("de-en/general").translate(["Die Ärzte empfehlen Öl."])
    assert "doctors" in found and "oil" in found


def test_everyday_lines_go_to_the_backbone_unless_their_neighbours_say_otherwise():
    router = Translator("en-de/auto")
    everyday = [
        "Please wash your hands before returning to work.",
        "Great job!",
        "What have I done?",
    ]
    assert router.route(everyday) == ["en-de/base"] * 3
    labels = [
        f"Could not {verb} the selected {noun}"
        for verb in ("open", "save", "rename")
        for noun in ("file", "folder", "window")
    ]
    assert router.route(["Next image"]) == ["en-de/base"]
    assert router.route([*labels, "Next image"]) == ["en-de/it"] * 10


def table_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table, dialect=csv.excel_tab))


def test_the_command_reports_each_segment_and_counts_the_flagged(tmp_path, capsys):
    lines = [
        "Good morning.",
        "",
        "lorem ipsum dolor sit amet consectetur adipiscing elit",
        'Say "a"\tor b',
    ]
    source, report = write_lines(tmp_path / "in.en", lines), tmp_path / "review.tsv"
    run(
        "onmt_modular",
        "translate",
        "en-de/base",
        "-i",
        source,
        "-o",
        tmp_path / "out",
        "--report",
        report,
    )
    rows = table_rows(report)
    assert [row["source"] for row in rows] == lines
    assert [row["translation"] for row in rows] == lines_of(tmp_path / "out")
    assert [row["flags"].partition(":")[0] for row in rows] == ["", "", "untranslated", ""]
    assert {(row["model"], row["match"]) for row in rows} == {("en-de/base", "")}
    assert float(rows[0]["score"]) > 0
    assert capsys.readouterr().err.endswith("1 of 3 segments flagged.\n")


def test_a_report_needs_a_known_ending_and_spares_the_input(tmp_path):
    source = write_lines(tmp_path / "in.tsv", ["Good morning."])
    command = ("onmt_modular", "translate", "en-de/base", "-i", source, "-o", tmp_path / "out")
    assert ".tsv or .html" in refusal(*command, "--report", tmp_path / "review.pdf")
    assert "input" in refusal(*command, "--report", source)
    assert lines_of(source) == ["Good morning."] and not (tmp_path / "out").exists()


REVIEWS = [
    Review("=1+1", " @SUM(A1)", "m", 80.0),
    Review(
        "<script>a</script> 10 mg",
        "<script>a</script> 1 mg",
        "m",
        70.0,
        (Problem("number", "10 became 1", "10", "1"),),
    ),
    Review("Unsure", "Unsicher", "<i>", 20.0),
]


def test_a_spreadsheet_finds_no_formula(tmp_path):
    with report_writer(tmp_path / "r.tsv") as add_rows:
        add_rows(enumerate(REVIEWS, 1))
    first = table_rows(tmp_path / "r.tsv")[0]
    assert (first["source"], first["translation"]) == ("'=1+1", "' @SUM(A1)")


def test_the_page_has_the_worst_first_marks_the_fault_and_keeps_text_as_text(tmp_path):
    with report_writer(tmp_path / "r.html") as add_rows:
        add_rows(enumerate(REVIEWS, 1))
    page, tags, texts = (tmp_path / "r.html").read_text(encoding="utf-8"), set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(page)
    assert not tags & {"script", "i"} and "number: 10 became 1" in texts
    assert re.findall(r"<td>(\d)</td>", page) == ["2", "3", "1"]
    assert re.findall("<mark>(.*?)</mark>", page) == ["10", "1"]


def test_onmt_translate_places_tags_and_keeps_numbers_too(tmp_path):
    lines = [
        "Do <b>not</b> take this medicine if you are pregnant.",
        "10 Patients died in the study.",
    ]
    source, output = write_lines(tmp_path / "in.en", lines), tmp_path / "out"
    run("onmt_translate", "-model", "en-de/medical", "-src", source, "-output", output)
    tagged, counted = lines_of(output)
    assert "<b>nicht</b>" in tagged and re.search(r"\b10 Patienten", counted)
    run(
        "onmt_translate", "-model", "en-de/medical", "-src", source, "-output", output, "-no_checks"
    )
    assert "10" not in lines_of(output)[1]


def test_the_backbone_takes_the_retry_and_is_named():
    exact = Translator("en-de/law", beam=1, quantization="float32")
    (found,) = exact.review(["Neither party shall be liable unless it acted wilfully."])
    assert (found.model, found.flags) == ("en-de/base", [])


def test_the_page_marks_a_number_that_touches_its_unit(tmp_path):
    lost = Problem("number", "5 is missing", "5")
    with report_writer(tmp_path / "review.html") as add_rows:
        add_rows([(1, Review("5mg, not 50mg", "nicht 50 mg", "en-de/law", 50.0, (lost,)))])
    assert "<mark>5</mark>mg, not 50mg" in (tmp_path / "review.html").read_text(encoding="utf-8")
