"""Count the memory files that are read, refused and misread, against independent readers.

The readers are GNU msgfmt with Python's gettext for PO, and translate-toolkit for TMX and XLIFF.
PLACES are files or folders.
"""

import gettext
import gzip
import io
import logging
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from lxml import etree
from translate.storage import tmx, xliff, xliff2

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair, read_pairs
from onmt_modular.formats.memories import pair_files

Languages = tuple[str | None, str | None]

_ENDING = re.compile(r"\.(po|tmx|xlf|\w*xliff)(\.gz)?$")
_CODES = ("bpt", "ept", "it", "ut", "ph", "x", "sub")
_UNFINISHED = re.compile("new|initial|needs-")
_SMALL_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "0123456789" * 2)
_ORDINARY_COUNT = 5


class NoOracleError(Exception):
    """The independent reader refuses the file."""


def verdict(path: Path) -> str:
    """Return read, refused or misread; or else what we do with a file that the oracle refuses."""
    try:
        languages, expected = oracle(path)
    except NoOracleError:
        languages, expected = (None, None), None
    try:
        found = list(read_pairs(*pair_files(path, None, languages)))
    except ModularError as error:
        if expected == [] and "no translated segment" in str(error):
            return "empty, and said so"
        return "refused by both" if expected is None else "refused"
    if expected is None:
        return "read, though the oracle refuses it"
    is_same = _same_entries if path.suffix == ".po" else _same_words
    return "read" if is_same(found, expected) else "misread"


def oracle(path: Path) -> tuple[Languages, list[Pair]]:
    """Return a file's languages and pairs, as the independent reader finds them."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if path.suffix == ".po":
        return (None, None), list(_catalog_pairs(content))
    try:
        return _tmx_pairs(content) if ".tmx" in path.suffixes else _xliff_pairs(content)
    except etree.XMLSyntaxError as error:
        raise NoOracleError from error


def _catalog_pairs(content: bytes) -> Iterator[Pair]:
    """Compile a catalog with msgfmt, which leaves out fuzzy, obsolete and untranslated entries."""
    # It would store messages with C's <PRIu64> in a table that Python's gettext does not read.
    content = re.sub(rb"(?m)^(#,.*)\bc-format", rb"\1no-c-format", content)
    compiled = subprocess.run(["msgfmt", "-o", "-", "-"], input=content, capture_output=True)
    if compiled.returncode:
        raise NoOracleError
    if not compiled.stdout:
        return
    charset = re.search(rb"charset=([\w-]+)", compiled.stdout)
    encoding = charset[1].decode() if charset and charset[1] != b"CHARSET" else "utf-8"
    try:  # a catalog that was converted to UTF-8 may still name its old charset
        messages = dict(_mo_messages(compiled.stdout, "utf-8"))
    except UnicodeDecodeError:
        messages = dict(_mo_messages(compiled.stdout, encoding))
    header = messages.pop("", "")
    rule = re.search(r"nplurals\s*=\s*(\d+)\s*;\s*plural\s*=([^;\n]+)", header)
    count, index_for = (int(rule[1]), gettext.c2py(rule[2])) if rule else (2, lambda n: n != 1)
    for key, translation in messages.items():
        sources, forms = key.split("\x04")[-1].split("\0"), translation.split("\0")
        if len(sources) > 1:
            # Forms beyond the header's count are CLDR's, whose ordinary plural is the last.
            plural = -1 if len(forms) > count and forms[-1] else index_for(_ORDINARY_COUNT)
            forms = [forms[at] if at < len(forms) else "" for at in (index_for(1), plural)]
        yield from filter(all, zip(sources, forms, strict=True))


def _mo_messages(compiled: bytes, encoding: str) -> Iterator[Pair]:
    """Parse a compiled catalog. Python's own reader would drop the plural msgids."""

    def number(at: int) -> int:
        return int.from_bytes(compiled[at : at + 4], sys.byteorder)

    def string(at: int) -> str:
        return compiled[number(at + 4) : number(at + 4) + number(at)].decode(encoding)

    for index in range(number(8)):
        yield string(number(12) + 8 * index), string(number(16) + 8 * index)


def _tmx_pairs(content: bytes) -> tuple[Languages, list[Pair]]:
    """Take the two commonest language codes of the file."""
    units = []
    for unit in tmx.tmxfile(io.BytesIO(content)).units:
        variants = reversed(unit.getlanguageNodes())
        units.append({_language(each): _text(each.find("{*}seg")) for each in variants})
    common = Counter(code for unit in units for code in sorted(unit)).most_common(2)
    if len(common) < 2:
        return (None, None), []
    source, target = (code for code, _ in common)
    pairs = [(_variant(unit, source), _variant(unit, target)) for unit in units]
    return (source, target), [pair for pair in pairs if all(map(str.strip, pair))]


def _variant(unit: dict[str, str], wanted: str) -> str:
    regional = (text for code, text in unit.items() if code.startswith(f"{wanted}-"))
    return unit.get(wanted) or next(regional, "")


def _language(variant: Any) -> str:
    return next(value.lower() for key, value in variant.items() if key.endswith("lang"))


def _xliff_pairs(content: bytes) -> tuple[Languages, list[Pair]]:
    is_version_2 = b"xliff:document:2" in content
    store: Any = (xliff2.Xliff2File if is_version_2 else xliff.xlifffile)(io.BytesIO(content))
    pairs = []
    for element in (unit.xmlelement for unit in store.units):
        for container in element.findall("{*}segment") or [element]:
            source, target = container.find("{*}source"), container.find("{*}target")
            if target is None or container.xpath(
                "ancestor-or-self::*[@translate][1]/@translate='no'"
            ):
                continue
            state = container.get("state") or target.get("state", "")
            if _UNFINISHED.match(state) or container.get("{MQXliff}status") == "NotStarted":
                continue
            marks = target.findall(".//{*}mrk[@mtype='seg']")
            if not marks:
                pairs.append((_text(source), _text(target)))
            for mark in marks:
                key = mark.get("mid")
                if container.find(f".//{{*}}seg[@id='{key}'][@conf='Draft']") is None:
                    sentence = container.find(f"{{*}}seg-source//{{*}}mrk[@mid='{key}']")
                    pairs.append((_text(sentence), _text(mark)))
    return (None, None), [pair for pair in pairs if all(map(str.strip, pair))]


def _text(element: Any) -> str:
    """Return the text outside the native codes, with NUL where a placeholder stands."""
    parts = [element.text or ""]
    for child in element.iterchildren("{*}*"):
        name = etree.QName(child).localname
        if name in ("ph", "x"):
            parts.append("\0")
        elif name not in _CODES:
            parts.append(_text(child))
        parts.append(child.tail or "")
    text = "".join(parts)
    return text if text.replace("\0", "").strip() else ""


def _same_entries(found: list[Pair], expected: list[Pair]) -> bool:
    """Compare in any order, since a compiled catalog is sorted."""
    lines = (tuple(re.sub("\r\n|[\r\n]", " ", text) for text in pair) for pair in expected)
    return Counter(found) == Counter(lines)


def _same_words(found: list[Pair], expected: list[Pair]) -> bool:
    """Compare in order and without white space. A placeholder may leave a code without markup."""

    def matches(ours: str, theirs: str) -> bool:
        ours, theirs = ("".join(text.translate(_SMALL_DIGITS).split()) for text in (ours, theirs))
        return bool(re.fullmatch('[^<>"]*'.join(map(re.escape, theirs.split("\0"))), ours))

    return len(found) == len(expected) and all(
        all(map(matches, ours, theirs)) for ours, theirs in zip(found, expected, strict=True)
    )


def memory_files(place: Path) -> list[Path]:
    files = sorted(place.rglob("*")) if place.is_dir() else [place]
    return [file for file in files if _ENDING.search(file.name)]


@click.command(help=__doc__)
@click.argument("places", type=Path, nargs=-1)
def main(places: tuple[Path, ...]) -> None:
    logging.disable(logging.WARNING)
    for place in places:
        verdicts = {file: verdict(file) for file in memory_files(place)}
        print(f"{place}: {len(verdicts)} files, {dict(Counter(verdicts.values()))}")
        for file, found in verdicts.items():
            if found not in ("read", "empty, and said so"):
                print(f"  {found}: {file}", file=sys.stderr)


if __name__ == "__main__":
    main()
