"""Turn pairs of text into examples, through each corpus's transforms."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from onmt_modular.formats.lines import Pair
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.corpus import VALID
from onmt_modular.training.data_section import DataSection
from onmt_modular.training.transforms import (
    NOISE,
    TOKENIZE,
    Row,
    Transform,
    noise_transform,
    tokenize_transform,
)
from onmt_modular.training.unspellable import describe_unspellable

logger = logging.getLogger("onmt")


class Preparation:
    """Applies the transforms, and logs once for each corpus why pairs were skipped."""

    def __init__(
        self,
        section: DataSection,
        chosen: Mapping[str, Any],
        directions: Mapping[str, Direction],
        pipeline_for: Callable[[Direction], TextPipeline],
    ) -> None:
        self._section = section
        self._pipelines = {name: pipeline_for(direction) for name, direction in directions.items()}
        self._reported: set[str] = set()
        self._transforms: dict[str, list[Transform]] = {}
        for corpus in directions:
            # Some transforms read only the global options, so each corpus gets its own set.
            settings = {
                **chosen,
                "data": section.entries,  # where others look for a corpus's own options
                "src_lang": directions[corpus].source,
                "tgt_lang": directions[corpus].target,
                **section.entries[corpus],
            }
            self._transforms[corpus] = [
                self._transform(name, corpus, settings) for name in section.transforms[corpus]
            ]

    def __call__(self, corpus: str, pairs: list[Pair]) -> list[Example]:
        pipeline = self._pipelines[corpus]
        skipped = Counter[str]()
        rows = [_row(pair, corpus, number) for number, pair in enumerate(pairs)]
        for transform in self._transforms[corpus]:
            before, rows = rows, transform.apply(rows)
            reason = transform.name
            if reason == TOKENIZE and len(rows) < len(before) and corpus not in self._reported:
                reason = describe_unspellable(pipeline, _skipped_pairs(before, rows))
            skipped[reason] += len(before) - len(rows)
        for row in rows:
            if row.get("problems"):
                skipped[f"{row['problems'][0].kind}s that differ"] += 1
        rows = [row for row in rows if not row.get("problems")]
        examples = [pipeline.tokenizer.example(row["src"], row["tgt"]) for row in rows]
        kept = [each for each in examples if example_size(each) <= pipeline.max_positions]
        skipped[f"over {pipeline.max_positions} pieces"] += len(examples) - len(kept)
        self._report(corpus, len(pairs), skipped)
        return kept

    def _transform(self, name: str, corpus: str, settings: Mapping[str, Any]) -> Transform:
        if name == TOKENIZE:
            is_exempt = corpus == VALID or settings.get("lang") or settings.get("skip_pair_checks")
            return tokenize_transform(self._pipelines[corpus], checks=not is_exempt)
        if name == NOISE:
            return noise_transform(settings)
        return self._section.stock_for(name).transform(name, corpus, settings)

    def _report(self, corpus: str, drawn: int, skipped: Counter[str]) -> None:
        reasons = [f"{count:,} for {reason}" for reason, count in skipped.items() if count > 0]
        if reasons and corpus not in self._reported:
            self._reported.add(corpus)
            listed = "; ".join(reasons)
            logger.info(f"Corpus '{corpus}': of {drawn:,} pairs drawn, skipped {listed}.")


def _row(pair: Pair, corpus: str, number: int) -> Row:
    """Return a pair with all the keys that OpenNMT-py's transforms may read."""
    source, target = (text.split(" ") for text in pair)
    return {
        "src": source,
        "tgt": target,
        "src_original": list(source),
        "tgt_original": list(target),
        "cid": corpus,
        "cid_line_number": number,
    }


def _skipped_pairs(before: list[Row], after: list[Row]) -> Iterator[Pair]:
    kept = {row["cid_line_number"] for row in after}
    for row in before:
        if row["cid_line_number"] not in kept:
            yield " ".join(row["src"]), " ".join(row["tgt"])
