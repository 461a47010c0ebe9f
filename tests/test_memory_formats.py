"""Each format as real tools write it."""

import csv
import datetime
import importlib.util
import io
import re
import shutil
import tracemalloc
import zipfile
from collections import Counter

import openpyxl
import pytest
from helpers import ROOT

from onmt_modular import ModularError
from onmt_modular.formats.lines import read_lines, read_pairs
from onmt_modular.formats.memories import Memory, one_side, pair_files
from onmt_modular.formats.units import Skip

CASES = ROOT / "tests/cases"
REAL_FILES = sorted((ROOT.parent / "shared/formats").glob("*_*"))
TABLE = [
    ("The house is small.", "Das Haus ist klein."),
    ("Open the door, please.", "Öffnen Sie bitte die Tür."),
    ('He said "yes" twice.', "Er sagte zweimal „ja“."),
    ("It costs 5 euros.", "Es kostet 5 Euro."),
    ("Good morning", "Guten Morgen"),
]
DOOR = [("Open the door", "Die Tür öffnen")]
needs_msgfmt = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")


def read(path, languages=("en", None), encoding="utf-8"):
    return list(read_pairs(*pair_files(path, None, languages), encoding))


def skipped(path):
    memory = Memory(path, ("en", None))
    list(memory.units())
    return memory.skipped


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.fixture(scope="module")
def counter():
    spec = importlib.util.spec_from_file_location(
        "count", ROOT / "tools/experiments/count_memories.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(
    ("name", "pairs", "skips"),
    [
        ("header-date.po", DOOR, []),
        ("charset.po", DOOR, []),
        ("previous-msgid.po", [("Open", "Öffnen")], [Skip.OBSOLETE]),
        ("plurals-fr.po", [("%d box", "%d boîte"), ("%d boxes", "%d boîtes")], []),
        ("arabic-plural.po", [("One file", "ملف واحد"), ("%d files", "%d ملفات")], []),
        (
            "control-char.tmx",
            [("The pump is off.", "Die Pumpe ist aus."), ("Check the oil.", "Prüfen Sie das Öl.")],
            [Skip.CONTROL_CHARACTER],
        ),
        ("ph-code.tmx", [("See the map below.", "Siehe die Karte unten.")], []),
        (
            "superscript.tmx",
            [
                ("Click Save now.", "Jetzt Speichern klicken."),
                ("10⁶ cells", "10⁶ Zellen"),
                ("One two", "Eins zwei"),
                ("A&B {1}", "A&B {1}"),
            ],
            [],
        ),
        ("tracked-changes.sdlxliff", [("The car", "Das Fahrzeug")], []),
        (
            "untranslated.sdlxliff",
            [("The pump is off.", "Die Pumpe ist aus.")],
            [Skip.COPIED, Skip.DRAFT],
        ),
        ("phrase-tags.mxliff", [("Click Save or here", "Auf Speichern oder hier")], []),
        ("memory.csv", TABLE, []),
        ("titled-columns.tsv", TABLE, []),
    ],
)
def test_a_file_gives_its_pairs_and_counts_the_rest(name, pairs, skips, tmp_path):
    assert read(CASES / name) == pairs
    assert skipped(CASES / name) == Counter(skips)
    text = (CASES / name).read_text("latin-1" if name == "charset.po" else "utf-8")
    for encoding in ("utf-8-sig", "utf-16"):  # as Notepad saves it
        assert read(saved(tmp_path / name, text.replace("\n", "\r\n"), encoding)) == pairs


@needs_msgfmt
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.name)
def test_a_real_file_gives_what_an_independent_reader_finds(path, counter, tmp_path):
    if path.suffix == ".po":  # msgfmt reads neither UTF-16 nor a message that occurs twice
        content = path.read_bytes()
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            text = re.sub(r"charset=[\w-]+", "charset=UTF-8", content.decode("utf-16"))
            plain = saved(tmp_path / path.name, text)
            assert read(path) == read(plain)
            path = plain
    verdict = counter.verdict(path)
    if verdict == "refused by both":
        from translate.storage import po

        assert not any(unit.istranslated() for unit in po.pofile(path.read_bytes()).units)
    else:
        assert verdict in ("read", "empty, and said so")


def catalog(body, *header):
    lines = "".join(f'"{line}\\n"\n' for line in header)
    return f'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n{lines}\n{body}\n'


ENTRY = 'msgid "Open the door"\nmsgstr "Die Tür öffnen"'
ODD_CATALOGS = [
    catalog(ENTRY, "PO-Revision-Date: 2020-01-01 10:00+01:00", "POT-Creation-Date: 2020 GMT+2"),
    catalog(ENTRY, "Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;"),
    catalog(ENTRY, "Language: German"),
    catalog(ENTRY, "Language: de_DE.UTF-8@euro"),
    catalog(ENTRY, "Language: LANGUAGE"),
    f"#, fuzzy\n{catalog(ENTRY)}",
    catalog(f"#------\n#.note\n#:a.c:1\n#|\n{ENTRY}\n# the end"),
    catalog(f'#,fuzzy\nmsgid "a"\nmsgstr "b"\n#, fuzzy\n#~ msgid "c"\n#~ msgstr "d"\n{ENTRY}'),
    catalog('msgid"Open " "the door" msgstr\n  "Die Tür öffnen" # checked'),
    catalog('msgid "Open the door"\nmsgstr "Die T\\303\\274r \\xc3\\xb6" "ffnen"'),
    catalog('msgctxt ""\nmsgid "Open the door"\nmsgstr "Die Tür öffnen"'),
]


@pytest.mark.parametrize("text", ODD_CATALOGS, ids=range(len(ODD_CATALOGS)))
def test_what_msgfmt_accepts_is_read(text, counter, tmp_path):
    path = saved(tmp_path / "a.po", text)
    assert read(path, ("en", "de")) == DOOR
    if shutil.which("msgfmt"):
        assert counter.oracle(path)[1] == DOOR


def test_a_catalog_may_be_cut_into_parts_at_any_entry(tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_modular.formats.po._LINES_AT_ONCE", 1)
    for text in ODD_CATALOGS:
        assert read(saved(tmp_path / "a.po", text)) == DOOR


def test_a_catalog_that_was_saved_in_another_charset_than_it_names(tmp_path):
    assert read(saved(tmp_path / "a.po", catalog(ENTRY).replace("UTF-8", "CP1251"))) == DOOR
    path = saved(tmp_path / "a.po", catalog(ENTRY), "cp1252")
    with pytest.raises(ModularError, match="line 6: not valid utf-8"):
        read(path)
    assert read(path, encoding="cp1252") == DOOR
    assert read(CASES / "charset.po", encoding="koi8-r") == DOOR


@pytest.mark.parametrize(
    ("rule", "forms", "wanted"),
    [
        ("3; plural=(n==0 || n==1) ? 0 : n!=0 && n%1000000==0 ? 1 : 2", "abc", "ac"),
        ("3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2", "abc", "ac"),
        ("1; plural=0", "a", "aa"),
        ("2; plural=n==1 ? 1 : 0", "ab", "ba"),
        ("INTEGER; plural=EXPRESSION", "ab", "ab"),
        ("2; plural=n%0", "ab", "ab"),
        ("INTEGER; plural=EXPRESSION", "abc", ""),
    ],
)
def test_plurals_are_paired_by_the_rule(rule, forms, wanted, tmp_path):
    written = "".join(f'msgstr [{at}] "{form}"\n' for at, form in enumerate(forms))
    body = f'{ENTRY}\nmsgid "one"\nmsgid_plural "many"\n{written}'
    path = saved(tmp_path / "a.po", catalog(body, f"Plural-Forms: nplurals={rule};"))
    assert read(path)[1:] == list(zip(("one", "many"), wanted, strict=False))
    assert skipped(path) == ({} if wanted else {Skip.NO_PLURAL_RULE: 1})


@pytest.mark.parametrize("ending", ['msgid "a"', 'msgid "a"\nmsgstr "cut', 'msgstr "b"'])
def test_a_cut_catalog_is_refused_with_its_line(ending, tmp_path):
    with pytest.raises(ModularError, match=f"line {7 + ending.count(chr(10))} breaks"):
        read(saved(tmp_path / "a.po", catalog(f"{ENTRY}\n{ending}")))


def xliff(*units, header=""):
    return (
        '<xliff xmlns:mq="MQXliff" xmlns:sdl="sdl" xmlns:m="http://www.memsource.com/mxlf/2.0">'
        f'<file source-language="en" target-language="de"><header>{header}</header><body>'
        f"{''.join(units)}</body></file></xliff>"
    )


def unit(target="Auto", on_unit="", on_target=""):
    inside = f"<source>car</source><target {on_target}>{target}</target>"
    return f"<trans-unit {on_unit}>{inside}</trans-unit>"


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (unit(on_unit='mq:status="ManuallyConfirmed"'), None),
        (unit(on_unit='mq:status="Proofread"'), None),
        (unit(on_unit='mq:status="PreTranslated"'), Skip.DRAFT),
        (unit(on_unit='mq:status="PartiallyEdited"'), Skip.DRAFT),
        (unit(on_unit='mq:status="Rejected"'), Skip.REJECTED),
        (unit(on_unit='m:confirmed="0"'), Skip.DRAFT),
        (unit(on_unit='m:confirmed="1"'), None),
        (unit(on_target='state="needs-review-translation"'), Skip.DRAFT),
        (unit(on_target='state-qualifier="mt-suggestion"'), Skip.DRAFT),
        (unit(on_target='state="final" state-qualifier="mt-suggestion"'), None),
        (unit(on_unit='translate="no"'), Skip.NOT_FOR_TRANSLATION),
        (unit("<ph>{1}</ph>"), Skip.UNTRANSLATED),
        (unit("Au\x0bto"), Skip.CONTROL_CHARACTER),
        (unit("Au&#2;to"), Skip.CONTROL_CHARACTER),
        (unit('10<g id="5">6</g> Autos'), Skip.SPLIT_NUMBER),
        (unit('<mrk mtype="x-mq-tc" mq:tctype="del">Wagen</mrk>Auto'), None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_finished_xliff_units_are_read(odd, reason, encoding, tmp_path):
    path = saved(tmp_path / "a.xlf", xliff(unit(), odd), encoding)
    assert read(path) == [("car", "Auto")] * (1 if reason else 2)
    assert skipped(path) == ({reason: 1} if reason else {})


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ('10<g ctype="x-superscript">-3</g> m', "10⁻³ m"),
        ("H<bpt>&lt;sub&gt;</bpt>2<ept>&lt;/sub&gt;</ept>O", "H₂O"),
        ("10<ph>&lt;sup&gt;</ph>6<ph>&lt;/sup&gt;</ph> Zellen", "10⁶ Zellen"),
        ("1<bpt>&lt;sup&gt;</bpt>er<ept>&lt;/sup&gt;</ept> mai", "1er mai"),
        ("10{^&gt;6&lt;^} Zellen", "10⁶ Zellen"),
        ('<ph>&lt;mq:rxt displaytext="%s" val="%s" /&gt;</ph> fehlt', "%s fehlt"),
    ],
)
def test_inline_tags_keep_the_meaning(target, wanted, tmp_path):
    assert read(saved(tmp_path / "a.mxliff", xliff(unit(target)))) == [("car", wanted)]


@pytest.mark.parametrize("line", ["QUJD" * 19 + "\n", "QUJD" * 19], ids=["wrapped", "one line"])
def test_an_embedded_document_is_neither_refused_nor_held(line, tmp_path):
    embedded = f'<internal-file form="base64">{line * 400_000}</internal-file>'
    path = saved(tmp_path / "a.sdlxliff", xliff(unit(), header=embedded))
    assert read(path) == [("car", "Auto")]
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(embedded) / 3


def test_xml_limits_hold(tmp_path):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    secret = saved(tmp_path / "secret", "hidden").as_uri()
    for text, message in [
        (xliff(unit("a" * 11_000_000)), "over 10 MB"),
        (xliff(unit("<g>" * 300 + "a" + "</g>" * 300)), "depth"),
        (f'<!DOCTYPE x [<!ENTITY e0 "a">{laughs}]>{xliff(unit("&e10;"))}', "entity|expanded"),
        (f'<!DOCTYPE x [<!ENTITY e SYSTEM "{secret}">]>{xliff(unit("&e;"))}', "not expanded"),
    ]:
        with pytest.raises(ModularError, match=message):
            read(saved(tmp_path / "a.xlf", text))


def as_csv(rows, delimiter, quoting=csv.QUOTE_MINIMAL):
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("header", [[], [("en", "de")], [("Glossary", ""), (), ("EN", "DE")]])
def test_csv_as_spreadsheets_save_it(delimiter, quoting, header, tmp_path):
    text = as_csv([*header, *TABLE, ("", "")], delimiter, quoting)
    assert read(saved(tmp_path / "a.csv", text, "utf-8-sig")) == TABLE
    assert read(saved(tmp_path / "a.csv", f"sep={delimiter}\r\n{text}")) == TABLE
    assert read(saved(tmp_path / "a.csv", text, "cp1252"), encoding="cp1252") == TABLE


@pytest.mark.parametrize(
    "header",
    [
        "Deutsch;English",
        "German text;English text",
        "Deutscher Text;Englischer Text",
        "Source (de-DE);Target (en-US)",
        "text_de;text_en",
        "Translation;Source",
        "German;Source",
        "Project;Manual\n\nGerman;English",
        "Project;Manual\nde;en",
    ],
)
def test_a_header_gives_the_direction(header, tmp_path):
    assert read(saved(tmp_path / "a.csv", f"{header}\nHaus;house\n")) == [("house", "Haus")]


@pytest.mark.parametrize(
    "pair", [("Do it", "Mach es"), ("German text", "Deutscher Text"), ("Source", "Quelle")]
)
def test_a_first_pair_is_not_taken_for_a_header(pair, tmp_path):
    rows = [pair, ("English", "Deutsch")]
    assert read(saved(tmp_path / "a.csv", as_csv(rows, ",")), ("en", "de")) == rows


def test_a_column_of_ids_is_not_indonesian(tmp_path):
    path = saved(tmp_path / "a.csv", 'ID, en, de\n1, "Yes, sir", Ja\n')
    assert read(path, (None, None)) == [("Yes, sir", "Ja")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Yes, sir;Jawohl\n", "sep=;"),
        ('en,de\na,b\n"Go,Geh\nc,d\n', "line 3: .* must end with one"),
        ("en,de\nYes, sir,Jawohl\n", "line 2: 3 column"),
    ],
)
def test_an_ambiguous_csv_gets_its_cause(text, message, tmp_path):
    with pytest.raises(ModularError, match=message):
        read(saved(tmp_path / "a.csv", text))


def test_a_csv_of_one_column_is_text_where_one_language_is_enough(tmp_path):
    terms = ["valve", "pump, small", "seal"]
    path = saved(tmp_path / "terms.csv", "\n".join(terms))
    assert list(read_lines(one_side(path, 0, ("en", "de")))) == terms


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_the_sheets_with_the_wanted_languages(tmp_path):
    typed = [(5, 5.0), (datetime.date(2024, 3, 1), "a_x000D_\nb"), ("x", "#N/A")]
    path = workbook(
        tmp_path / "a.xlsx",
        notes=[("Author", "The team")],
        first=[("Manual",), (), (None, "German", "English"), *((None, b, a) for a, b in TABLE)],
        hidden=[("en", "de"), ("old", "alt")],
        french=[("en", "fr"), ("door", "porte")],
        second=[("en", "de"), *typed],
    )
    assert read(path, ("en", "de")) == [*TABLE, ("5", "5"), ("2024-03-01", "a b"), ("x", "")]
    with pytest.raises(ModularError, match="sheet 'french' has en, fr"):
        read(path)
    assert read(workbook(path, plain=TABLE)) == TABLE


def rewritten(path, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in members.items():
            new.writestr(name, change(content) if "worksheets/" in name else content)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet + b" " * 2_000_000, "unpacks to over"),
        (lambda sheet: b'<!DOCTYPE a [<!ENTITY e "x">]>' + sheet, "no readable XLSX"),
        (lambda sheet: sheet.replace(b'<row r="5"', b'<row r="9999999999"'), "over 1,048,576 rows"),
        (lambda sheet: sheet[:-50], "no readable XLSX"),
    ],
)
def test_a_broken_or_oversized_workbook_is_refused(change, message, tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_modular.limits._ANY_ARCHIVE_BYTES", 1_000_000)
    with pytest.raises(ModularError, match=message):
        read(rewritten(workbook(tmp_path / "a.xlsx", plain=TABLE), change))
