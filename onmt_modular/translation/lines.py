"""Translate lines of text with any engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_modular.engines.protocol import Engine, Progress


@dataclass(frozen=True)
class Translation:
    text: str
    score: float


def translate_lines(
    lines: Sequence[str], engine: Engine, n_best: int = 1, progress: Progress | None = None
) -> list[list[Translation]]:
    """Return the `n_best` translations of each line, in order. Repeats are translated once."""
    pipeline = engine.pipeline
    segmented = {line: pipeline.segments(line) for line in dict.fromkeys(lines)}
    distinct = dict.fromkeys(
        segment.pieces for line in segmented.values() for segment in line if segment.pieces
    )
    sources = sorted(distinct, key=len, reverse=True)
    by_lines = progress and (lambda share: progress(share * len(lines)))
    found = dict(zip(sources, engine.search(sources, by_lines) if sources else [], strict=True))
    translations = {
        line: [Translation(*pipeline.join(segments, found, rank)) for rank in range(n_best)]
        for line, segments in segmented.items()
    }
    return [translations[line] for line in lines]
