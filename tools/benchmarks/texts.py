"""Choose the held-out lines that the translation benchmarks use."""

from pathlib import Path

from onmt_modular.formats.lines import Pair, line_writer, read_pairs
from tools.scoring import evenly_spaced

DOMAINS = ("law", "medical", "news", "it")
SHAPES = ("any", "short", "long")
SHORT_CHARACTERS = 24
LINES_IN_A_PARAGRAPH = 40


def distinct_pairs(
    folder: Path, split: str, languages: tuple[str, str] = ("en", "de")
) -> list[Pair]:
    """Return a split's pairs, with each source once."""
    source, target = (folder / f"{split}.{language}.gz" for language in languages)
    return list(dict(read_pairs(source, target)).items())


def held_out_pairs(
    folder: Path, languages: tuple[str, str], shape: str, count: int
) -> tuple[list[Pair], list[Pair]]:
    """Return up to `count` distinct pairs: those from test, and those from valid that fill up."""
    test = dict(distinct_pairs(folder, "test", languages))
    valid = [pair for pair in distinct_pairs(folder, "valid", languages) if pair[0] not in test]
    chosen = evenly_spaced(_of_shape(list(test.items()), shape), count)
    missing = count - len(chosen)
    return chosen, evenly_spaced(_of_shape(valid, shape), missing) if missing else []


def write_lines(path: Path, lines: list[str]) -> Path:
    with line_writer(path) as writer:
        writer.write(lines)
    return path


def _of_shape(pairs: list[Pair], shape: str) -> list[Pair]:
    """Return short labels, long paragraphs or any lines."""
    if shape == "short":
        return [pair for pair in pairs if len(pair[0]) <= SHORT_CHARACTERS]
    if shape == "long":
        starts = range(0, len(pairs), LINES_IN_A_PARAGRAPH)
        sides = (zip(*pairs[at : at + LINES_IN_A_PARAGRAPH], strict=True) for at in starts)
        return [(" ".join(sources), " ".join(targets)) for sources, targets in sides]
    return pairs
