"""Tab-separated text. In a corpus a quote is text; in a spreadsheet's file it is CSV's syntax."""

import re
from collections.abc import Iterator
from itertools import chain, islice, tee

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import read_lines, read_utf8
from onmt_modular.formats.memories.csv import csv_rows, declared_delimiter
from onmt_modular.formats.memories.table import Row, table_units
from onmt_modular.formats.memories.units import Languages, Units
from onmt_modular.storage import StrPath

_HINT = "Each line needs a source and a target with a tab between them, not a comma or a semicolon."
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')


def units(path: StrPath, languages: Languages, encoding: str) -> Units:
    lines = read_lines(path, encoding, mark_long=True)
    first = next(lines, "")
    lines = chain(["" if declared_delimiter(first) else first], lines)
    rows = csv_rows(lines, "\t", path) if _is_quoted(path, encoding) else _plain_rows(lines)
    return table_units(rows, languages, path, _HINT)


def _plain_rows(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        cells = line.split("\t")
        yield number, list(map(_unquoted, cells)) if '""' in line else cells


def _unquoted(cell: str) -> str:
    """A cell with doubled quotes is a spreadsheet's, even if other rows were added by hand."""
    return cell[1:-1].replace('""', '"') if _WITH_DOUBLED_QUOTES.fullmatch(cell) else cell


def _is_quoted(path: StrPath, encoding: str) -> bool:
    """Return whether the whole file is quoted just as a CSV writer would have quoted it.

    Writers quote the cells that need it, or also those with a comma, or all that hold text.
    """
    if not any(b'"' in block for block in read_utf8(path, encoding, mark_long=True)):
        return False
    is_needed, for_commas, for_text = False, True, True
    try:
        for cell, is_quoted in _cells(path, encoding):
            # The second is a quotation that opens in one row of a corpus and closes in a later one.
            if ('"' in cell and not is_quoted) or ("\t" in cell and "\n" in cell):
                return False
            is_needed = is_needed or '"' in cell or "\t" in cell or "\n" in cell
            for_commas = for_commas and is_quoted == ("," in cell)
            for_text = for_text and (is_quoted or cell.isupper() or not any(map(str.isalpha, cell)))
    except ModularError:
        return False
    return is_needed or for_commas or for_text


def _cells(path: StrPath, encoding: str) -> Iterator[tuple[str, bool]]:
    """Yield each cell as `csv` reads it, and whether quotes stood round it."""
    parsed, written = tee(read_lines(path, encoding, mark_long=True))
    for _, cells in csv_rows(parsed, "\t", path):
        record = "\n".join(islice(written, 1 + sum(cell.count("\n") for cell in cells)))
        at = 0
        for cell in cells:
            is_quoted = record.startswith('"', at)
            yield cell, is_quoted
            at += len(cell) + 1 + (cell.count('"') + 2 if is_quoted else 0)
