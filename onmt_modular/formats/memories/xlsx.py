"""Excel's workbooks, read by openpyxl."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories.sides import OtherLanguagesError, completed
from onmt_modular.formats.memories.table import Row, find_layout, table_units
from onmt_modular.formats.memories.units import Languages, Skip, Units
from onmt_modular.limits import MAX_SHEET_ROWS, check_zip
from onmt_modular.storage import StrPath

_HINT = "Each row needs a source and a target, side by side."


def units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield the rows of the visible sheets. If some have a header, the others are notes."""
    try:
        check_zip(path)
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield from _sheets_units(sheets, languages, path)
    except ModularError:
        raise
    except Exception as error:  # openpyxl passes on those of zipfile and of the XML parser
        if reason := getattr(error, "strerror", None):
            raise ModularError(f"{path}: {reason}.") from None
        raise ModularError(
            f"{path} is no readable XLSX workbook ({' '.join(str(error).split())}). "
            "Is it damaged, or does it need a password?"
        ) from None


def _sheets_units(sheets: list[Any], wanted: Languages, path: StrPath) -> Units:
    places = {sheet: f"{path}, sheet '{sheet.title}'" for sheet in sheets}
    headed, plain, mismatches, languages = [], [], [], wanted
    for sheet, place in places.items():
        try:
            layout, body = find_layout(_rows(sheet, place), languages, place)
        except OtherLanguagesError as error:
            mismatches.append(error)
            continue
        if layout.has_header:
            headed.append(sheet)
            languages = completed(languages, layout.languages)
        elif next(body, None):
            plain.append(sheet)
    if mismatches and not (headed and all(wanted)):
        raise mismatches[0]
    yield from [Skip.OTHER_LANGUAGE] * len(mismatches)
    yield from [Skip.NO_HEADER] * len(plain if headed else ())
    for sheet in headed or plain:
        yield from table_units(_rows(sheet, places[sheet]), languages, places[sheet], _HINT)


def _rows(sheet: Any, place: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    width = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise ModularError(f"{place} has over {MAX_SHEET_ROWS:,} rows.")
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:  # a sheet leaves out the empty cells at a row's end
            width = max(width, len(cells))
            yield number, cells + [""] * (width - len(cells))


def _text(cell: Any) -> str:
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
