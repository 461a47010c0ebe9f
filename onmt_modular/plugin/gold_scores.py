"""Score given translations by forced decoding, as OpenNMT-py's gold scores do."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from onmt_modular.formats.lines import Pair
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.plugin.building import TextModel
from onmt_modular.text.pairs import unframed_pair

logger = logging.getLogger("onmt")

_TOKENS_PER_BATCH = 1024  # each has a row of logits for the whole vocabulary


class GoldScore(NamedTuple):
    """One pair's result, in the order of OpenNMT-py's `score_list`."""

    score: float  # the sum of `log_probs`
    log_probs: list[float]  # of each target piece, and of the end token
    length: int  # the target's pieces, with its start and end tokens


def gold_scores(text_model: TextModel, pairs: Sequence[Pair]) -> list[GoldScore]:
    """Return each pair's score. A pair that exceeds the model's positions scores NaN."""
    pipeline = text_model.pipeline
    tokenizer = pipeline.tokenizer
    pieces = [unframed_pair(pipeline, source, target) for source, target in pairs]
    examples = [tokenizer.example(tokenizer.framed(source), target) for source, target in pieces]
    sizes = [example_size(example) for example in examples]
    fitting = [index for index, size in enumerate(sizes) if size <= pipeline.max_positions]
    if too_long := len(pairs) - len(fitting):
        logger.warning(f"Pairs of over {pipeline.max_positions} pieces score NaN: {too_long:,}.")
    forced = len(tokenizer.opening) - 1  # a language tag is given, so it is not scored
    results = [GoldScore(math.nan, [], len(target) - forced) for _, target in examples]
    for batch in _batches(fitting, examples):
        found = text_model.model.logits([examples[index] for index in batch])
        for index, logits in zip(batch, found, strict=True):
            labels = torch.tensor(examples[index][1][1:], device=logits.device)
            log_probs = logits.log_softmax(1).gather(1, labels[:, None])[forced:, 0].tolist()
            results[index] = GoldScore(sum(log_probs), log_probs, results[index].length)
    return results


def _batches(indices: list[int], examples: Sequence[Example]) -> Iterator[list[int]]:
    remaining = sorted(indices, key=lambda index: -example_size(examples[index]))
    start = 0
    while start < len(remaining):
        count = max(1, _TOKENS_PER_BATCH // example_size(examples[remaining[start]]))
        yield remaining[start : start + count]
        start += count
