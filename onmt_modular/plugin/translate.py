"""`InferenceEnginePY` for our models, which is also what `onmt_translate` runs."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from onmt.inference_engine import InferenceEnginePY
from onmt.utils.logging import init_logger

from onmt_modular.formats.lines import line_writer, read_blocks
from onmt_modular.hardware import stop_heap_growth, use_huge_pages
from onmt_modular.plugin.commands import errors_as_exits, is_run_by
from onmt_modular.plugin.gold_scores import GoldScore
from onmt_modular.plugin.translator import (
    Results,
    Texts,
    TextTranslator,
    as_stock_results,
    refuse_overwriting,
)
from onmt_modular.translation.lines import LINES_AT_ONCE, Translation, in_parts

logger = logging.getLogger("onmt")

_COMMAND = "onmt.bin.translate"
# oneDNN keeps a kernel for each number of rows, and a search passes through hundreds of those.
_CACHED_KERNELS = "400"
_ROWS_TO_SETTLE = 16_000  # decoded positions, by when the heap holds what a batch needs


class ModularEngine(InferenceEnginePY):
    """Translates and scores plain text, with output line N for input line N."""

    def __init__(self, opt: Any) -> None:
        self.opt = opt
        self._is_command = is_run_by(_COMMAND)
        self._decoded_rows = 0
        with errors_as_exits(_COMMAND):
            if opt.log_file:  # before it is opened
                refuse_overwriting(opt)
            self.logger = init_logger(opt.log_file)
            if self._is_command:
                _tune_process()
            self.translator = TextTranslator.build(opt, logger=self.logger)
        self.vocabs = self.translator.vocabs
        self.device_id = opt.gpu
        if self._is_command:
            self.translator.search.on_step = self._cap_heap_once_settled

    def infer_list(self, src: Sequence[str]) -> Results:
        """Return the scores and the texts of each line's n best translations."""
        return as_stock_results(self.translator.translate(src))

    def infer_file(self) -> Results:
        """Translate `opt.src` into `opt.output`, and return the results as `infer_list` does.

        `onmt_translate` has no use for them, so there none are kept and memory stays flat.
        """
        started = time.perf_counter()
        count = flagged = 0
        kept: list[list[Translation]] = []
        gold: list[float] = []
        with errors_as_exits(_COMMAND):
            refuse_overwriting(self.opt)
            with line_writer(self.opt.output) as output:
                for sources, targets in self._blocks():
                    results = self.translator.translate(sources)
                    if targets is not None:
                        gold += [each.score for each in self.translator.score(sources, targets)]
                    for index, n_best in enumerate(results):
                        count += 1
                        flagged += bool(n_best[0].problems)
                        output.write(self.translator.output_lines(n_best))
                        if self.opt.verbose:
                            _log_translation(count, sources[index], n_best[0])
                        if self.opt.verbose and targets is not None:
                            _log_gold(count, targets[index], gold[count - 1])
                    if not self._is_command:
                        kept += results
        if self.opt.tgt:
            self.translator.report_gold(gold)
        seconds = time.perf_counter() - started
        logger.info(f"Translated {count:,} lines in {seconds:.1f} s; {flagged:,} flagged.")
        return as_stock_results(kept)

    def score_list(self, src: Sequence[str], tgt: Sequence[str] | None = None) -> list[GoldScore]:
        """Score each line of `tgt` as a translation. By default it is `src`, as in OpenNMT-py."""
        return self.translator.score(src, src if tgt is None else tgt)

    def score_file(self) -> list[GoldScore]:
        """Score each line of `opt.tgt` as a translation of `opt.src`, as `score_list` does."""
        return self.score_list(*self.translator.read_files(self.opt.src, self.opt.tgt))

    def _blocks(self) -> Iterator[Texts]:
        """Yield the lines of `opt.src` as they arrive, with those of `opt.tgt` if it is set."""
        if not self.opt.tgt:
            for lines in in_parts(read_blocks(self.opt.src, self.translator.opt.encoding)):
                yield lines, None
            return
        # Both files are read first, so that unequal lengths are refused before any work.
        sources, targets = self.translator.read_files(self.opt.src, self.opt.tgt)
        assert targets is not None
        for start in range(0, len(sources), LINES_AT_ONCE):
            block = slice(start, start + LINES_AT_ONCE)
            yield sources[block], targets[block]

    def _cap_heap_once_settled(self, rows: int) -> None:
        self._decoded_rows += rows
        if self._decoded_rows > _ROWS_TO_SETTLE:
            self.translator.search.on_step = None
            stop_heap_growth()


def _tune_process() -> None:
    """Change the allocator and oneDNN's caches, which only a command's own process may."""
    use_huge_pages()
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, _CACHED_KERNELS)


def _log_translation(number: int, source: str, best: Translation) -> None:
    logger.info(f"SENT {number}: {source}\nPRED {number}: {best.text}")
    for problem in best.problems:
        logger.info(f"FLAG {number}: {problem}")


def _log_gold(number: int, target: str, score: float) -> None:
    logger.info(f"GOLD {number}: {target}\nGOLD SCORE: {score:.4f}")
