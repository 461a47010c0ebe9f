"""Read and write text files, plain or compressed. Only a line feed ends a line."""

import codecs
import os
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import IO, Any

import webencodings
from xopen import xopen

from onmt_modular.errors import ModularError
from onmt_modular.limits import MAX_LINE_CHARACTERS, check_length, check_unpacked, too_long
from onmt_modular.storage import StrPath, atomic_write

Pair = tuple[str, str]

# With `mark_long`, this replaces a line over the length limit. No valid text holds a NUL.
TOO_LONG = "\0"
STANDARD_STREAM = "-"
# At this size, only a line that began in an earlier block can be too long.
_BLOCK_BYTES = MAX_LINE_CHARACTERS


class VirtualTextFile(os.PathLike[str]):
    """A path whose lines are extracted from another format, such as one side of a TMX file."""

    @property
    def files(self) -> list[str]:
        """The files that the lines come from."""
        return [os.fspath(self)]

    def paired_with(self, other: StrPath, encoding: str) -> Iterator[Pair] | None:
        """Return these lines with the other's, if one pass over the files gives both."""
        return None

    def skipped_summary(self) -> str:
        """Return what the latest pass skipped, such as "3 untranslated", or an empty string."""
        return ""

    @abstractmethod
    def lines(self, encoding: str) -> Iterator[str]:
        """Stream the lines."""


def read_lines(path: StrPath, encoding: str = "utf-8", mark_long: bool = False) -> Iterator[str]:
    """Stream the lines of a plain or compressed file; a byte-order mark overrides `encoding`."""
    for block in read_blocks(path, encoding, mark_long):
        yield from block


def read_blocks(
    path: StrPath, encoding: str = "utf-8", mark_long: bool = False
) -> Iterator[list[str]]:
    """Stream lists of lines, each with all the lines that one read made available."""
    for text in read_utf8(path, encoding, mark_long):
        yield text[:-1].decode().split("\n")


def read_utf8(path: StrPath, encoding: str = "utf-8", mark_long: bool = False) -> Iterator[bytes]:
    """Stream blocks of whole lines as UTF-8, each line with its line feed.

    A line over the length limit is refused, or with `mark_long` replaced by `TOO_LONG`.
    """
    if isinstance(path, VirtualTextFile):
        return _virtual_file_blocks(path, encoding, mark_long)
    return _text_file_blocks(path, encoding, mark_long)


def _text_file_blocks(path: StrPath, encoding: str, mark_long: bool) -> Iterator[bytes]:
    name = "standard input" if path == STANDARD_STREAM else path
    lines_read = 0
    partial_line = b""  # the start of a line whose line feed has not been read yet
    try:
        for block in _as_utf8(byte_blocks(path), encoding):
            _refuse_nul(block, name, lines_read)
            first_end = block.find(b"\n")
            has_line_end = first_end >= 0
            if partial_line != TOO_LONG.encode():
                partial_line += block[:first_end] if has_line_end else block
            partial_line = _limit_length(partial_line, name, lines_read + 1, mark_long)
            if has_line_end:
                last_end = block.rfind(b"\n") + 1
                lines = partial_line + memoryview(block)[first_end:last_end]
                partial_line = block[last_end:]
                lines_read += lines.count(b"\n")
                yield lines.replace(b"\r\n", b"\n") if b"\r" in lines else lines
    except UnicodeError as error:
        raise _encoding_error(error, name, lines_read) from None
    if lines_read == 0:
        _refuse_carriage_returns(name, partial_line.decode())
    if partial_line:
        yield partial_line.removesuffix(b"\r") + b"\n"


def _refuse_nul(block: bytes, name: object, lines_before: int) -> None:
    if b"\0" in block:
        number = lines_before + block.count(b"\n", 0, block.index(b"\0")) + 1
        raise ModularError(
            f"{name}, line {number}: holds a NUL character, so it is not plain text. "
            "If it is UTF-16 without a byte-order mark, set `encoding` to utf-16-le."
        )


def _limit_length(line: bytes, name: object, number: int, mark_long: bool) -> bytes:
    """Return the line if it is within the limit. Otherwise refuse it, or return `TOO_LONG`."""
    text = line.decode(errors="ignore")  # a block may end inside a character
    if len(text) <= MAX_LINE_CHARACTERS:
        return line
    # A file whose lines end in CR alone looks like one long line, and must not be skipped as one.
    is_cr_file = number == 1 and "\r" in text[:-1]
    if is_cr_file or not mark_long:
        check_length(text, f"{name}, line {number}")
    return TOO_LONG.encode()


def _encoding_error(error: UnicodeError, name: object, lines_before: int) -> ModularError:
    if not isinstance(error, UnicodeDecodeError):  # UTF-16 without a byte-order mark
        return ModularError(f"{name}: {error}. Try the `encoding` utf-16-le.")
    valid_part = error.object[: error.start].decode(error.encoding, "replace")
    number = lines_before + valid_part.count("\n") + 1
    return ModularError(
        f"{name}, line {number}: not valid {error.encoding}. Save the file as UTF-8, or name "
        "its encoding with the `encoding` option, for example windows-1252."
    )


def _as_utf8(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """Convert blocks to UTF-8 without a byte-order mark.

    Input that is already UTF-8 is validated and passed on as it came, because encoding it again
    would take a large part of a filter's time.
    """
    raw_blocks: list[bytes] = []

    def remember(block: bytes) -> bytes:
        raw_blocks.append(block)
        return block

    texts, used = webencodings.iter_decode(map(remember, blocks), _codec(encoding), "strict")
    is_utf8 = used.codec_info.name == "utf-8"
    byte_order_mark = codecs.BOM_UTF8
    for text in texts:
        yield b"".join(raw_blocks).removeprefix(byte_order_mark) if is_utf8 else text.encode()
        raw_blocks.clear()
        byte_order_mark = b""  # only the first block can start with one


def _virtual_file_blocks(path: VirtualTextFile, encoding: str, mark_long: bool) -> Iterator[bytes]:
    block, size = [], 0
    for number, line in enumerate(path.lines(encoding), 1):
        if line == TOO_LONG or len(line) > MAX_LINE_CHARACTERS:
            if not mark_long:
                raise too_long(f"{path}, segment {number}")
            line = TOO_LONG
        block.append(f"{line}\n")
        size += len(line) + 1
        if size >= _BLOCK_BYTES:
            yield "".join(block).encode()
            block, size = [], 0
    if block:
        yield "".join(block).encode()


def lines_in(text: str) -> list[str]:
    """Split a text into the lines that a file with this content would have."""
    _refuse_carriage_returns("The text", text)
    return text.removesuffix("\n").split("\n")


def _refuse_carriage_returns(name: object, text: str) -> None:
    if "\n" not in text and "\r" in text[:-1]:
        raise ModularError(f"{name}: lines end in a carriage return (CR) alone. Save it with LF.")


def read_pairs(source: StrPath, target: StrPath, encoding: str = "utf-8") -> Iterator[Pair]:
    """Stream two line-aligned files, and refuse them if one ends before the other."""
    if isinstance(source, VirtualTextFile) and (both := source.paired_with(target, encoding)):
        for number, pair in enumerate(both, 1):
            if TOO_LONG in pair or max(map(len, pair)) > MAX_LINE_CHARACTERS:
                raise too_long(f"{source}, segment {number}")
            yield pair
        return
    pairs = zip_longest(read_lines(source, encoding), read_lines(target, encoding))
    for count, (source_line, target_line) in enumerate(pairs):
        if source_line is None or target_line is None:
            longer = count + 1 + sum(1 for _ in pairs)
            if source_line is None:
                raise unequal_lengths(source, target, count, longer)
            raise unequal_lengths(source, target, longer, count)
        yield source_line, target_line


def unequal_lengths(
    source: StrPath, target: StrPath, source_lines: int, target_lines: int
) -> ModularError:
    """Return the error for two files that should be line-aligned and are not."""
    return ModularError(
        f"{source} has {source_lines:,} lines but {target} has {target_lines:,}. "
        "Each source line needs one target line."
    )


class LineWriter:
    """Writes lines as UTF-8. An interactive writer flushes after each call."""

    def __init__(self, stream: IO[Any], interactive: bool) -> None:
        self._stream = stream
        self._interactive = interactive

    def write(self, lines: Iterable[str]) -> None:
        self._stream.write("".join(f"{line}\n" for line in lines).encode())
        if self._interactive:
            self._stream.flush()


@contextmanager
def line_writer(path: StrPath) -> Iterator[LineWriter]:
    """Write UTF-8 lines to standard output, or to a file that appears only when complete."""
    if path == STANDARD_STREAM:
        yield LineWriter(sys.stdout.buffer, interactive=True)
        return
    # The file is opened for appending, because /dev/stderr may be a log that must be kept.
    with atomic_write(path) as draft, xopen(draft, "ab", threads=0) as stream:
        yield LineWriter(stream, interactive=False)


def byte_blocks(path: StrPath) -> Iterator[bytes]:
    """Stream the decompressed bytes of a file, or the bytes of standard input."""
    if path == STANDARD_STREAM:
        # os.read returns whatever has arrived, so that a pipe gets its answers at once.
        yield from iter(lambda: os.read(sys.stdin.fileno(), _BLOCK_BYTES), b"")
        return
    try:
        with xopen(path, "rb", threads=0) as stream:
            for number, block in enumerate(iter(lambda: stream.read(_BLOCK_BYTES), b"")):
                check_unpacked(path, number * _BLOCK_BYTES)
                yield block
    except ModularError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        reason = getattr(error, "strerror", None) or f"the file is damaged ({error})"
        raise ModularError(f"{path}: {reason}.") from None


def _codec(name: str) -> webencodings.Encoding:
    try:
        return webencodings.Encoding(name, codecs.lookup(name))
    except LookupError:
        raise ModularError(f"'{name}' is not an encoding. Try utf-8 or windows-1252.") from None
