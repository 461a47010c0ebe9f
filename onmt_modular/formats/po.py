"""Read gettext's PO catalogs with polib."""

import codecs
import gettext
import re
from collections.abc import Iterator
from contextlib import suppress

import polib

from onmt_modular.errors import ModularError
from onmt_modular.formats.direction import is_reversed
from onmt_modular.formats.lines import byte_blocks, read_lines
from onmt_modular.formats.units import UNKNOWN, Languages, Skip, Unit, Units
from onmt_modular.storage import StrPath
from onmt_modular.text.language_tags import GETTEXT_SCRIPTS
from onmt_modular.text.languages import language_in

_LINES_AT_ONCE = 5000
# This number takes the usual plural, even in languages with a form for 0, 2 or millions.
_ORDINARY_COUNT = 5

_CHARSET = re.compile(rb'^[^#\n]*Content-Type:[^"\\]*charset=([\w.:-]+)', re.MULTILINE | re.I)
_TOKEN = re.compile(
    r"""\s*(?:(?P<keyword>msgid_plural|msgid|msgctxt|msgstr(?:\s*\[\s*\d\s*\])?)\s*)?
    (?P<string>"(?:[^"\\]++|\\.)*+")?""",
    re.VERBOSE,
)
_PLAIN_STATEMENT = re.compile(r'(?:msgid |msgstr )?"[^"\\]*"')  # most lines, so a short cut
_ESCAPE = re.compile(r"(?P<bytes>(?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{2}|\\a)+)|\\.")


def read_units(
    path: StrPath, languages: Languages, encoding: str, stated: Languages | None = None
) -> Units:
    """Yield each entry; a plural gives a second pair. `stated` overrides the header."""
    plurals = None
    for catalog in _catalog_parts(path, encoding, _LINES_AT_ONCE):
        if plurals is None:
            plurals = _PluralRule(_header(catalog).get("plural-forms", ""))
            stated = stated or _header_languages(catalog)
            swap = is_reversed(stated, languages, path)
        assert stated is not None
        for entry in catalog:
            for pair in _entry_pairs(entry, plurals):
                if isinstance(pair, Skip):
                    yield pair
                else:
                    unit = Unit(pair[0], pair[1], stated)
                    yield unit.reversed() if swap else unit


def stated_languages(path: StrPath, encoding: str) -> Languages:
    """Return the languages in the header, without parsing the entries."""
    catalog = next(_catalog_parts(path, encoding, lines_at_once=1), None)
    return UNKNOWN if catalog is None else _header_languages(catalog)


def locale_code(name: str, is_certain: bool = False) -> str | None:
    """Return the code for de_DE.UTF-8, sr@latin or German, and None for another word.

    With `is_certain`, the name is known to be a locale, so any well-formed code is accepted.
    """
    locale, _, modifier = name.strip().partition("@")
    code = locale.partition(".")[0].replace("_", "-")
    if not (is_certain and re.fullmatch(r"[a-z]{2,3}(-\w+)*", code)):
        code = language_in(code) or ""
    return "-".join(filter(None, [code, GETTEXT_SCRIPTS.get(modifier, modifier)])) if code else None


def _header(catalog: polib.POFile) -> dict[str, str]:
    return {key.strip().lower(): value for key, value in catalog.metadata.items()}


def _header_languages(catalog: polib.POFile) -> Languages:
    header = _header(catalog)
    source, target = (
        locale_code(header.get(key, ""), is_certain=True)
        for key in ("x-source-language", "language")
    )
    # Qt's tools write the C locale, or the target language again, when they know no source.
    return None if source == target else source, target


class _PluralRule:
    """The header's rule for which forms translate the singular and the plural msgid."""

    def __init__(self, plural_forms: str) -> None:
        self._count = 0
        self._indexes: tuple[int, int] | None = None
        count = re.search(r"nplurals\s*=\s*(\d{1,2})", plural_forms)
        formula = re.search(r"\bplural\s*=([^;]+)", plural_forms)
        if count and formula:
            with suppress(ValueError, SyntaxError, ZeroDivisionError):
                index_for = gettext.c2py(formula[1])
                self._indexes = (index_for(1), index_for(_ORDINARY_COUNT))
                self._count = int(count[1])

    def forms(self, written: dict[int, str]) -> tuple[str, str] | None:
        """Return the singular and the plural translation, or None if no rule tells them apart."""
        if self._indexes is None:
            return (written.get(0, ""), written.get(1, "")) if len(written) <= 2 else None
        singular, plural = (written.get(index, "") for index in self._indexes)
        # Translation platforms add a form for millions and leave the header as it was. They
        # follow CLDR's order, in which the ordinary plural comes last.
        if len(written) > self._count:
            plural = written[max(written)] or plural
        return singular, plural


def _entry_pairs(entry: polib.POEntry, plurals: _PluralRule) -> Iterator[tuple[str, str] | Skip]:
    if entry.obsolete:
        yield Skip.OBSOLETE
    elif not entry.msgid or not (entry.msgstr or any(entry.msgstr_plural.values())):
        yield Skip.UNTRANSLATED
    elif entry.fuzzy:
        yield Skip.DRAFT
    elif not entry.msgstr_plural:
        yield entry.msgid, entry.msgstr
    elif forms := plurals.forms(entry.msgstr_plural):
        for pair in zip((entry.msgid, entry.msgid_plural), forms, strict=True):
            yield pair if all(pair) else Skip.UNTRANSLATED
    else:
        yield Skip.NO_PLURAL_RULE


def _catalog_parts(path: StrPath, encoding: str, lines_at_once: int) -> Iterator[polib.POFile]:
    """Parse a file in parts that are cut between entries, since polib holds all that it reads."""
    part: list[tuple[int, str]] = []
    is_complete = False
    for number, line in _statements(path, _charset(path) or encoding):
        starts_entry = is_complete and line.startswith(("#", "msgctxt ", "msgid "))
        if starts_entry and len(part) >= lines_at_once:
            yield _parse(part, path)
            part = []
        part.append((number, line))
        if not line.startswith('"'):
            is_complete = line.startswith(("msgstr", "#~ msgstr"))
    if part:
        yield _parse(part, path)


def _charset(path: StrPath) -> str | None:
    """Return the header's charset, or None if it names none that the file can be in."""
    start = next(byte_blocks(path), b"")
    declared = _CHARSET.search(start)
    try:
        name = codecs.lookup(declared[1].decode()).name if declared else "ascii"
        "".encode(name)  # raises for a codec such as zlib
    except LookupError:  # a template says CHARSET
        return None
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return None if name in ("ascii", "utf-8") else name
    if name == "ascii":
        return None
    # An editor that saves as UTF-8 leaves the header as it was.
    return name if start.isascii() else "utf-8"


def _statements(path: StrPath, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines laid out as polib needs them, with one keyword or string each.

    gettext is freer about comments, spacing and escapes. Of the comments, only flags matter here.
    """
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.strip()
        if _PLAIN_STATEMENT.fullmatch(line):
            yield number, line
            continue
        if not line or line.startswith(("#:", "#.", "# ")):
            continue
        offset = 0
        while offset < len(line) and line[offset] != "#":
            token = _TOKEN.match(line, offset)
            if not token or token.end() == offset:
                raise _invalid(path, number)
            string = _decode_escapes(token["string"] or '""', encoding)
            if token["keyword"]:
                yield number, f"{''.join(token['keyword'].split())} {string}"
            elif token["string"]:
                yield number, string
            offset = token.end()
        if line.startswith(("#,", "#="), offset) and "fuzzy" in re.split(r"[\s,=]+", line[offset:]):
            yield number, "#, fuzzy"
        elif re.match(r"#~\s*msgid\b", line):
            yield number, '#~ msgid "obsolete"'
            yield number, '#~ msgstr ""'


def _decode_escapes(string: str, encoding: str) -> str:
    """Decode the octal and hexadecimal escapes, which polib would leave in the text."""

    def decoded(escape: re.Match[str]) -> str:
        if not escape["bytes"]:
            return escape[0]
        raw = codecs.decode(escape["bytes"], "unicode_escape").encode("latin-1", "replace")
        return polib.escape(raw.decode(encoding, "replace").replace("\0", ""))

    return _ESCAPE.sub(decoded, string) if "\\" in string else string


def _parse(part: list[tuple[int, str]], path: StrPath) -> polib.POFile:
    # polib.pofile would split a text at U+2028 too, and leave a cycle that holds the whole part.
    parser = polib._POFileParser("")
    # polib accepts an unfinished last entry, and loses one before a comment, unless more follows.
    parser.fhandle = [*(line for _, line in part), 'msgid "end"', 'msgstr ""']
    try:
        catalog = parser.parse()
    except OSError:
        raise _invalid(path, part[min(parser.current_line, len(part)) - 1][0]) from None
    parser.transitions.clear()
    catalog.pop()
    return catalog


def _invalid(path: StrPath, number: int) -> ModularError:
    return ModularError(f"{path} is not a valid PO file: line {number} breaks its syntax.")
