"""Lines of text on disk, with an index for reading any one of them, or any run.

Training reads single pairs in random order, and the filters read runs. The index is a second file:
the byte offset at which each line starts, and then the size of the text. Neither file is held in
memory.
"""

import os
import struct
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import RawIOBase
from typing import IO

import numpy as np
from numpy.typing import NDArray

from onmt_modular.storage import errors_naming

_OFFSET = struct.Struct("=q")
_BLOCK_CHARACTERS = 1 << 20  # indexed at once


@dataclass(frozen=True)
class LineBuffer:
    """UTF-8 lines in one buffer, each with its line feed, so that numpy can work on them all."""

    text: bytes
    offsets: NDArray[np.int64]  # [lines + 1]

    @classmethod
    def of(cls, text: bytes) -> "LineBuffer":
        feeds = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        return cls(text, np.concatenate([[0], feeds + 1], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.text[self.offsets[index] : self.offsets[index + 1] - 1].decode()

    def decoded(self) -> list[str]:
        return self.text.decode().split("\n")[:-1]

    def select(self, chosen: NDArray[np.bool_]) -> bytes:
        """Return the text of the chosen lines. Each run of them is copied in one piece."""
        changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        edges = self.offsets[changes].tolist()
        runs = zip(edges[::2], edges[1::2], strict=True)
        return b"".join([self.text[start:end] for start, end in runs])


class IndexWriter:
    """Writes the index of a text that is given block by block."""

    def __init__(self, index: IO[bytes]) -> None:
        self._index = index
        self.lines = 0
        self.size = 0  # in bytes
        index.write(_OFFSET.pack(0))

    def add(self, block: bytes) -> None:
        """Index the next lines, each of which ends in a line feed."""
        ends = LineBuffer.of(block).offsets[1:]
        self._index.write((ends + self.size).data)
        self.lines += len(ends)
        self.size += len(block)


class IndexedLines:
    """Reads a UTF-8 file by its index. It moves both files' positions, so it is for one thread."""

    def __init__(self, text: RawIOBase, index: RawIOBase) -> None:
        self._text = text
        self._index = index
        self._lines = index.seek(0, os.SEEK_END) // _OFFSET.size - 1

    @classmethod
    def temporary(cls, lines: Iterable[str]) -> "IndexedLines":
        """Store lines, which hold no line feed, in files that vanish with this object."""
        with errors_naming(tempfile.gettempdir()):
            text, index = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
            try:
                writer = IndexWriter(index)
                for block in _blocks(lines):
                    text.write(block)
                    writer.add(block)
                text.flush()
                index.flush()
            except BaseException:
                # Closing the raw files drops their buffers, which a full disk could not take.
                text.raw.close()
                index.raw.close()
                raise
        result = cls(text.raw, index.raw)
        for file in (text, index):
            weakref.finalize(result, file.close)
        return result

    def __len__(self) -> int:
        return self._lines

    def offset(self, line: int) -> int:
        """Return the byte at which a line starts; for `len(self)`, the size of the text."""
        self._index.seek(line * _OFFSET.size)
        return int(_OFFSET.unpack(self._index.read(_OFFSET.size))[0])

    def strings(self, lines: range) -> list[str]:
        """Return a run of lines, without their line feeds. This is the quick way for a few."""
        return self._bytes(lines).decode().split("\n")[:-1]

    def buffer(self, lines: range) -> LineBuffer:
        """Return a run of lines without decoding them or searching for their ends."""
        self._index.seek(lines.start * _OFFSET.size)
        offsets = np.frombuffer(self._index.read((len(lines) + 1) * _OFFSET.size), np.int64)
        return LineBuffer(self._bytes(lines), offsets - offsets[0])

    def gather(self, runs: Iterable[range]) -> LineBuffer:
        """Return several runs of lines, one after the other."""
        return LineBuffer.of(b"".join([self._bytes(run) for run in runs]))

    def _bytes(self, lines: range) -> bytes:
        if lines.start < 0 or lines.stop > self._lines:
            raise IndexError(f"{lines} is not within {self._lines} lines")
        start = self.offset(lines.start)
        self._text.seek(start)
        return self._text.read(self.offset(lines.stop) - start)


def _blocks(lines: Iterable[str]) -> Iterator[bytes]:
    block: list[str] = []
    size = 0
    for line in lines:
        block.append(line)
        size += len(line) + 1
        if size >= _BLOCK_CHARACTERS:
            yield "\n".join([*block, ""]).encode()
            block, size = [], 0
    if block:
        yield "\n".join([*block, ""]).encode()
