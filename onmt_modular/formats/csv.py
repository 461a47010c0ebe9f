"""Read CSV files, whose delimiter may be a comma, a semicolon or a tab."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.table import Row, find_layout, fits, table_units
from onmt_modular.formats.units import Languages, Units
from onmt_modular.limits import MAX_LINE_CHARACTERS
from onmt_modular.storage import StrPath

_DELIMITERS = ",;\t"
_SAMPLE_ROWS = 200
_HINT = (
    "Each line needs a source and a target with a comma or a semicolon between them, and quotes "
    "round a cell that holds one."
)


def read_units(path: StrPath, languages: Languages, encoding: str) -> Units:
    """Yield the unit in each row."""
    lines = read_lines(path, encoding, mark_long=True)
    first = next(lines, "")
    if declared := declared_delimiter(first):
        # An empty line in its place keeps the line numbers right.
        rows = csv_rows(chain([""], lines), declared, path)
    else:
        rows = csv_rows(chain([first], lines), _detect_delimiter(path, languages, encoding), path)
    return table_units(rows, languages, path, _HINT)


def is_one_column(path: StrPath, encoding: str) -> bool:
    """Return whether most lines have no delimiter, as in a list of terms."""
    lines = list(filter(None, islice(read_lines(path, encoding), _SAMPLE_ROWS)))
    return sum(set(line).isdisjoint(_DELIMITERS) for line in lines) > len(lines) / 2


def declared_delimiter(line: str) -> str | None:
    """Return the delimiter that Excel's first line `sep=;` names."""
    declared = re.fullmatch(r'"?sep=([^"\r])"?[,;\t]*', line, re.IGNORECASE)
    return declared[1] if declared else None


def csv_rows(lines: Iterable[str], delimiter: str, path: StrPath) -> Iterator[Row]:
    """Parse lines with Python's `csv`, and yield each row with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=delimiter in ",;",
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ModularError(
            f"{path}, line {number}: {error}. A cell that starts with a quote must end with one, "
            "and double those inside it."
        ) from None


def _detect_delimiter(path: StrPath, languages: Languages, encoding: str) -> str:
    """Return the one delimiter under which the file starts with a header, or has two columns."""
    fitting = []
    split_rows = dict.fromkeys(_DELIMITERS, 0)  # how many rows each delimiter splits
    for delimiter in _DELIMITERS:
        rows: list[Row] = []
        with suppress(ModularError):  # the real pass reports it
            for row in islice(csv_rows(read_lines(path, encoding), delimiter, path), _SAMPLE_ROWS):
                rows.append(row)
                if len(row[1]) > 1:
                    split_rows[delimiter] += 1
            layout, body = find_layout(rows, languages, path)
            if layout.has_header:
                return delimiter
            if split_rows[delimiter] and all(fits(cells, layout) for _, cells in body):
                fitting.append(delimiter)
    if len(fitting) > 1:
        raise ModularError(
            f"{path} has two columns whether {fitting[0]!r} or {fitting[1]!r} parts them. Add a "
            f"first line that names their languages, or the line sep={fitting[1]}"
        )
    return fitting[0] if fitting else max(split_rows, key=split_rows.__getitem__)
