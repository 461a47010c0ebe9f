"""Read TSV files. A quote is text in a corpus, but CSV's syntax in a spreadsheet's export."""

import re
from collections.abc import Iterator
from itertools import chain, islice, tee

from onmt_modular.errors import ModularError
from onmt_modular.formats.csv import csv_rows, declared_delimiter
from onmt_modular.formats.lines import read_lines, read_utf8
from onmt_modular.formats.table import Row, table_units
from onmt_modular.formats.units import Languages, Units
from onmt_modular.storage import StrPath

_HINT = "Each line needs a source and a target with a tab between them, not a comma or a semicolon."
_WITH_DOUBLED_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')


def read_units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield the unit in each row."""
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
    """Unquote a cell with doubled quotes.

    Such a cell comes from a spreadsheet, even if other rows were added by hand.
    """
    return cell[1:-1].replace('""', '"') if _WITH_DOUBLED_QUOTES.fullmatch(cell) else cell


def _is_quoted(path: StrPath, encoding: str) -> bool:
    """Return whether the whole file is quoted just as a CSV writer would have quoted it.

    Writers quote the cells that need it, or also those with a comma, or all that hold text.
    """
    if not any(b'"' in block for block in read_utf8(path, encoding, mark_long=True)):
        return False
    needs_quotes = False
    quotes_just_commas = True
    quotes_all_text = True
    try:
        for cell, is_quoted in _cells(path, encoding):
            if '"' in cell and not is_quoted:
                return False
            if "\t" in cell and "\n" in cell:
                return False  # a quotation opens in one row of a corpus and closes in a later one
            if '"' in cell or "\t" in cell or "\n" in cell:
                needs_quotes = True
            if is_quoted != ("," in cell):
                quotes_just_commas = False
            if quotes_all_text and not is_quoted and _is_text(cell):
                quotes_all_text = False
    except ModularError:
        return False
    return needs_quotes or quotes_just_commas or quotes_all_text


def _is_text(cell: str) -> bool:
    """Return whether a cell is neither a number nor a value such as TRUE or #N/A."""
    return not cell.isupper() and any(map(str.isalpha, cell))


def _cells(path: StrPath, encoding: str) -> Iterator[tuple[str, bool]]:
    """Yield each cell as `csv` reads it, and whether quotes stood round it."""
    parsed, written = tee(read_lines(path, encoding, mark_long=True))
    for _, cells in csv_rows(parsed, "\t", path):
        record = "\n".join(islice(written, 1 + sum(cell.count("\n") for cell in cells)))
        offset = 0
        for cell in cells:
            is_quoted = record.startswith('"', offset)
            yield cell, is_quoted
            offset += len(cell) + len("\t")
            if is_quoted:  # the two outer quotes, and the doubling of each inner one
                offset += 2 + cell.count('"')
