"""Inline codes, on t5-small's real vocabulary and with scripted engines in place of a model."""

import ctypes
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import T5_SMALL
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedEngine, answered, copied, shown

from onmt_modular import Translator
from onmt_modular.text.inline.parsing import parse_line
from onmt_modular.text.inline.segment import Kind, as_text
from onmt_modular.text.languages import Direction
from onmt_modular.translation.lines import translate_lines
from onmt_modular.weights.backbone import Backbone


@pytest.fixture(scope="module")
def pipeline():
    return Backbone(T5_SMALL).pipeline(Direction("en", "de"))


@pytest.mark.parametrize(
    ("line", "read"),
    [
        (r"Open {file} in C:\Temp for Señor Dvořák", "Open X1 in X2 for X3"),
        ("Copy %1 to %2, or %s to %(name)s: %1$d", "Copy X1 to X2, or X3 to X4: X5"),
        (
            "Use %-8.2lf, %lld, %zu or %L1 of %n, 100%% sure",
            "Use X1, X2, X3 or X4 of X5, 100 X6 sure",
        ),
        ("Pay {0, number, currency} to {first name} by {}", "Pay X1 to X2 by X3"),
        ("In %minutes% minutes, $username, ${count} or $(FILE)", "In X1 minutes, X2, X3 or X4"),
        ("The :attribute of {{ user.name }} or <%= name %> is set", "The X1 of X2 or X3 is set"),
        ("Use --dry-run, -v, max_upload_size or getUserName()", "Use X1, X2, X3 or X4"),
        ("See example.com/help or settings.json.", "See X1 or X2."),
        ("Press Ctrl+Shift+Del for YYYY-MM-DD", "Press X1 for X2"),
        ('Press <b>Save</b> or <a href="x>y">this</a>.', "Press Save or this."),
        ("See https://example.org/a?b=c_d.", "See X1."),
        ("Read (https://example.org/A_(b)) now", "Read (X1) now"),
        ("Write to a.b@example.org about /etc/fstab.", "Write to X1 about X2."),
        ("A literal </s> or <blank> or <unk> stays", "A literal X1 or X2 or X3 stays"),
        ("Keep 10⁶ cells at 5 m² when a < b", "Keep X1 cells at 5 X2 when a X3 b"),
        ("Add 10<sup>6</sup> cells to H<sub>2</sub>O", "Add X1 cells to X2"),
        ("The word 日本語 and 😀 and ▁ and \uffe8 here", "The word X1 and X2 and X3 and X4 here"),
        ("Use X1 and X11 with {{ name }} and ${HOME}", "Use X1 and X2 with X3 and X4"),
        ("An \x1b[32mopen door\x1b[0m", "An X1 open door X2"),
        (r"Open C:\Program Files\My App\a.txt now", "Open X1 now"),
        ("Give <path to file> here", "Give X1 path to file> here"),
        ("Run <code>git commit --amend</code> or `make clean` now", "Run X1 or X2 now"),
        ("<button disabled>Send the message</button>", "Send the message"),
        ("> See [the manual](https://example.org) **now**", "See the manual now"),
        ("- [ ] Buy [b]milk[/b]", "Buy milk"),
        ("Sa&ve changes", "Save changes"),
        ("_Open Recent", "Open Recent"),
        ("  Total: ", "Total:"),
        ("Name\tPrice\tQuantity", "Name|Price|Quantity"),
        ("| Name | Price |", "Name|Price"),
        (
            r"Could not save the file.\nTry again later.",
            "Could not save the file.|Try again later.",
        ),
        (r"We shall not\nimpose it.", "We shall not impose it."),
        ("We won. 🎉 The party starts 😀", "We won.|The party starts"),
        ("<p>One.</p><p>Two<br/>Three</p>", "One.|Two|Three"),
        ('<b>One.</b><i>Two.</i><x id="1"/>Three', "One.|Two.|Three"),
        ("Say <b>this. Then</b> stop.", "Say this.|Then stop."),
        ("Got {n, plural, =0 {no mail} other {# new mails}}.", "Got X1.|no mail|X1 new mails"),
        ("{g, select, male {He} other {{n, plural, other {# cats}}}}", "He|cats"),
        ("{0,choice,0#no files|1<{0} files}", "no files|X1 files"),
        (r"Don\'t go", "Don't go"),
        ("Don&apos;t wait&hellip;", "Don't wait…"),
        ("It doesn''t hold ''{0}''", "It doesn't hold 'X1'"),
        (r"The caf&eacute; isn\u2019t R&amp;D", "The café isn’t R&D"),
        ("Ask Se&ntilde;or Ruiz for &amp;lt; or &copy;", "Ask X1 Ruiz for X2 or X3"),
        ("&Find && Replace", "Find X1 Replace"),
        ("make && make install", "make X1 make install"),
        ("Open (&O)...", "Open"),
        ("Visit ?a=1&b=2 or @string/name", "Visit X1 or X2"),
        ("Set core.editor to %-d, %#@files@ or $t(key)", "Set X1 to X2, X3 or X4"),
        ('<!DOCTYPE HTML PUBLIC "-//EN"><![CDATA[Hello]]>', "Hello"),
        (
            '<a  href="x"  >Open</a> <video playsinline>it</video> <b @click="go">up</b>',
            "Open it up",
        ),
        pytest.param(f'An <img src="data:{"a/B+" * 2000}"/> icon', "An X1 icon", id="image"),
        ("Please %(link)ssign up%(end_link)s for %(link)s", "Please sign up for X1"),
        ("See [the guide][1] and this[^2] too", "See the guide and this X1 too"),
        ("Use `foo' instead of `bar'", "Use X1 instead of X2"),
        ("Both 'farm` and 'holding` stay", "Both 'farm X1 and 'holding X2 stay"),
        ('<i id="icon"></i> New version: <b id="latest"></b>.', "New version: X1."),
        (r"Give ranges,\n such as 1", "Give ranges, such as 1"),
        ("1️⃣ Go on ▶️", "Go on"),
        ("Usage: tool [OPTIONS] FILE", None),
        ("Johnson&Johnson", None),
        ("We sell fish&chips.", None),
        ("A 5%ige X11 rise of 50% in and/or km/h at AT&T", None),
        ("It costs 2 * 3 = 6 dollars, i.e. $6 (see p.5) -- or less", None),
    ],
)
def test_a_model_reads_only_the_words_and_all_else_comes_back(pipeline, line, read):
    assert shown(pipeline, line) == (read or line).split("|")
    assert copied(pipeline, line) == line


PARTS = ["word", " ", " ", ".", ",", "(", "7", "X", "X1", "X2", "%1", "{a}", "<b>", "ñ", "語", "\\"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_any_mix_of_text_and_codes_comes_back(pipeline, line):
    assert copied(pipeline, line).split() == line.split()


@pytest.mark.parametrize(
    ("line", "answer", "expected"),
    [
        ("Give {a} right now to {b}", "X2 bekommt X1 jetzt", "{b} bekommt {a} jetzt"),
        ("Give {a} right now to {b}", "Gib X1 sofort weiter", "Gib {a} sofort weiter {b}"),
        ("Give {a} right now to {b}", "X1 X1 und X2 und X3", "{a} und {b} und"),
        ("Give {a} right now to {b}", "", "Give {a} right now to {b}"),
        ("%s's %d pages", "X2 Seiten von X1", "%2$d Seiten von %1$s"),
        ("Move {} to {:>3}", "Nach X2 kommt X1", "Nach {1:>3} kommt {0}"),
        ("Move %s to %s", "X1 nach X2", "%s nach %s"),
        ("Done by %d percent", "Zu X1 % fertig %s", "Zu %d %% fertig"),
        ("Moved %d files", "X1-Dateien verschoben", "%d Dateien verschoben"),
        ("Ask $user first", "Frag X1s Chef", "Frag $user s Chef"),
        ("<b>Salt and pepper</b>", "Salz & Pfeffer", "<b>Salz &amp; Pfeffer</b>"),
        ("Sa&ve changes", "Aenderungen verwahren", "Änderungen &verwahren"),
        ("Sa&amp;ve all", "Alle verwahren", "Alle &amp;verwahren"),
        ("Move %size% to %user%", "Nach X2 kommt X1", "Nach %user% kommt %size%"),
        ('<a href="%site%">Rock</a> by %s', "X1 mag Rock", '%s mag <a href="%site%">Rock</a>'),
        ("%s's %d pages", "X1s X2 Seiten", "%ss %d Seiten"),
        ("E_xit", "Beenden", "_Beenden"),
        ("&Cut and paste", "Schnitt & Kopie", "S&chnitt && Kopie"),
        (r"We shall not\nimpose it", "Wir werden es nicht tun", r"Wir werden es\nnicht tun"),
        ('<a href="%s">Rock</a> by %s', "X1 mag Rock", '%2$s mag <a href="%1$s">Rock</a>'),
        ("Copy `%s` to %d", "Nach X2 kommt X1", "Nach %2$d kommt `%1$s`"),
        ("Send %s to http://a.org/%20d", "An X2 geht X1", "An http://a.org/%20d geht %s"),
        ('<a href="%s">All done</a>', "Ganze % fertig", '<a href="%s">Ganze %% fertig</a>'),
        (r"That\'s good", "So geht's gut", r"So geht\'s gut"),
        ("This is {0}", "Hier gibt's X1", "Hier gibt’s {0}"),
        ("Save &amp; close", "Speichern schließen", "Speichern &amp; schließen"),
        (r"Hello,\nthank you", "Hallo, vielen Dank", r"Hallo,\nvielen Dank"),
        ("Line one<br>line two", "Zeile 1 Zeile 2", "Zeile 1<br>Zeile 2"),
        ("Loading…", "Laden...", "Laden…"),
    ],
)
def test_codes_come_back_valid_whatever_the_model_does(pipeline, line, answer, expected):
    assert answered(pipeline, line, answer).text == expected


def test_a_hypothesis_that_keeps_the_order_of_arguments_is_preferred(pipeline):
    found = answered(pipeline, "%s's %d pages", "X2 Seiten von X1", "X1 mit X2 Seiten")
    assert found.text == "%s mit %d Seiten"


def test_tags_follow_the_attention_across_a_reordering(pipeline):
    engine = ScriptedEngine(pipeline, lambda text: ["Die Datei bitte nicht öffnen"])
    engine.links = {"nicht": "not", "öffnen": "open", "Die": "the", "Datei": "file", "bitte": "Do"}
    ((found,),) = translate_lines(["Do <b>not</b> <u>open</u> <i>the <s>file</s></i>"], engine)
    assert found.text == "<i>Die <s>Datei</s></i> bitte <b>nicht</b> <u>öffnen</u>"


def test_a_tag_round_a_word_never_encloses_a_comma_alone(pipeline):
    engine = ScriptedEngine(pipeline, lambda text: ["Wir freuen uns, Sie zu sehen"])
    engine.links = {",": "very", "Wir": "We", "Sie": "you", "sehen": "see"}
    ((found,),) = translate_lines(["We are <em>very</em> glad to see you"], engine)
    assert re.search(r"<em>\w+</em>", found.text)


def test_everyday_sentences_come_back_well_formed_with_words_in_their_tags():
    lines = (Path(__file__).parent / "cases/everyday-tags.en").read_text("utf-8").splitlines()
    assert len(lines) == 40

    def elements(text):
        return list(ElementTree.fromstring(f"<r>{text}</r>").iter())

    def tags(text):
        return Counter((each.tag, *each.attrib.items(), len(each)) for each in elements(text))

    for line, found in zip(lines, Translator("en-de/base").translate(lines), strict=True):
        assert tags(found) == tags(line)
        assert all(re.search(r"\w", "".join(each.itertext())) for each in elements(found))


_WORDS = st.sampled_from(
    ["red", "cat", "Runs", "here.", "NOT", "now!", "5", "%s", "%d", "{a}", "🎉", "\t"]
)
_TAGGED = st.recursive(
    _WORDS | st.sampled_from(["<x/>", "<br/>", r"\n"]),
    lambda inner: st.builds(
        lambda tag, parts, gap: f"<{tag}>{gap.join(parts)}</{tag}>",
        st.sampled_from(["b", "i", "g", "p"]),
        st.lists(inner, max_size=4),
        st.sampled_from([" ", ""]),
    ),
    max_leaves=8,
)
_NONSENSE = [
    "X1",
    "X2",
    "X3",
    "X9",
    "Hund",
    "ist",
    "%",
    "%s",
    "%d",
    "s",
    "&",
    ">",
    ".",
    "5",
    " ",
    " ",
]


@settings(max_examples=600)
@given(
    st.lists(_TAGGED, min_size=1, max_size=5).map(" ".join).filter(str.strip),
    st.lists(st.lists(st.sampled_from(_NONSENSE), max_size=9).map("".join), min_size=1, max_size=3),
    st.randoms(use_true_random=False),
)
def test_whatever_an_engine_returns_the_line_stays_valid(pipeline, line, answers, draw):
    engine = ScriptedEngine(pipeline, lambda text: draw.sample(answers, len(answers)), draw)
    ((found,),) = translate_lines([line], engine)

    def codes(text):
        return Counter(re.findall(r"<[^>]*>|\{a\}|🎉|\t|\\n", text))

    def tree(text):
        root = ElementTree.fromstring(f"<r>{text}</r>")
        return Counter(
            (parent.tag, child.tag)
            for parent in root.iter()
            for child in parent
            if child.tag in "big"
        )

    assert codes(found.text) == codes(line)
    if "<" in line:  # An XML parser is the judge of nesting.
        assert tree(found.text) == tree(line)
    assert bool(re.search("red|cat|Runs|here|NOT|now", line)) <= bool(re.search(r"\w", found.text))

    arguments = re.findall(r"(?<!\d)%([sd])", line)
    if arguments and "5%" not in line:  # And the C library is the judge of printf.
        marks = [
            f"«{at}»".encode() if kind == "s" else 7000 + at for at, kind in enumerate(arguments)
        ]
        filled = ctypes.create_string_buffer(4096)
        assert ctypes.CDLL(None).snprintf(filled, 4096, found.text.encode(), *marks) > 0
        for mark in marks:
            assert filled.value.count(mark if isinstance(mark, bytes) else b"%d" % mark) == 1


@settings(max_examples=300)
@given(st.text(st.sampled_from(list("<>/{}[]()%&$*_`\\#|:,.\"' \tabnB1\ufdd0")), max_size=30))
def test_a_segment_is_its_line_and_its_pairs_nest(line):
    segment, stack = parse_line(line), []
    assert as_text(segment.parts()) == line
    for code in segment.codes:
        if code.kind is Kind.OPEN:
            stack.append(code.pair)
        elif code.kind is Kind.CLOSE:
            assert stack.pop() == code.pair
    assert not stack


@pytest.mark.parametrize(
    "line",
    [
        "<b>" * 3000 + "deep" + "</b>" * 3000,
        "go " + "<b>a " * 1500 + "</b>" * 1500 + " now",
        "{a,select,other{" * 500 + "deep" + "}}" * 500,
    ],
    ids=["tags", "tags with words", "choices"],
)
def test_nesting_deeper_than_python_recurses(pipeline, line):
    assert re.sub(r"\s", "", copied(pipeline, line)) == re.sub(r"\s", "", line)


def test_a_wide_per_cent_sign_is_neither_removed_nor_made_into_a_code(pipeline):
    ((found,),) = translate_lines(["Say ％red"], ScriptedEngine(pipeline), checks=False)
    assert found.text == "Say ％red"
