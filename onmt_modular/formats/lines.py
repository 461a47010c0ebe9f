"""The one reader and writer of text files. Only a line feed ends a line."""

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

TOO_LONG = "\0"  # stands for a line that is; no text holds it
STANDARD_STREAM = "-"
_BLOCK_BYTES = MAX_LINE_CHARACTERS  # so only a line that began in an earlier block can be too long


class Extract(os.PathLike[str]):
    """A path that stands for some lines inside files of another format."""

    @property
    def files(self) -> list[str]:
        """The files that the lines come from."""
        return [os.fspath(self)]

    def paired_with(self, other: StrPath, encoding: str) -> Iterator[Pair] | None:
        """Return these lines with the other's, if one pass over the files gives both."""
        return None

    @abstractmethod
    def lines(self, encoding: str) -> Iterator[str]: ...


def read_lines(path: StrPath, encoding: str = "utf-8", mark_long: bool = False) -> Iterator[str]:
    """Stream the lines of a plain or compressed file; a byte-order mark overrides `encoding`."""
    for block in read_blocks(path, encoding, mark_long):
        yield from block


def read_blocks(
    path: StrPath, encoding: str = "utf-8", mark_long: bool = False
) -> Iterator[list[str]]:
    """Like `read_lines`, but yield together all the lines that one read made available."""
    for text in read_utf8(path, encoding, mark_long):
        yield text[:-1].decode().split("\n")


def read_utf8(path: StrPath, encoding: str = "utf-8", mark_long: bool = False) -> Iterator[bytes]:
    """Runs of whole lines, each with its line feed. One that is too long is refused or marked."""
    if isinstance(path, Extract):
        yield from _extracted(path, encoding, mark_long)
        return
    name = "standard input" if path == STANDARD_STREAM else path
    count, unfinished = 0, b""
    try:
        for block in _as_utf8(byte_blocks(path), encoding):
            if b"\0" in block:
                number = count + block.count(b"\n", 0, block.index(b"\0")) + 1
                raise ModularError(
                    f"{name}, line {number}: holds a NUL character, so it is not plain text. "
                    "If it is UTF-16 without a byte-order mark, set `encoding` to utf-16-le."
                )
            first, end = block.find(b"\n"), block.rfind(b"\n") + 1
            if unfinished != TOO_LONG.encode():
                unfinished += block[:first] if end else block
            if len(line := unfinished.decode(errors="ignore")) > MAX_LINE_CHARACTERS:
                if not mark_long or (count == 0 and "\r" in line[:-1]):
                    check_length(line, f"{name}, line {count + 1}")
                unfinished = TOO_LONG.encode()
            if end:
                whole, unfinished = unfinished + memoryview(block)[first:end], block[end:]
                count += whole.count(b"\n")
                yield whole.replace(b"\r\n", b"\n") if b"\r" in whole else whole
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        number = count + before.count("\n") + 1
        raise ModularError(
            f"{name}, line {number}: not valid {error.encoding}. Save the file as UTF-8, or name "
            "its encoding with the `encoding` option, for example windows-1252."
        ) from None
    except UnicodeError as error:
        raise ModularError(f"{name}: {error}. Try the `encoding` utf-16-le.") from None
    if count == 0:
        _refuse_carriage_returns(name, unfinished.decode())
    if unfinished:
        yield unfinished.removesuffix(b"\r") + b"\n"


def _as_utf8(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """UTF-8 is checked and passed on, since encoding it again is a large part of filtering."""
    unsent: list[bytes] = []

    def noted(block: bytes) -> bytes:
        unsent.append(block)
        return block

    texts, found = webencodings.iter_decode(map(noted, blocks), _codec(encoding), "strict")
    is_utf8, mark = found.codec_info.name == "utf-8", codecs.BOM_UTF8
    for text in texts:
        yield b"".join(unsent).removeprefix(mark) if is_utf8 else text.encode()
        unsent.clear()
        mark = b""


def _extracted(path: Extract, encoding: str, mark_long: bool) -> Iterator[bytes]:
    block, size = [], 0
    for number, line in enumerate(path.lines(encoding), 1):
        if line == TOO_LONG or len(line) > MAX_LINE_CHARACTERS:
            if not mark_long:
                raise too_long(f"{path}, segment {number}")
            line = TOO_LONG
        block.append(f"{line}\n")
        if (size := size + len(line) + 1) >= _BLOCK_BYTES:
            yield "".join(block).encode()
            block, size = [], 0
    if block:
        yield "".join(block).encode()


def lines_in(text: str) -> list[str]:
    """The lines that a file with this text would have."""
    _refuse_carriage_returns("The text", text)
    return text.removesuffix("\n").split("\n")


def _refuse_carriage_returns(name: object, text: str) -> None:
    if "\n" not in text and "\r" in text[:-1]:
        raise ModularError(f"{name}: lines end in a carriage return (CR) alone. Save it with LF.")


def read_pairs(
    source: StrPath, target: StrPath, encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """Stream two line-aligned files, and refuse them if one ends before the other."""
    if isinstance(source, Extract) and (both := source.paired_with(target, encoding)):
        for number, pair in enumerate(both, 1):
            if TOO_LONG in pair or max(map(len, pair)) > MAX_LINE_CHARACTERS:
                raise too_long(f"{source}, segment {number}")
            yield pair
        return
    pairs = zip_longest(read_lines(source, encoding), read_lines(target, encoding))
    for count, (source_line, target_line) in enumerate(pairs):
        if source_line is None or target_line is None:
            longer = count + 1 + sum(1 for _ in pairs)
            counts = (count, longer) if source_line is None else (longer, count)
            raise unequal_lengths(source, target, *counts)
        yield source_line, target_line


def unequal_lengths(source: StrPath, target: StrPath, *counts: int) -> ModularError:
    return ModularError(
        f"{source} has {counts[0]:,} lines but {target} has {counts[1]:,}. "
        "Each source line needs one target line."
    )


class LineWriter:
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
    # Appending, because /dev/stderr may stand for a log that must not be emptied.
    with atomic_write(path) as draft, xopen(draft, "ab", threads=0) as stream:
        yield LineWriter(stream, interactive=False)


def byte_blocks(path: StrPath) -> Iterator[bytes]:
    if path == STANDARD_STREAM:  # whatever has arrived, so that a pipe gets its answers at once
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
