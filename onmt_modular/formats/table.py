"""Read a table's rows as units: two columns, or any number under a header that names them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from onmt_modular.errors import ModularError
from onmt_modular.formats.direction import OtherLanguagesError, best_language_match, is_reversed
from onmt_modular.formats.lines import TOO_LONG
from onmt_modular.formats.units import UNKNOWN, Languages, Unit, Units
from onmt_modular.text.languages import language_in

Row = tuple[int, list[str]]  # with the number of its first line

_SIDE_WORDS = (
    {"source", "src", "original", "quelle", "quelltext", "ausgangstext", "origen"},
    {"target", "tgt", "trg", "translation", "ziel", "zieltext", "übersetzung"}
    | {"cible", "traduction", "traducción"},
)
_FILLER_WORDS = {"text", "texte", "texto", "segment", "string", "sentence", "term", "language"}
_HEADER_LANGUAGES = ("de", "fr", "es")  # a header may be in these, in English or in a wanted one
# Beside two languages, these are not Indonesian and Norwegian.
_ROW_NUMBER_HEADINGS = ("id", "no")
_LANGUAGE_CODE = re.compile(r"[a-zA-Z]{2}([-_]\w{2,4})*")
_MAX_HEADING_WORDS = 4
_MAX_TITLE_ROWS = 20
_MAX_CODE_LETTERS = 3


@dataclass(frozen=True)
class Layout:
    """Where a table holds its source and its target."""

    columns: tuple[int, int]  # of the source and the target
    width: int
    languages: Languages = UNKNOWN
    has_header: bool = True


def table_units(rows: Iterable[Row], languages: Languages, place: object, hint: str) -> Units:
    """Yield the pair in each row. `hint` says how this format separates its cells."""
    layout, body = find_layout(rows, languages, place)
    source, target = layout.columns
    for number, cells in body:
        if len(cells) == layout.width or fits(cells, layout):
            yield Unit(cells[source], cells[target], layout.languages)
        elif cells == [TOO_LONG]:
            yield Unit(TOO_LONG, TOO_LONG, layout.languages)
        else:
            raise ModularError(
                f"{place}, line {number}: {len(cells)} column(s), not {layout.width}. {hint} "
                "More columns need a first line that names their languages."
            )


def fits(cells: list[str], layout: Layout) -> bool:
    """Return whether a row has both sides, and no text beyond the table's width."""
    return len(cells) > max(layout.columns) and not any(map(str.strip, cells[layout.width :]))


def find_layout(
    rows: Iterable[Row], languages: Languages, place: object
) -> tuple[Layout, Iterator[Row]]:
    """Return the layout, and the rows below the title and the header that are not blank."""
    body = (row for row in rows if "".join(row[1]).strip())
    top = list(islice(body, _MAX_TITLE_ROWS))
    # A row with just one filled cell is a title.
    candidates = [index for index, (_, cells) in enumerate(top) if len(_filled_columns(cells)) > 1]
    for index in candidates:
        number, cells = top[index]
        if index == candidates[0]:
            layout = _parse_header(cells, languages, place)
        else:
            follows_blank_row = top[index - 1][0] < number - 1
            layout = _header_below_notes(cells, languages, follows_blank_row)
        if layout:
            return layout, chain(top[index + 1 :], body)

    start = candidates[0] if candidates else 0
    filled = _filled_columns(top[start][1]) if candidates else []
    first = filled[0] if len(filled) == 2 else 0  # a sheet may start further right
    # A title has the table's width. Without a header, a shorter row is a broken pair.
    broken = [row for row in top[:start] if len(row[1]) < 2]
    layout = Layout((first, first + 1), first + 2, has_header=False)
    return layout, chain(broken, top[start:], body)


def _filled_columns(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if cell.strip()]


def _header_below_notes(
    cells: list[str], wanted: Languages, follows_blank_row: bool
) -> Layout | None:
    """Parse a header that is not the table's first full row.

    A row with "English" and "Deutsch" may be an ordinary pair, so such a header needs language
    codes or a blank row above it.
    """
    has_codes = sum(bool(_LANGUAGE_CODE.fullmatch(cell.strip())) for cell in cells) > 1
    if follows_blank_row or (has_codes and any(wanted)):
        with suppress(ModularError):
            return _parse_header(cells, wanted, "")
    return None


def _parse_header(cells: list[str], wanted: Languages, place: object) -> Layout | None:
    """Return the layout that a row's headings give, or None if the row is no header."""
    codes = {
        column: code
        for column, cell in enumerate(cells)
        if (code := _heading_language(cell, wanted))
    }
    sides = [
        next(
            (
                column
                for column, cell in enumerate(cells)
                if _names_side(cell, side, column in codes)
            ),
            None,
        )
        for side in (0, 1)
    ]
    if len(codes) > 2 or None not in sides:
        codes = {
            column: code
            for column, code in codes.items()
            if cells[column].strip().lower() not in _ROW_NUMBER_HEADINGS or code.lower() in wanted
        }
    source, target = sides
    if source is None or target is None:
        others = [column for column in codes if column not in sides]
        if len(set(codes.values())) > 1:
            source, target = _language_columns(codes, wanted, place)
        elif len(others) == 1 and sides != [None, None]:  # such as Source and German
            source, target = (others[0] if side is None else side for side in sides)
        else:
            return None
    stated = (codes.get(source), codes.get(target))
    if is_reversed(stated, wanted, place):
        return Layout((target, source), len(cells), stated[::-1])
    return Layout((source, target), len(cells), stated)


def _language_columns(codes: dict[int, str], wanted: Languages, place: object) -> tuple[int, int]:
    """Return the columns of the source and the target language, given each column's code."""
    present = list(codes.values())
    chosen: list[str | None] = [*present]
    if len(present) > 2 or all(wanted):
        chosen = [best_language_match(code, present, place) if code else None for code in wanted]
    if None in chosen or chosen[0] == chosen[1]:
        error = OtherLanguagesError if all(wanted) else ModularError
        asked = f", but {wanted[0]} to {wanted[1]} is wanted" if all(wanted) else ""
        raise error(
            f"{place} has {', '.join(present)}{asked}. "
            "Set `src_lang` and `tgt_lang` to two of them."
        )
    for code in filter(None, chosen):
        if present.count(code) > 1:
            raise ModularError(f"{place} has two columns of {code}. Head each with its own code.")
    columns = {code: column for column, code in codes.items()}
    return columns[str(chosen[0])], columns[str(chosen[1])]


def _names_side(heading: str, side: int, has_language: bool) -> bool:
    """Return whether a heading such as "Source text" names the source (0) or the target (1)."""
    words = set(_words(heading.casefold())) - _FILLER_WORDS
    return bool(words & _SIDE_WORDS[side]) and (has_language or len(words) == 1)


def _heading_language(heading: str, wanted: Languages) -> str | None:
    """Return the language in headings such as de-AT, German, German text or Source (de)."""
    written_in = [*filter(None, wanted), *_HEADER_LANGUAGES]
    heading = heading.strip(' "')
    words = _words(heading)
    if len(words) > _MAX_HEADING_WORDS:
        return None
    generic = _FILLER_WORDS.union(*_SIDE_WORDS)
    specific = [word for word in words if word.casefold() not in generic]
    candidates = [heading, "-".join(specific)]
    if len(words) > 1:
        # Inside a phrase only names count, since codes such as it and es are words too.
        names = [word for word in specific if len(word) > _MAX_CODE_LETTERS]
        # German inflects the name, as in "Deutscher Text".
        candidates += [*names, *(name.removesuffix("er") for name in names)]
    return next(filter(None, (language_in(each, written_in) for each in candidates)), None)


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", heading)
