import csv
import gzip
import json
from xml.sax.saxutils import escape

import pytest
from helpers import filter_outputs, lines_of, run, toy_config

from onmt_modular import ModularError, filter_domain
from onmt_modular.formats.lines import read_pairs
from onmt_modular.formats.memories import pair_files
from onmt_modular.weights.stored.checkpoint import Checkpoint

PAIRS = [("Open the file %s.", "Öffnen Sie die Datei %s."), ('Say "a" & b', 'Sag "a" & b')]
TMX = """<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="EN-US"><prop type="x">y</prop></header><body>
<tu><note>n</note><tuv xml:lang="de-DE"><seg>Öffnen Sie die <hi>Datei</hi> <ph>%s</ph>.</seg></tuv>
<tuv xml:lang="en-US"><seg>Open<ph>&lt;br/&gt;</ph>the <bpt i="1">&lt;b&gt;</bpt>file<ept i="1">&lt;/b&gt;</ept>
<ph>%s</ph>.</seg></tuv></tu>
<tu><tuv xml:lang="en-US"><seg>Untranslated</seg></tuv></tu>
<tu><tuv lang="en-GB"><seg>Say "a" &amp; b</seg></tuv><tuv lang="DE"><seg><![CDATA[Sag "a" & b]]></seg></tuv></tu>
</body></tmx>"""  # noqa: E501
XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file source-language="en" target-language="de_DE"><body><group>
<trans-unit id="0" translate="no"><source>a</source><target>a</target></trans-unit>
<trans-unit id="1"><source>b</source><target state="needs-translation">b</target></trans-unit>
<trans-unit id="2"><source>c</source><alt-trans><target>c</target></alt-trans></trans-unit>
<trans-unit id="3"><source>Both</source>
<seg-source><mrk mtype="seg" mid="1">Open the <g id="1">file</g> <x equiv-text="%s"/>.</mrk>
<mrk mtype="seg" mid="2">Say "a" &amp; b</mrk></seg-source>
<target><mrk mtype="seg" mid="1">Öffnen Sie die Datei <x equiv-text="%s"/>.</mrk>
<mrk mtype="seg" mid="2">Sag "a" &amp; b</mrk></target></trans-unit>
</group></body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"><file>
<unit id="1"><segment><source>Open the <pc id="1">file</pc> <ph id="2" equiv="%s"/>.</source>
<target>Öffnen Sie die Datei <ph id="2" equiv="%s"/>.</target></segment>
<ignorable><source> </source></ignorable>
<segment state="initial"><source>a</source><target>a</target></segment>
<segment><source>Say "a" &amp; b</source><target>Sag "a" &amp; b</target></segment></unit>
</file></xliff>"""
PO = r"""msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"

#, fuzzy
msgid "a"
msgstr "b"

msgid "c"
msgstr ""

msgctxt "menu"
msgid "Open the "
"file %s."
msgid_plural "Say \"a\" & b"
msgstr[0] "Öffnen Sie\ndie Datei %s."
msgstr[1] "Sag \"a\" & b"

#~ msgid "d"
#~ msgstr "e"
"""
ROWS = 'Öffnen Sie die Datei %s.\tx\tOpen the file %s.\n\n"Sag ""a"" & b"\ty\tSay "a" & b\n'
FILES = {
    "a.tmx": TMX,
    "a.xlf": XLIFF_1,
    "a.XLIFF": XLIFF_2,
    "a.po": PO,
    "a.tsv": f"de-DE\tnote\ten\n{ROWS}",
}


def read(path, languages=("en", "de")):
    return list(read_pairs(*pair_files(path, None, languages)))


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_its_translated_segments_either_way_round(name, tmp_path):
    (path := tmp_path / name).write_text(FILES[name], encoding="utf-8")
    assert read(path) == PAIRS
    assert read(path, ("de-AT", "en")) == [pair[::-1] for pair in PAIRS]
    resaved = FILES[name].replace('encoding="UTF-8"', 'encoding="UTF-16"').replace("\n", "\r\n")
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(resaved.encode("utf-16")))
    assert read(path) == PAIRS
    with pytest.raises(ModularError, match="fr"):
        read(path, ("en", "fr"))


def test_without_languages_a_file_is_read_in_its_own_direction(tmp_path):
    plain = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
    rows = [("en", "de"), *([cell.replace('"', '""') for cell in pair] for pair in PAIRS)]
    quoted = "".join(f'"{source}"\t"{target}"\n' for source, target in rows)
    files = {"a.tmx": TMX, "a.tsv": plain, "b.tsv": f"Title\t\nSource\tTarget\n{plain}"}
    for name, text in (files | {"c.tsv": quoted}).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
        assert read(tmp_path / name, (None, None)) == PAIRS


@pytest.mark.parametrize(
    "header", ["German\tEnglish", "Deutsch\tEnglisch", "German (Germany)\tenglish", "DE\ten-GB"]
)
def test_a_header_may_name_its_languages_in_words(header, tmp_path):
    (tmp_path / "a.tsv").write_text(f"{header}\nHaus\thouse\n", encoding="utf-8")
    assert read(tmp_path / "a.tsv") == [("house", "Haus")]


def test_plain_rows_after_a_spreadsheets_are_neither_merged_nor_refused(tmp_path):
    late = [('"Go', "Geh"), ("on", "weiter"), ('home."', "heim."), ('Say "no".', 'Sag 5".')]
    text = ('"' + "a" * 999 + '"""\tc\n') * 3000 + "".join(f"{a}\t{b}\n" for a, b in late)
    (tmp_path / "a.tsv").write_text(text, encoding="utf-8")
    assert read(tmp_path / "a.tsv")[2999:] == [("a" * 999 + '"', "c"), *late]


@pytest.mark.parametrize(("wanted", "found"), [("zh-TW", "門"), ("zh-CN", "门"), ("nb", "dør")])
def test_a_headers_words_name_variants_too(wanted, found, tmp_path):
    header = "English\tChinese (Simplified)\tChinese (Taiwan)\tNorwegian"
    (tmp_path / "a.tsv").write_text(f"{header}\ndoor\t门\t門\tdør\n", encoding="utf-8")
    assert read(tmp_path / "a.tsv", ("en", wanted)) == [("door", found)]


def test_a_language_and_its_translation_are_a_pair_and_no_header(tmp_path):
    (tmp_path / "a.tsv").write_text("French\tFranzösisch\n", encoding="utf-8")
    assert read(tmp_path / "a.tsv") == [("French", "Französisch")]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("odd", "copies"),
    [('"Yes"', 1), ('a 5" disk', 1), ("a\ttab", 1), ("", 1), ("plain", 1), ("a\n" * 99, 9000)],
    ids=range(6),
)
def test_a_spreadsheets_quoting_is_undone(quoting, odd, copies, tmp_path):
    rows = [("Good morning, all of you", "Guten Morgen, euch allen"), (odd, "seltsam")] * copies
    with open(tmp_path / "a.tsv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, "excel-tab", quoting=quoting).writerows(rows)
    assert read(tmp_path / "a.tsv") == [(a.replace("\n", " "), b) for a, b in rows]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('"Yes, sir"\t"Ja, Herr"\nNo\tNein\n', [("Yes, sir", "Ja, Herr"), ("No", "Nein")]),
        ('"Yes, sir"\tJa, Herr\n', [('"Yes, sir"', "Ja, Herr")]),
        ('"Yes."\t"Ja."\nNo\tNein\n', [('"Yes."', '"Ja."'), ("No", "Nein")]),
        ('"Go\tGeh\nhome."\theim.\n', [('"Go', "Geh"), ('home."', "heim.")]),
        ('"Go\t"Geh\nhome."\theim."\n', [('"Go', '"Geh'), ('home."', 'heim."')]),
        ('"en"\t"de"\t"ok"\n"Hello"\t"Hallo"\tTRUE\n', [("Hello", "Hallo")]),
        ('"Go," I said.\t""\n', [('"Go," I said.', '""')]),
    ],
)
def test_quotes_are_text_unless_a_spreadsheet_would_write_them(text, wanted, tmp_path):
    (tmp_path / "a.tsv").write_text(text, encoding="utf-8")
    assert read(tmp_path / "a.tsv") == wanted


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tmx", TMX.replace('lang="DE"', 'lang="fr"'), "Set `src_lang` and `tgt_lang`"),
        ("a.tmx", TMX[:-20], "not well-formed"),
        (
            "a.tmx",
            TMX.replace('SYSTEM "tmx14.dtd"', '[<!ENTITY e "x">]').replace("Say", "&e;"),
            "&e; is not",
        ),
        ("a.xlf", "<xliff/>", "no translated segment"),
        ("a.po", "Just text\n", "not a valid PO"),
        ("a.tsv", ROWS, "line 1: 3 column"),
        ("a.tsv", "a\tb\nc;d\n", "line 2: 1 column"),
        ("a.txt", "a\tb\n", "Name its target too"),
    ],
)
def test_an_ambiguous_or_broken_file_gets_its_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(ModularError, match=message):
        read(tmp_path / name, (None, None))


def write_tmx(path, pairs):
    """German first, and named as the source, so that only the languages tell the sides."""
    units = "".join(
        f'<tu><tuv xml:lang="de"><seg>{escape(de)}</seg></tuv>'
        f'<tuv xml:lang="en"><seg>{escape(en)}</seg></tuv></tu>'
        for en, de in pairs
    )
    path.write_text(f'<tmx><header srclang="de"/><body>{units}</body></tmx>', encoding="utf-8")
    return str(path)


def test_a_memory_works_wherever_a_pair_of_files_does(
    toy_data, backbones, checkpoint, tmp_path, capsys
):
    files = toy_data / "valid.src", toy_data / "valid.tgt"
    memory = write_tmx(tmp_path / "toy.tmx", zip(*map(lines_of, files), strict=True))
    data = {"a": {"path_src": memory}, "b": {"path_src": str(files[0]), "path_tgt": str(files[1])}}
    run(
        "onmt_train",
        "-config",
        toy_config(tmp_path, backbones["t5"], toy_data, data=data, train_steps=1),
    )
    first, second = Checkpoint.load(tmp_path / "model_step_1.pt").record["data"]
    assert first["sha256"] == second["sha256"]
    run(
        "onmt_modular",
        "zoo",
        "add",
        tmp_path / "model_step_1.pt",
        "--name",
        "en-de/x",
        "--zoo",
        tmp_path / "zoo",
    )
    assert (tmp_path / "zoo/en-de/x/profile.npz").is_file()
    tests = ("--test", "memory", memory, "--test", "files", *files, "--beam", 1)
    run("onmt_modular", "evaluate", checkpoint, *tests, "--json", tmp_path / "scores")
    scores = [each["score"] for each in json.loads((tmp_path / "scores").read_text())["scores"]]
    assert scores[:2] == scores[2:]
    for name, given in (("one", [memory]), ("two", files)):
        run(
            "onmt_modular",
            "filter",
            "quality",
            *given,
            "--forward",
            checkpoint,
            "-o",
            tmp_path / name,
        )
        run("onmt_modular", "align", checkpoint, *given, "-o", tmp_path / name / "links")
    assert filter_outputs(tmp_path / "one") == filter_outputs(tmp_path / "two")
    assert lines_of(tmp_path / "one/links") == lines_of(tmp_path / "two/links")


def test_a_memory_can_be_the_pool_and_the_domain(mixed, tmp_path):
    like = write_tmx(tmp_path / "like.tmx", zip(*map(lines_of, mixed.like), strict=True))
    pool = write_tmx(tmp_path / "pool.tmx", mixed.pairs)
    filter_domain(pool, None, tmp_path / "one", like_src=like, src_lang="en")
    filter_domain(*mixed.files, tmp_path / "two", like_src=mixed.like[0])
    assert filter_outputs(tmp_path / "one") == filter_outputs(tmp_path / "two")
