"""Read Excel workbooks with openpyxl."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from onmt_modular.errors import ModularError
from onmt_modular.formats.direction import OtherLanguagesError, fill_in_languages
from onmt_modular.formats.table import Row, find_layout, table_units
from onmt_modular.formats.units import Languages, Skip, Units
from onmt_modular.limits import MAX_SHEET_ROWS, check_zip
from onmt_modular.storage import StrPath

_HINT = "Each row needs a source and a target, side by side."


def read_units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield the rows of the visible sheets. If some have a header, the others are notes."""
    try:
        check_zip(path)
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield from _workbook_units(sheets, languages, path)
    except ModularError:
        raise
    except Exception as error:  # openpyxl passes on those of zipfile and of the XML parser
        if reason := getattr(error, "strerror", None):
            raise ModularError(f"{path}: {reason}.") from None
        raise ModularError(
            f"{path} is no readable XLSX workbook ({' '.join(str(error).split())}). "
            "Is it damaged, or does it need a password?"
        ) from None


def _workbook_units(sheets: list[Any], wanted: Languages, path: StrPath) -> Units:
    places = {sheet: f"{path}, sheet '{sheet.title}'" for sheet in sheets}
    with_header = []
    without_header = []
    mismatches = []
    languages = wanted
    for sheet, place in places.items():
        try:
            layout, body = find_layout(_rows(sheet, place), languages, place)
        except OtherLanguagesError as error:
            mismatches.append(error)
            continue
        if layout.has_header:
            with_header.append(sheet)
            languages = fill_in_languages(languages, layout.languages)
        elif next(body, None):
            without_header.append(sheet)
    if mismatches and not (with_header and all(wanted)):
        raise mismatches[0]
    yield from [Skip.OTHER_LANGUAGE] * len(mismatches)
    if with_header:
        yield from [Skip.NO_HEADER] * len(without_header)
    for sheet in with_header or without_header:
        yield from table_units(_rows(sheet, places[sheet]), languages, places[sheet], _HINT)


def _rows(sheet: Any, place: str) -> Iterator[Row]:
    """Yield the rows that are not empty, each padded to the widest one so far."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    width = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise ModularError(f"{place} has over {MAX_SHEET_ROWS:,} rows.")
        cells = [_cell_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:  # a sheet leaves out the empty cells at a row's end
            width = max(width, len(cells))
            yield number, cells + [""] * (width - len(cells))


def _cell_text(cell: Any) -> str:
    """Return a cell's value as text, much as Excel shows it."""
    value = cell.value
    if value is None or cell.data_type == "e":  # an error such as #N/A is no translation
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        return f"{100 * value:.15g}%" if "%" in cell.number_format else f"{value:.15g}"
    return unescape(str(value)).replace("\0", "").encode(errors="replace").decode()
