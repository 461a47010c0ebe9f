"""Our transforms of training pairs: the backbone's tokenizer, and word noise.

A row is a pair in OpenNMT-py's form: a dict whose `src` and `tgt` are lists of words or pieces.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from onmt_modular.text.noise import WordNoise
from onmt_modular.text.pairs import EncodedPair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.option_table import NOISE_OPTIONS
from onmt_modular.training.processes import map_across_processes

TOKENIZE = "backbone_tokenize"
NOISE = "word_noise"

Row = dict[str, Any]


@dataclass(frozen=True)
class Transform:
    """Changes or drops the rows of a bucket."""

    name: str  # given in the log as the reason for the rows that it drops
    apply: Callable[[list[Row]], list[Row]]


def tokenize_row(pipeline: TextPipeline, row: Row, checks: bool = False) -> Row | None:
    """Return the row as pieces, or None if the vocabulary cannot spell it.

    With `checks`, its `problems` say what a model must not learn from it.
    """
    pair = EncodedPair(pipeline, " ".join(row["src"]), " ".join(row["tgt"]))
    if not pair.is_spelt():
        return None
    tokenizer = pipeline.tokenizer
    # How many pieces at each end of the source are the model's own, which noise must leave.
    frame = (len(tokenizer.settings.source_prefix), len(tokenizer.source_suffix))
    problems = pair.problems() if checks else []
    return {**row, "src": pair.source, "tgt": pair.target, "frame": frame, "problems": problems}


def add_noise(noise: WordNoise, row: Row) -> Row:
    """Return the row with its source's words shuffled, dropped and blanked."""
    pieces = row["src"]
    prefix_length, suffix_length = row.get("frame", (0, 0))
    start, end = prefix_length, len(pieces) - suffix_length
    return {**row, "src": pieces[:start] + noise(pieces[start:end]) + pieces[end:]}


def word_noise(settings: Mapping[str, Any]) -> WordNoise:
    """Return the noise that these options describe."""
    given = NOISE_OPTIONS.keys() & settings.keys()
    return WordNoise(**{name: NOISE_OPTIONS[name].convert(settings[name]) for name in given})


def tokenize_transform(pipeline: TextPipeline, checks: bool) -> Transform:
    def apply(rows: list[Row]) -> list[Row]:
        # This draws no random numbers, so sharing it out leaves the stream as it is.
        tokenized = map_across_processes(partial(tokenize_row, pipeline, checks=checks), rows)
        return [row for row in tokenized if row is not None]

    return Transform(TOKENIZE, apply)


def noise_transform(settings: Mapping[str, Any]) -> Transform:
    noise = word_noise(settings)
    return Transform(NOISE, lambda rows: [add_noise(noise, row) for row in rows])
