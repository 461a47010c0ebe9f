"""The review report: a table with a row for each segment, or a page with the worst first."""

import csv
import html
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import LineWriter, line_writer
from onmt_modular.storage import StrPath
from onmt_modular.text.checks import severity
from onmt_modular.translation.review import Review

AddRows = Callable[[Iterable[tuple[int, Review]]], None]  # Each review comes with its line number.

_COLUMNS = ("line", "source", "translation", "model", "score", "flags", "match")
_STARTS_A_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# Any place but between two letters or two digits, so that the 5 of 5mg is highlighted.
_EDGE = r"(?!(?<=[^\W\d])[^\W\d]|(?<=\d)\d)"
_PAGE_ROWS = "<!-- rows -->"


@dataclass
class Summary:
    """How many segments a file had, and how many of them a person should check."""

    segments: int = 0
    flagged: int = 0

    def add(self, reviews: Iterable[Review]) -> None:
        for review in reviews:
            self.segments += bool(review.translation)
            self.flagged += bool(review.problems)

    def __str__(self) -> str:
        return f"{self.flagged:,} of {self.segments:,} segments flagged."


@contextmanager
def report_writer(path: StrPath) -> Iterator[AddRows]:
    """Yield a function that adds rows. The report appears only when it is complete."""
    writers = {".tsv": _table, ".html": _page, ".htm": _page}
    if (ending := Path(path).suffix.lower()) not in writers:
        raise ModularError(f"The report {path} must end in .tsv or .html.")
    with line_writer(path) as output, writers[ending](output) as add_rows:
        yield add_rows


@contextmanager
def _table(output: LineWriter) -> Iterator[AddRows]:
    def add_rows(rows: Iterable[tuple[int, Review]]) -> None:
        output.write(_table_row(number, review) for number, review in rows)

    output.write(["\ufeff" + "\t".join(_COLUMNS)])  # Excel needs the mark to read UTF-8.
    yield add_rows


def _table_row(number: int, review: Review) -> str:
    texts = review.source, review.translation, review.model
    cells = [
        number,
        *map(_as_text, texts),
        review.score,
        _as_text("; ".join(review.flags)),
        review.match,
    ]
    row = io.StringIO()
    csv.writer(row, csv.excel_tab).writerow(cells)
    return row.getvalue().removesuffix("\r\n")


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _STARTS_A_FORMULA.match(cell) else cell


@contextmanager
def _page(output: LineWriter) -> Iterator[AddRows]:
    """The rows wait in a temporary file, and only their places are sorted in memory."""
    places: list[tuple[int, float, int]] = []
    summary = Summary()
    with tempfile.TemporaryFile() as waiting:

        def add_rows(rows: Iterable[tuple[int, Review]]) -> None:
            for number, review in rows:
                summary.add([review])
                if review.translation:
                    places.append((-severity(review.problems), review.score, waiting.tell()))
                    waiting.write(f"{_page_row(number, review)}\n".encode())

        yield add_rows
        template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        head, tail = template.replace("{summary}", str(summary)).split(_PAGE_ROWS)
        output.write([head.rstrip()])
        for *_, place in sorted(places):
            waiting.seek(place)
            output.write([waiting.readline().decode().removesuffix("\n")])
        output.write([tail.strip()])


def _page_row(number: int, review: Review) -> str:
    source = _marked(review.source, [problem.in_source for problem in review.problems])
    translation = _marked(
        review.translation, [problem.in_translation for problem in review.problems]
    )
    flags = "".join(f"<li>{html.escape(flag)}</li>" for flag in review.flags)
    return (
        f'<tr class="{"flagged" if flags else "passed"}"><td>{number}</td>'
        f'<td dir="auto">{source}</td><td dir="auto">{translation}</td><td><ul>{flags}</ul></td>'
        f"<td>{review.score:.0f}</td><td>{html.escape(review.model)}</td></tr>"
    )


def _marked(text: str, fragments: list[str]) -> str:
    """Return text as HTML, with the words that show a problem highlighted."""
    wanted = "|".join(re.escape(fragment) for fragment in dict.fromkeys(fragments) if fragment)
    parts = re.split(f"(?i){_EDGE}({wanted}){_EDGE}", text) if wanted else [text]
    escaped = [html.escape(part) for part in parts]
    escaped[1::2] = [f"<mark>{part}</mark>" for part in escaped[1::2]]
    return "".join(escaped)
