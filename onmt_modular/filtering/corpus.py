"""A parallel corpus as the filters read it: checked and indexed once, and then cut into shards."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.filtering.processes import local_pool
from onmt_modular.formats.indexed_lines import IndexedLines, IndexWriter, LineBuffer
from onmt_modular.formats.lines import STANDARD_STREAM, VirtualTextFile, read_utf8, unequal_lengths
from onmt_modular.storage import StrPath

Shard = tuple[LineBuffer, LineBuffer]  # the source and the target of a run of pairs

_MIN_SHARDS = 8  # so that a small corpus still spreads over workers
_MAX_SHARD_BYTES = 16 << 20
_COPY_BLOCK_BYTES = 16 << 20
_MAX_SAMPLED_RUNS = 2048  # each costs a seek


@dataclass(frozen=True)
class CorpusSide:
    """One side of a corpus and its index. It holds only paths, so any process can read it."""

    path: Path  # the user's own file if that is plain UTF-8, or else a copy that is
    index_path: Path
    lines: int
    sha256: str
    modified_ns: int
    skipped: str  # what a translation memory held that is not among the lines

    @classmethod
    def index(cls, file: StrPath, encoding: str, copy_path: Path) -> "CorpusSide":
        """Check, hash and index a file. It is copied only if its bytes differ from its text."""
        digest = hashlib.sha256()
        path = Path(file if os.path.isfile(file) else os.devnull)
        modified_ns = path.stat().st_mtime_ns
        index_path = copy_path.with_suffix(".index")
        with (
            open(path, "rb") as original,
            open(copy_path, "wb") as copy,
            open(index_path, "wb") as index,
        ):
            writer = IndexWriter(index)
            is_copying = False
            for text in read_utf8(file, encoding, mark_long=True):
                if not is_copying and original.read(len(text)) != text:
                    is_copying = True
                    _copy_start(original, copy, writer.size)
                if is_copying:
                    copy.write(text)
                writer.add(text)
                digest.update(text)
        if is_copying:
            path = copy_path
            modified_ns = path.stat().st_mtime_ns
        skipped = file.skipped_summary() if isinstance(file, VirtualTextFile) else ""
        return cls(path, index_path, writer.lines, digest.hexdigest(), modified_ns, skipped)

    @contextmanager
    def opened(self) -> Iterator[IndexedLines]:
        if self.path.stat().st_mtime_ns != self.modified_ns:
            raise ModularError(f"{self.path} changed while it was being filtered.")
        with (
            open(self.path, "rb", buffering=0) as text,
            open(self.index_path, "rb", buffering=0) as index,
        ):
            yield IndexedLines(text, index)

    def read(self, lines: range) -> LineBuffer:
        with self.opened() as indexed:
            return indexed.buffer(lines)

    def gather(self, runs: Sequence[range]) -> LineBuffer:
        with self.opened() as indexed:
            return indexed.gather(runs)


@dataclass(frozen=True)
class ShardedCorpus:
    """Two indexed sides with the same number of lines."""

    sides: tuple[CorpusSide, CorpusSide]

    @classmethod
    def index(
        cls, source: StrPath, target: StrPath, encoding: str, scratch: Path, workers: int
    ) -> "ShardedCorpus":
        """Index both sides at once, into the folder `scratch`."""
        files = {"source": source, "target": target}

        def index_side(name: str) -> CorpusSide:
            return CorpusSide.index(files[name], encoding, scratch / name)

        # A child process has no standard input.
        workers = 1 if STANDARD_STREAM in (source, target) else min(len(files), workers)
        with local_pool(index_side, workers, may_spawn=False) as submit:
            jobs = [submit(name) for name in files]
            source_side, target_side = (job.result() for job in jobs)
        if source_side.lines != target_side.lines:
            raise unequal_lengths(source, target, source_side.lines, target_side.lines)
        if not source_side.lines:
            raise ModularError(f"{source} and {target} are empty.")
        return cls((source_side, target_side))

    def __len__(self) -> int:
        return self.sides[0].lines

    def read(self, lines: range) -> Shard:
        return self.sides[0].read(lines), self.sides[1].read(lines)

    def gather(self, runs: Sequence[range]) -> Shard:
        return self.sides[0].gather(runs), self.sides[1].gather(runs)

    def shards(self, min_pairs: int, max_pairs: int) -> list[range]:
        """Return each shard's lines. They depend on the corpus alone, not on who scores them."""
        size = min(max_pairs, max(min_pairs, math.ceil(len(self) / _MIN_SHARDS)))
        every_line = range(len(self))
        shards = []
        with self.sides[0].opened() as source, self.sides[1].opened() as target:
            for start in every_line[::size]:
                shards += _halve_until_small(every_line[start : start + size], (source, target))
        return shards

    def sample(self, pairs: int, max_bytes: int) -> list[range]:
        """Return about that many lines, as short runs from all over the corpus."""
        mean_bytes = sum(side.path.stat().st_size for side in self.sides) / len(self)
        pairs = min(pairs, int(max_bytes / mean_bytes))
        if len(self) <= pairs:
            return [range(len(self))]
        run_length = math.ceil(pairs / _MAX_SAMPLED_RUNS)
        runs = pairs // run_length
        stride = len(self) / runs
        # A fixed stride could fall in step with a pattern of the corpus.
        jitter = np.random.default_rng(0).random(runs) * (stride - run_length)
        starts = (np.arange(runs) * stride + jitter).astype(np.int64).tolist()
        return [range(start, start + run_length) for start in starts]


def _copy_start(original: IO[bytes], copy: IO[bytes], size: int) -> None:
    """Copy the first `size` bytes of a file."""
    original.seek(0)
    for start in range(0, size, _COPY_BLOCK_BYTES):
        copy.write(original.read(min(size - start, _COPY_BLOCK_BYTES)))


def _halve_until_small(lines: range, sides: Sequence[IndexedLines]) -> list[range]:
    size = sum(side.offset(lines.stop) - side.offset(lines.start) for side in sides)
    if size <= _MAX_SHARD_BYTES or len(lines) == 1:
        return [lines]
    middle = len(lines) // 2
    return _halve_until_small(lines[:middle], sides) + _halve_until_small(lines[middle:], sides)
