"""A corpus, checked and indexed once, so that any run of lines is quick to read."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onmt_modular.errors import ModularError
from onmt_modular.filtering.processes import local_processes
from onmt_modular.formats.lines import STANDARD_STREAM, Pair, read_utf8, unequal_lengths
from onmt_modular.storage import StrPath

_SHARDS = 8  # at least, so that a small corpus still spreads over workers
_SHARD_BYTES = 16 << 20
_SAMPLED_RUNS = 2048


@dataclass(frozen=True)
class Lines:
    """UTF-8 lines in one buffer, each with its line feed."""

    text: bytes
    bounds: NDArray[np.int64]  # [lines + 1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> str:
        return self.text[self.bounds[index] : self.bounds[index + 1] - 1].decode()

    def decoded(self) -> list[str]:
        return self.text.decode().split("\n")[:-1]

    def where(self, chosen: NDArray[np.bool_]) -> bytes:
        edges = self.bounds[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].tolist()
        return b"".join(map(self.text.__getitem__, map(slice, edges[::2], edges[1::2])))

    @classmethod
    def of(cls, text: bytes) -> "Lines":
        feeds = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        return cls(text, np.concatenate([[0], feeds + 1]))


Shard = tuple[Lines, Lines]


def decoded_pairs(shard: Shard) -> list[Pair]:
    return list(zip(*(side.decoded() for side in shard), strict=True))


@dataclass(frozen=True)
class SpooledSide:
    path: Path  # the user's own file, if that is clean UTF-8; else a copy that is
    bounds_path: Path
    lines: int
    sha256: str
    written_at: int

    @classmethod
    def write(cls, source: StrPath, encoding: str, copy: Path) -> "SpooledSide":
        digest, lines, size = hashlib.sha256(), 0, 0
        original = Path(source if os.path.isfile(source) else os.devnull)
        written_at, bounds_path = original.stat().st_mtime_ns, copy.with_suffix(".bounds")
        with (
            open(original, "rb") as raw,
            open(copy, "wb") as texts,
            open(bounds_path, "wb") as bounds,
        ):
            bounds.write(bytes(8))
            for text in read_utf8(source, encoding, mark_long=True):
                if texts.tell() or raw.read(len(text)) != text:
                    for at in range(texts.tell(), size, _SHARD_BYTES):  # what was the same so far
                        texts.write(raw.read(min(size - raw.seek(at), _SHARD_BYTES)))
                    texts.write(text)
                ends = Lines.of(text).bounds[1:]
                bounds.write((ends + size).data)
                digest.update(text)
                lines, size = lines + len(ends), size + len(text)
        if copy.stat().st_size:
            original, written_at = copy, copy.stat().st_mtime_ns
        return cls(original, bounds_path, lines, digest.hexdigest(), written_at)

    def bounds(self, lines: range) -> NDArray[np.int64]:
        return np.fromfile(self.bounds_path, np.int64, len(lines) + 1, offset=8 * lines.start)

    def read(self, lines: range) -> Lines:
        if self.path.stat().st_mtime_ns != self.written_at:
            raise ModularError(f"{self.path} changed while it was being filtered.")
        bounds = self.bounds(lines)
        with open(self.path, "rb") as file:
            file.seek(bounds[0])
            return Lines(file.read(bounds[-1] - bounds[0]), bounds - bounds[0])

    def gather(self, runs: Sequence[range]) -> Lines:
        with open(self.path, "rb") as texts, open(self.bounds_path, "rb") as bounds:

            def bound(line: int) -> int:
                bounds.seek(8 * line)
                return int(np.frombuffer(bounds.read(8), np.int64)[0])

            parts = [texts.read(bound(run.stop) - texts.seek(bound(run.start))) for run in runs]
        return Lines.of(b"".join(parts))


@dataclass(frozen=True)
class Spool:
    sides: tuple[SpooledSide, SpooledSide]

    @classmethod
    def write(
        cls, source: StrPath, target: StrPath, encoding: str, folder: Path, workers: int
    ) -> "Spool":
        files = [(source, encoding, folder / "source"), (target, encoding, folder / "target")]
        # A child process has no standard input.
        workers = 1 if STANDARD_STREAM in (source, target) else min(2, workers)
        with local_processes(lambda side: SpooledSide.write(*files[side]), workers) as submit:
            first, second = (job.result() for job in [submit(0), submit(1)])
        if first.lines != second.lines:
            raise unequal_lengths(source, target, first.lines, second.lines)
        if not first.lines:
            raise ModularError(f"{source} and {target} are empty.")
        return cls((first, second))

    def __len__(self) -> int:
        return self.sides[0].lines

    def read(self, lines: range) -> Shard:
        return self.sides[0].read(lines), self.sides[1].read(lines)

    def shards(self, fewest: int, most: int) -> list[range]:
        """Cut by the corpus alone, so that results cannot depend on who runs them."""
        size = min(most, max(fewest, -(-len(self) // _SHARDS)))
        every = range(len(self))
        return [part for at in every[::size] for part in self._fitting(every[at : at + size])]

    def sample(self, size: int, most_bytes: int = _SHARD_BYTES) -> list[range]:
        """About `size` lines, as short runs from all over the corpus."""
        mean_bytes = sum(side.path.stat().st_size for side in self.sides) / len(self)
        size = min(size, int(most_bytes / mean_bytes))
        if len(self) <= size:
            return [range(len(self))]
        length = -(-size // _SAMPLED_RUNS)
        stride = len(self) / (count := size // length)
        # A fixed stride could fall in step with a pattern of the corpus.
        slack = np.random.default_rng(0).random(count) * (stride - length)
        starts = (np.arange(count) * stride + slack).astype(int).tolist()
        return [range(start, start + length) for start in starts]

    def _fitting(self, lines: range) -> list[range]:
        ends = (lines[:0], range(lines.stop, lines.stop))
        first, last = (sum(side.bounds(end)[0] for side in self.sides) for end in ends)
        if last - first <= _SHARD_BYTES or len(lines) == 1:
            return [lines]
        return self._fitting(lines[: len(lines) // 2]) + self._fitting(lines[len(lines) // 2 :])
