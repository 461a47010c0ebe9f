"""The size limits of inputs, and their checks. docs/scaling.md states each limit."""

import os
import zipfile
from collections.abc import Iterable

from onmt_modular.errors import ModularError

MAX_LINE_CHARACTERS = 1_000_000
MAX_XML_TEXT_BYTES = 10_000_000  # as in libxml2
MAX_SHEET_ROWS = 1_048_576  # as in Excel
MAX_REQUEST_BYTES = 1_000_000
MAX_INDEX_BYTES = 20_000_000
MAX_DOWNLOAD_BYTES = 50_000_000_000
# Any archive may unpack to this size, however well it is compressed.
_ANY_ARCHIVE_BYTES = 100_000_000
# Beyond that size, a higher ratio is a decompression bomb: text packs to about a fifth, and
# weights hardly at all.
_MAX_EXPANSION = 200


def check_length(line: str, place: str) -> None:
    """Refuse a line that is too long. `place` names it in the message."""
    if len(line) > MAX_LINE_CHARACTERS:
        hint = " Do its lines end in a carriage return (CR) alone?" if "\r" in line[:-1] else ""
        raise too_long(place, hint)


def check_lengths(lines: Iterable[str], first: int = 1) -> None:
    """Refuse the first line that is too long, by its number. Numbers start at `first`."""
    for number, line in enumerate(lines, first):
        check_length(line, f"Line {number}")


def too_long(place: str, hint: str = "") -> ModularError:
    """Return the error for a line or segment that is too long."""
    return ModularError(f"{place}: longer than {MAX_LINE_CHARACTERS:,} characters.{hint}")


def check_unpacked(path: str | os.PathLike[str], size: int) -> None:
    """Refuse a compressed file if `size`, the bytes unpacked so far, is too large for it."""
    is_large = size > _ANY_ARCHIVE_BYTES and os.path.isfile(path)
    if is_large and size > _MAX_EXPANSION * os.path.getsize(path):
        raise ModularError(
            f"{path} unpacks to over {_ANY_ARCHIVE_BYTES // 10**6} MB and {_MAX_EXPANSION} times "
            "its size, which real data does not. If you trust it, unpack it first."
        )


def check_zip(path: str | os.PathLike[str]) -> None:
    """Refuse a ZIP archive that would unpack to too much. Any other kind of file passes."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(member.file_size for member in archive.infolist()))
